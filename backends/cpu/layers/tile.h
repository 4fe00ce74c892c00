/* Micro-kernels that apply one function to a tile of floats. Truth values are 0 and 1. */
#ifndef FERRY_CPU_LAYERS_TILE_H
#define FERRY_CPU_LAYERS_TILE_H

#include "cpu/layers/layers.h"

/* Each has its name, its number of operands, and its formula in a, b, c and alpha. */
#define CPU_ELEMENT_FUNCTIONS(X)                                                                   \
    X(COPY, 1, a)                                                                                  \
    X(CLAMP, 1, vec_clamp(a, low, high))                                                           \
    X(ABS, 1, vec_abs(a))                                                                          \
    X(NEG, 1, -a)                                                                                  \
    X(SIGN, 1, signum(a))                                                                          \
    X(FLOOR, 1, vec_floor(a))                                                                      \
    X(CEIL, 1, vec_ceil(a))                                                                        \
    X(ROUND, 1, vec_round(a))                                                                      \
    X(SQUARE, 1, (a * a))                                                                          \
    X(SQRT, 1, vec_max(low, vec_sqrt(a)))                                                          \
    X(RSQRT, 1, 1 / vec_sqrt(a + alpha))                                                           \
    X(EXP, 1, vec_exp(a))                                                                          \
    X(LOG, 1, vec_log(a))                                                                          \
    X(SIN, 1, sine(a, 0))                                                                          \
    X(COS, 1, sine(a, 0.5F))                                                                       \
    X(LOGISTIC, 1, vec_logistic(a))                                                                \
    X(TANH, 1, vec_tanh(a))                                                                        \
    X(ELU, 1, vec_elu(a))                                                                          \
    X(GELU, 1, vec_gelu(a))                                                                        \
    X(GELU_TANH, 1, vec_gelu_tanh(a))                                                              \
    X(HARD_SWISH, 1, vec_hard_swish(a))                                                            \
    X(LEAKY_RELU, 1, vec_select(vec_less(a, vec_zero()), (a * alpha), a))                          \
    X(NOT, 1, 1 - a)                                                                               \
    X(ADD, 2, vec_clamp(a + b, low, high))                                                         \
    X(SUB, 2, vec_clamp(a - b, low, high))                                                         \
    X(MUL, 2, vec_clamp((a * b), low, high))                                                       \
    X(DIV, 2, vec_clamp(a / b, low, high))                                                         \
    X(FLOOR_DIV, 2, floor_quotient(a, b))                                                          \
    X(MAXIMUM, 2, vec_maximum(a, b))                                                               \
    X(MINIMUM, 2, vec_minimum(a, b))                                                               \
    X(SQUARED_DIFFERENCE, 2, (a - b) * (a - b))                                                    \
    X(PRELU, 2, vec_select(vec_less(a, vec_zero()), (a * b), a))                                   \
    X(GATE, 2, (a * vec_logistic(b)))                                                              \
    X(LESS, 2, truth(vec_less(a, b)))                                                              \
    X(LESS_EQUAL, 2, truth(vec_less_equal(a, b)))                                                  \
    X(EQUAL, 2, truth(vec_equal(a, b)))                                                            \
    X(NOT_EQUAL, 2, 1 - truth(vec_equal(a, b)))                                                    \
    X(MULTIPLY_ADD, 3, vec_clamp(vec_fma(a, b, c), low, high))                                     \
    X(SELECT, 3, vec_select(vec_equal(a, vec_zero()), c, b))

/* These come from the C library, an element at a time. */
#define CPU_LIBRARY_FUNCTIONS(X)                                                                   \
    X(POW, 2, powf(a, b))                                                                          \
    X(ATAN2, 2, atan2f(a, b))                                                                      \
    X(FLOOR_MOD, 2, floor_mod(a, b))

#define CPU_FUNCTION_NAME(name, arity, formula) CPU_##name,
typedef enum cpu_function {
    CPU_ELEMENT_FUNCTIONS(CPU_FUNCTION_NAME) CPU_LIBRARY_FUNCTIONS(CPU_FUNCTION_NAME)
    /* The rest take whole rows, and their first operand must have a step of 1. */
    CPU_SOFTMAX, /* of alpha times the row */
    CPU_LOG_SOFTMAX,
    /* The rest give one value for each row. Sums are multiplied by alpha. */
    CPU_ROW_SUM,
    CPU_ROW_SQUARES,
    CPU_ROW_DEVIATIONS, /* the sum of the squared differences from b, which has a step of 0 */
    CPU_ROW_PRODUCT,
    CPU_ROW_MAXIMUM,
    CPU_ROW_MINIMUM,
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
