/* The matrices of a BATCH_MATMUL. */
#ifndef FERRY_CPU_CONV_MATMUL_H
#define FERRY_CPU_CONV_MATMUL_H

#include "cpu/conv/layer.h"

typedef struct cpu_batches {
    size_t count, rows; /* of the results */
    size_t right_count;
    bool left_transposed, right_transposed;
    int32_t rank;
    size_t lengths[FERRY_MAX_RANK];
    size_t steps[2][FERRY_MAX_RANK]; /* in matrices, for each operand; 0 where it is broadcast */
} cpu_batches;

cpu_batches cpu_batches_of(const cpu_lowering *lowering, const ferry_operator *op);
/* Which of an operand's matrices goes into a result. */
size_t cpu_batches_find(const cpu_batches *batches, int operand, size_t result);

#endif
