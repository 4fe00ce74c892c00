/* Finds which values of a matrix are not zero. */
#ifndef FERRY_TRAIN_KERNELS_NONZERO_H
#define FERRY_TRAIN_KERNELS_NONZERO_H

#include "common/simd/simd.h"

/* -1 in those lanes, and 0 in the others. */
SIMD_INLINE ivec nonzero(const float *values, size_t count) {
    return (vec_bits(vec_load_up_to(values, count)) & INT32_MAX) > 0;
}

SIMD_INLINE void mark_neighbours(const float *values, size_t row_step, size_t rows, size_t columns,
                                 uint64_t *marks) {
    typedef uint32_t bit_lanes __attribute__((vector_size(sizeof(vec))));
    bit_lanes halves[2] = {0};
    SIMD_UNROLL
    for (size_t half = 0; half < 2; half++) {
        const size_t first = 32 * half;
        for (size_t row = rows < first + 32 ? rows : first + 32; row > first; row--)
            halves[half] +=
                halves[half] - (bit_lanes)nonzero(values + (row - 1) * row_step, columns);
    }
    for (size_t column = 0; column < columns; column++)
        marks[column] = halves[0][column] | (uint64_t)halves[1][column] << 32U;
}

/* Gives each column a bit for each of up to 64 rows, which is set where the value is not zero. */
static inline void mark_columns(const float *values, size_t row_step, size_t rows, size_t columns,
                                uint64_t *marks) {
    size_t column = 0;
    for (; column + VEC_LANES <= columns; column += VEC_LANES)
        mark_neighbours(values + column, row_step, rows, VEC_LANES, marks + column);
    if (column < columns)
        mark_neighbours(values + column, row_step, rows, columns % VEC_LANES, marks + column);
}

#endif
