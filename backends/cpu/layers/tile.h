/* Micro-kernels that apply one function to a tile of floats. Truth values are 0 and 1. */
#ifndef FERRY_CPU_LAYERS_TILE_H
#define FERRY_CPU_LAYERS_TILE_H

#include "cpu/layers/elementwise.h"
#include "cpu/layers/layers.h"

#define CPU_ELEMENT_FUNCTIONS(X)                                                                   \
    CPU_HELPER_FUNCTIONS(X) CPU_VECTOR_OPERATORS(X) CPU_LIBRARY_OPERATORS(X)

/* These take whole rows, and their first operand must have a step of 1. SOFTMAX is of alpha times
 * the row. STANDARDIZE is (a - mean) / sqrt(variance + alpha), and then times b plus c if it has
 * those, which have steps of 1. Those named ROW_ give one value for each row, times alpha.
 * ROW_DEVIATIONS sums the squared differences from b, which has a step of 0. */
#define CPU_ROW_FUNCTIONS(X)                                                                       \
    X(SOFTMAX, 1, 5, )                                                                             \
    X(LOG_SOFTMAX, 1, 5, )                                                                         \
    X(STANDARDIZE, 1, 3, )                                                                         \
    X(ROW_SUM, 1, 1, )                                                                             \
    X(ROW_SQUARES, 1, 1, )                                                                         \
    X(ROW_DEVIATIONS, 2, 1, )                                                                      \
    X(ROW_PRODUCT, 1, 1, )                                                                         \
    X(ROW_MAXIMUM, 1, 1, )                                                                         \
    X(ROW_MINIMUM, 1, 1, )

#define CPU_FUNCTION_NAME(name, ...) CPU_##name,
typedef enum cpu_function {
    CPU_ELEMENT_FUNCTIONS(CPU_FUNCTION_NAME) CPU_ROW_FUNCTIONS(CPU_FUNCTION_NAME)
        CPU_FUNCTION_COUNT,
} cpu_function;

typedef struct cpu_operand {
    const float *data;
    ptrdiff_t row_stride;
    size_t step; /* along a row: 1, or 0 to repeat a value */
} cpu_operand;

/* `out` may be an operand with the same strides. */
typedef struct cpu_tile {
    size_t rows, columns;
    float *out;
    ptrdiff_t out_stride;
    cpu_operand in[3];
    float alpha;
    cpu_bounds bounds;
} cpu_tile;

typedef void cpu_tile_function(const cpu_tile *tile);

/* A search needs a whole vector, and counts in floats. */
enum { CPU_SHORTEST_SEARCH = 16, CPU_LONGEST_SEARCH = 1 << 24 };

typedef struct cpu_tile_kernels {
    cpu_tile_function *functions[CPU_FUNCTION_COUNT];
    /* Converts `count` integers or truth values, `stride` elements apart. */
    void (*to_floats)(ferry_type type, float *to, const void *from, ptrdiff_t stride, size_t count);
    void (*to_truths)(uint8_t *to, const float *from, size_t count);
    /* The first place of the largest `sign` * value, or of a NaN if there is one. */
    size_t (*find_largest)(const float *values, size_t count, float sign);
} cpu_tile_kernels;

#endif
