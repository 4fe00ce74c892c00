/* Rounding the input of a dynamic-range layer. Every target gives the same bytes and grids. */
#ifndef FERRY_CPU_QUANT_DYNAMIC_H
#define FERRY_CPU_QUANT_DYNAMIC_H

#include "cpu/quant/values.h"

typedef struct quant_dynamic_kernels {
    /* Rounds each row to the 8-bit grid that spans its values and zero. No grid spans a NaN or an
     * infinity: the scale is then NaN, and so is every product with the row. */
    void (*round_rows)(int8_t *to, quant_grid *grids, const float *from, size_t rows,
                       size_t length);
} quant_dynamic_kernels;

#endif
