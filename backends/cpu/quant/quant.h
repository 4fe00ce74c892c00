/* The rules for quantised operators, and what they share. */
#ifndef FERRY_CPU_QUANT_QUANT_H
#define FERRY_CPU_QUANT_QUANT_H

#include "cpu/conv/layer.h"
#include "cpu/quant/streamed.h"
#include "cpu/quant/values.h"

/* False unless the tensor is int8, uint8 or int16 with one usable scale. */
bool quant_format_of(const ferry_tensor *tensor, quant_format *format);
/* Narrows the format's limits to an activation's. False if that is no clamp. */
bool quant_limit(quant_format *format, ferry_activation activation);
bool quant_real_limits(ferry_activation activation, float *low, float *high);

static inline bool quant_same_format(const quant_format *a, const quant_format *b) {
    return a->scale == b->scale && a->zero == b->zero && a->flip == b->flip && a->bytes == b->bytes;
}

/* `bytes` is the format's, given apart so that it can be a constant. */
static inline int32_t quant_value_at(const void *values, size_t index, const quant_format *format,
                                     size_t bytes) {
    return bytes == 1 ? ((const int8_t *)values)[index] ^ format->flip
                      : ((const int16_t *)values)[index];
}

/* LiteRT keeps 15 bits of the multiplier for 64-bit sums, which can be worth a step. */
float quant_coarse_scale(double scale);

/* Describes an ADD, a SUB or a MUL of two 8-bit tensors with the output's type. */
bool quant_arithmetic_of(const cpu_lowering *lowering, const ferry_operator *op,
                         quant_arithmetic *arithmetic);
/* Absorbs the operators after `*tensor` that map one byte to another, and moves it past them.
 * `table` maps bytes to those of `*tensor`, before and after. False if there are none. */
bool quant_absorb_maps(cpu_lowering *lowering, int32_t *tensor, int8_t table[256]);
void quant_identity_table(int8_t table[256]);

/* Calls `task`, with a cpu_job, on ranges of `count` items that each take about `cost` vector
 * instructions. A small job stays on this thread. */
ferry_status quant_run(const void *state, const ferry_call *call, size_t count, size_t cost,
                       ferry_range_task *task);
/* How many workers `cost` vector instructions are worth. */
size_t quant_workers(const cpu_lowering *lowering, double cost);

/* Whether it is a layer whose input the reference kernel rounds by groups. */
bool quant_streams_weights(const cpu_lowering *lowering, const ferry_operator *op,
                           streamed_strip *weights);
/* As cpu_add_weight_only_derivative(), for such a layer. */
ferry_status quant_add_derivative(cpu_lowering *lowering, const streamed_strip *weights,
                                  int32_t derivative, int32_t result, bool accumulate);

ferry_status quant_lower_streamed(cpu_lowering *lowering);
ferry_status quant_lower_layer(cpu_lowering *lowering);
ferry_status quant_lower_word_product(cpu_lowering *lowering);
ferry_status quant_lower_map(cpu_lowering *lowering);
ferry_status quant_lower_convert(cpu_lowering *lowering);
ferry_status quant_lower_convert_int32(cpu_lowering *lowering);
ferry_status quant_lower_binary(cpu_lowering *lowering);
ferry_status quant_lower_pool(cpu_lowering *lowering);
ferry_status quant_lower_reduce(cpu_lowering *lowering);
ferry_status quant_lower_softmax(cpu_lowering *lowering);
ferry_status quant_lower_l2_norm(cpu_lowering *lowering);
ferry_status quant_lower_resize(cpu_lowering *lowering);
ferry_status quant_lower_join(cpu_lowering *lowering);
ferry_status quant_lower_lstm(cpu_lowering *lowering);

#endif
