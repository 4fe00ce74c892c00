/* The product of one row and a packed matrix. */
#ifndef FERRY_CPU_GEMM_ONE_ROW_H
#define FERRY_CPU_GEMM_ONE_ROW_H

#include "cpu/gemm/gemm.h"

/* The row, with the positions of those of its values that are not zero. */
typedef struct cpu_sparse_row {
    const cpu_factor *values;
    const uint32_t *positions;
    size_t count;
} cpu_sparse_row;

typedef struct cpu_one_row_kernels {
    /* Returns how many positions it has listed. It may write 16 more. */
    size_t (*list)(const cpu_factor *values, size_t depth, uint32_t *positions);
    /* By the panel's vectors, less one. Stores whole vectors. */
    void (*multiply[CPU_WIDEST_PANEL])(const cpu_sparse_row *row, const cpu_factor *panel,
                                       float *sums);
} cpu_one_row_kernels;

#endif
