/* The rules for operators other than products and quantised arithmetic, and what they share. */
#ifndef FERRY_CPU_LAYERS_LAYERS_H
#define FERRY_CPU_LAYERS_LAYERS_H

#include "cpu/base/cpu.h"

#include <math.h>

ferry_status cpu_lower_join(cpu_lowering *lowering);
ferry_status cpu_lower_split(cpu_lowering *lowering);
ferry_status cpu_lower_pad(cpu_lowering *lowering);
ferry_status cpu_lower_mirror_pad(cpu_lowering *lowering);
ferry_status cpu_lower_batch_blocks(cpu_lowering *lowering);
ferry_status cpu_lower_fill(cpu_lowering *lowering);
ferry_status cpu_lower_update_slice(cpu_lowering *lowering);
ferry_status cpu_lower_gather(cpu_lowering *lowering);
ferry_status cpu_lower_indexed(cpu_lowering *lowering);
ferry_status cpu_lower_window_scatter(cpu_lowering *lowering);
ferry_status cpu_lower_svdf(cpu_lowering *lowering);
ferry_status cpu_lower_lines(cpu_lowering *lowering);
ferry_status cpu_lower_integers(cpu_lowering *lowering);
ferry_status cpu_lower_norm(cpu_lowering *lowering);
ferry_status cpu_lower_group_norm(cpu_lowering *lowering);
ferry_status cpu_lower_attention(cpu_lowering *lowering);
ferry_status cpu_lower_recurrent(cpu_lowering *lowering);
ferry_status cpu_lower_pool(cpu_lowering *lowering);
ferry_status cpu_lower_reduce(cpu_lowering *lowering);
ferry_status cpu_lower_resize(cpu_lowering *lowering);
ferry_status cpu_lower_fourier(cpu_lowering *lowering);
ferry_status cpu_lower_halves(cpu_lowering *lowering);
ferry_status cpu_lower_complex_part(cpu_lowering *lowering);

/* Whether a norm's gamma or beta has more than one value. */
static inline bool cpu_varies_by_channel(const cpu_lowering *lowering, const ferry_operator *op,
                                         int32_t position) {
    const ferry_tensor *parameter = cpu_tensor(lowering, ferry_operator_input(op, position));
    return parameter && ferry_tensor_elements(parameter) > 1;
}

static inline bool cpu_takes_float(const cpu_lowering *lowering) {
    return cpu_input(lowering, 0)->type == FERRY_FLOAT32 &&
           cpu_output(lowering, 0)->type == FERRY_FLOAT32;
}

/* 0 for int4, which no copy here can address. */
static inline size_t cpu_element_bytes(const ferry_tensor *tensor) {
    return ferry_type_bits(tensor->type) / 8;
}

/* From indices of int32, or of int64 if they are wide. */
static inline int64_t cpu_index_at(const void *indices, bool are_wide, size_t position) {
    return are_wide ? ((const int64_t *)indices)[position] : ((const int32_t *)indices)[position];
}

typedef struct cpu_bounds {
    float low, high;
} cpu_bounds;

/* The range to which an activation clamps: all numbers for none, and for tanh. */
static inline cpu_bounds cpu_activation_bounds(ferry_activation activation) {
    switch (activation) {
    case FERRY_ACTIVATION_RELU:
        return (cpu_bounds){0, INFINITY};
    case FERRY_ACTIVATION_RELU_N1_TO_1:
        return (cpu_bounds){-1, 1};
    case FERRY_ACTIVATION_RELU6:
        return (cpu_bounds){0, 6};
    default:
        return (cpu_bounds){-INFINITY, INFINITY};
    }
}

#endif
