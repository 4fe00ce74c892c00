/* What convolutions and matrix products share: sums of products, and turning one into an output. */
#ifndef FERRY_REFERENCE_PRODUCT_H
#define FERRY_REFERENCE_PRODUCT_H

#include "reference/kernels.h"

/* Elements of an operand that lie `step` apart. */
typedef struct line {
    const operand *of;
    size_t first, step;
} line;

/* Of the centred values. A double holds any such sum of integers exactly. */
double dot(line a, line b, size_t count);

/* An input that holds weights, or a table, to be used with floats. */
operand weights_input(const kernel_call *call, int32_t position, bool meets_floats);

/* Rounds floats to the 8-bit grid that spans them and zero, as a dynamic-range operator does. No
 * grid spans a NaN or an infinity, so one of those makes all of them NaN. */
void round_to_8_bits(float *to, const float *from, size_t count, size_t step);

/* How many of its inputs share a grid, where FULLY_CONNECTED has `mode` 1. */
enum { ROUNDED_GROUP = 64 };

typedef struct product {
    const kernel_call *call;
    operand x, weights, bias;
} product;

/* The weights are input 1. */
product product_begin(const kernel_call *call, int32_t bias_position);
/* If floats meet quantised weights, replaces `x` by a copy in the scratch memory, in which every
 * line of `count` elements, `step` apart, is rounded to 8 bits. */
void product_round_input(product *p, size_t count, size_t step);
/* Adds the bias, rescales, activates and stores. `weights` are those of the channel. */
void product_store(const product *p, const operand *weights, size_t channel, size_t index,
                   double sum);

#endif
