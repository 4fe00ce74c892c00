/* Weights in the form that quant_gemm reads. */
#ifndef FERRY_CPU_QUANT_MATRIX_H
#define FERRY_CPU_QUANT_MATRIX_H

#include "cpu/quant/layer.h"

/* Where a matrix lies among a tensor's weights. A column is made of runs, which stand in a grid;
 * kernels read each run in whole steps, so it is filled up with zeros. */
typedef struct quant_matrix {
    size_t first, columns, column_stride;
    size_t runs_down, runs_across, run_length;
    ptrdiff_t down_stride, across_stride, value_stride;
    size_t bundled_columns; /* the first ones, which are packed in bundles */
} quant_matrix;

static inline quant_gemm_kernels quant_gemm_kernels_for(const cpu_context *context,
                                                        quant_kind kind) {
    return kind == QUANT_WORDS ? *context->kernels->int16.gemm : *context->kernels->int8.gemm;
}

/* An empty matrix has one step, of zeros. */
static inline size_t quant_matrix_steps(const quant_gemm_kernels *kernels, const quant_matrix *m) {
    return cpu_max(1, m->runs_down * m->runs_across * cpu_divide_up(m->run_length, kernels->depth));
}

static inline size_t quant_panel_bytes(const quant_gemm_kernels *kernels, size_t steps) {
    return steps * kernels->lanes * kernels->depth;
}

/* Packs the panels, and sets the sum of each of their columns. */
void quant_matrix_pack(const quant_gemm_kernels *kernels, const quant_matrix *matrix,
                       const quant_weights *weights, int8_t *panels, int32_t *sums);
/* Packs one panel that has `value` in the place of each weight. */
void quant_matrix_pack_constant(const quant_gemm_kernels *kernels, const quant_matrix *matrix,
                                int8_t value, int8_t *panel);

enum { QUANT_MOST_LANES = 16, QUANT_ZERO_COUNT = 256 };
extern const int32_t quant_zeros[QUANT_ZERO_COUNT];

#endif
