/* Every elementwise function. A row that is named like an operator is all that cpu needs to run it.
 *
 * A float row has a name, a number of operands, a cost in additions, and a formula in a, b, c,
 * alpha and the clamp's low and high. Truth values are 0 and 1. */
#ifndef FERRY_CPU_LAYERS_ELEMENTWISE_H
#define FERRY_CPU_LAYERS_ELEMENTWISE_H

/* On the vectors of common/simd. Those from ADD to DIV may have a fused activation. */
#define CPU_VECTOR_OPERATORS(X)                                                                    \
    X(ABS, 1, 1, vec_abs(a))                                                                       \
    X(NEG, 1, 1, -a)                                                                               \
    X(SIGN, 1, 1, signum(a))                                                                       \
    X(FLOOR, 1, 1, vec_floor(a))                                                                   \
    X(CEIL, 1, 1, vec_ceil(a))                                                                     \
    X(ROUND, 1, 1, vec_round(a))                                                                   \
    X(SQUARE, 1, 1, (a * a))                                                                       \
    X(SQRT, 1, 5, vec_max(low, vec_sqrt(a)))                                                       \
    X(RSQRT, 1, 5, 1 / vec_sqrt(a + alpha))                                                        \
    X(EXP, 1, 5, vec_exp(a))                                                                       \
    X(LOG, 1, 5, vec_log(a))                                                                       \
    X(SIN, 1, 5, sine(a, 0))                                                                       \
    X(COS, 1, 5, sine(a, 0.5F))                                                                    \
    X(LOGISTIC, 1, 5, vec_logistic(a))                                                             \
    X(TANH, 1, 5, vec_tanh(a))                                                                     \
    X(ELU, 1, 5, vec_elu(a))                                                                       \
    X(SWISH, 1, 5, vec_swish(a))                                                                   \
    X(GELU, 1, 5, vec_gelu(a))                                                                     \
    X(HARD_SWISH, 1, 1, vec_hard_swish(a))                                                         \
    X(LEAKY_RELU, 1, 1, vec_select(vec_less(a, vec_zero()), (a * alpha), a))                       \
    X(ADD, 2, 1, vec_clamp(a + b, low, high))                                                      \
    X(SUB, 2, 1, vec_clamp(a - b, low, high))                                                      \
    X(MUL, 2, 1, vec_clamp((a * b), low, high))                                                    \
    X(DIV, 2, 1, vec_clamp(a / b, low, high))                                                      \
    X(FLOOR_DIV, 2, 1, floor_quotient(a, b))                                                       \
    X(MAXIMUM, 2, 1, vec_maximum(a, b))                                                            \
    X(MINIMUM, 2, 1, vec_minimum(a, b))                                                            \
    X(SQUARED_DIFFERENCE, 2, 1, (a - b) * (a - b))                                                 \
    X(PRELU, 2, 1, vec_select(vec_less(a, vec_zero()), (a * b), a))                                \
    X(LESS, 2, 1, truth(vec_less(a, b)))                                                           \
    X(LESS_EQUAL, 2, 1, truth(vec_less_equal(a, b)))                                               \
    X(EQUAL, 2, 1, truth(vec_equal(a, b)))                                                         \
    X(NOT_EQUAL, 2, 1, 1 - truth(vec_equal(a, b)))                                                 \
    X(SELECT, 3, 1, vec_select(vec_equal(a, vec_zero()), c, b))

/* From the C library, an element at a time, in a and b. */
#define CPU_LIBRARY_OPERATORS(X)                                                                   \
    X(POW, 2, 64, powf(a, b))                                                                      \
    X(ATAN2, 2, 64, atan2f(a, b))                                                                  \
    X(FLOOR_MOD, 2, 64, floor_mod(a, b))

/* On vectors, for operators of other names (roles.c) and for pairs of them (simplify.c). */
#define CPU_HELPER_FUNCTIONS(X)                                                                    \
    X(COPY, 1, 1, a)                                                                               \
    X(CLAMP, 1, 1, vec_clamp(a, low, high))                                                        \
    X(GELU_TANH, 1, 5, vec_gelu_tanh(a))                                                           \
    X(NOT, 1, 1, 1 - a)                                                                            \
    X(GATE, 2, 5, (a * vec_logistic(b)))                                                           \
    X(MULTIPLY_ADD, 3, 1, vec_clamp(vec_fma(a, b, c), low, high))

/* A name, and a formula in the integers a, b and c. The result wraps to its type. */
#define CPU_INTEGER_OPERATORS(X)                                                                   \
    X(CAST, a)                                                                                     \
    X(ADD, (uint64_t)a + (uint64_t)b)                                                              \
    X(SUB, (uint64_t)a - (uint64_t)b)                                                              \
    X(MUL, (uint64_t)a *(uint64_t)b)                                                               \
    X(DIV, divide(a, b, sizeof a).quotient)                                                        \
    X(FLOOR_DIV, divide_down(a, b, sizeof a).quotient)                                             \
    X(FLOOR_MOD, divide_down(a, b, sizeof a).rest)                                                 \
    X(BITWISE_XOR, a ^ b)                                                                          \
    X(MAXIMUM, a > b ? a : b)                                                                      \
    X(MINIMUM, a < b ? a : b)                                                                      \
    X(EQUAL, a == b)                                                                               \
    X(NOT_EQUAL, a != b)                                                                           \
    X(LESS, a < b)                                                                                 \
    X(LESS_EQUAL, a <= b)                                                                          \
    X(GREATER, a > b)                                                                              \
    X(GREATER_EQUAL, a >= b)                                                                       \
    X(SELECT, CHOOSE(a, b, c))                                                                     \
    X(SELECT_V2, CHOOSE(a, b, c))

#endif
