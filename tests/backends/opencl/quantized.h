/* Quantised tensors for a sketch. */
#ifndef FERRY_TESTS_BACKENDS_OPENCL_QUANTIZED_H
#define FERRY_TESTS_BACKENDS_OPENCL_QUANTIZED_H

#include "backends/opencl/harness.h"

/* Returns `tensor`, which then spans about -range to range, with a random zero point unless it is
 * int16. A float is left as it is. */
int32_t scaled(sketch *g, int32_t tensor, float range);
int32_t typed_input(sketch *g, ferry_type type, ferry_shape shape);
/* Random weights of up to about 0.5, with a scale for each index of `axis`; uint8 ones have one
 * scale and a zero point. */
int32_t integer_weights(sketch *g, ferry_type type, ferry_shape shape, int32_t axis);
/* The same with a scale for each `block` weights of a row. The scales of int4 are float16, and int8
 * has zero points. */
int32_t block_weights(sketch *g, ferry_type type, int32_t units, int32_t depth, int32_t block);

#endif
