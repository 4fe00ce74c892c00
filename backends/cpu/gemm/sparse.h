/* Float products that skip zeros in the left operand, as a ReLU leaves them. A few neighbouring
 * rows make a tile, and a term is skipped if it is zero in all of them. The other terms are added
 * in the order of the dense kernels, so with finite weights both give the same numbers. */
#ifndef FERRY_CPU_GEMM_SPARSE_H
#define FERRY_CPU_GEMM_SPARSE_H

#include "cpu/gemm/gemm.h"

typedef struct cpu_sparse_kernels {
    /* Takes the arguments of cpu_multiply, for a walk that covers the packed rows from
     * `first_depth` on. Returns the end of the columns that it computed, which is their beginning
     * unless a sample of the rows has enough zeros. */
    size_t (*multiply)(const cpu_packing *packing, const cpu_walk *left, const float *packed,
                       size_t first_depth, cpu_range columns, const cpu_sink *sink);
} cpu_sparse_kernels;

#endif
