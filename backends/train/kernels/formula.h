/* Derivatives that are a formula of single elements. */
#ifndef FERRY_TRAIN_KERNELS_FORMULA_H
#define FERRY_TRAIN_KERNELS_FORMULA_H

#include "common/lookahead.h"
#include "common/targets.h"
#include "train/kernels/input_clamp.h"

/* Each is a function of a derivative d and of up to two values, a and b. */
typedef enum train_formula_kind {
    TRAIN_PASS,        /* d */
    TRAIN_TIMES,       /* d a */
    TRAIN_OVER,        /* d / a */
    TRAIN_DIVISOR,     /* d a / b^2 */
    TRAIN_DIFFERENCE,  /* d (a - b) */
    TRAIN_BETWEEN,     /* d where low < a < high */
    TRAIN_AT_LEAST,    /* d where a >= b */
    TRAIN_ABOVE,       /* d where a > b */
    TRAIN_EQUAL,       /* d where a = b */
    TRAIN_MATCHES,     /* 1 where d = a */
    TRAIN_LEAKY,       /* d where a > 0, else d low */
    TRAIN_PRELU,       /* d where a > 0, d b where a < 0 */
    TRAIN_PRELU_SLOPE, /* d a where a < 0 */
    TRAIN_SOFTMAX,     /* a (d - b) */
    TRAIN_LOG_SOFTMAX, /* d - b e^a */
    TRAIN_REJECTION,   /* d - a b */
    TRAIN_OVER_ROOT,   /* d / max(sqrt a, low) */
    /* The derivatives of functions, given their result a. */
    TRAIN_LOGISTIC,
    TRAIN_TANH,
    TRAIN_ELU,
    TRAIN_RSQRT,
    /* The derivatives of functions at a, and of a to the power b. */
    TRAIN_ABS,
    TRAIN_SWISH,
    TRAIN_HARD_SWISH,
    TRAIN_GELU,
    TRAIN_GELU_TANH,
    TRAIN_SIN,
    TRAIN_COS,
    TRAIN_POWER_BASE,
    TRAIN_POWER_EXPONENT,
    TRAIN_ANGLE,    /* d a / (a^2 + b^2) */
    TRAIN_QUOTIENT, /* d floor(a / b) */
} train_formula_kind;

typedef struct train_formula {
    train_formula_kind kind;
    float scale; /* of the result */
    float low, high;
} train_formula;

enum { TRAIN_TARGET, TRAIN_D, TRAIN_A, TRAIN_B, TRAIN_OPERANDS };

/* Strides may be zero or negative. A target with a stride of zero must be accumulated into. */
typedef struct train_plane {
    size_t rows, columns;
    float *data[TRAIN_OPERANDS];
    ptrdiff_t row_strides[TRAIN_OPERANDS], column_strides[TRAIN_OPERANDS];
    bool accumulate;
} train_plane;

/* result = derivative where low < output < high, and sums[i % period] += result[i]. Without
 * `output`, the whole derivative passes. `result` and `sums` may be NULL. */
typedef struct train_gate {
    size_t count, period;
    const float *derivative, *output;
    float *result, *sums;
    float low, high;
} train_gate;

/* A pool's windows of one size, `step` floats apart. Each channel's derivative goes to the first
 * place in the window that holds the input's maximum, or without an input to all places evenly. */
typedef struct train_windows {
    size_t count, step;
    size_t rows, columns, channels, row_stride;
    const float *input, *derivative;
    float *result;
    bool accumulate;
    train_input_clamp input_clamp; /* only with an input, which it is taken to be */
    cpu_lookahead *lookahead;
} train_windows;

/* The derivatives of f(a) b. A result is NULL if it is not wanted, and may be `derivative`. */
typedef struct train_gated_unit {
    train_formula_kind kind; /* of f: TRAIN_SWISH, TRAIN_GELU or TRAIN_GELU_TANH */
    size_t count;
    const float *derivative, *inputs[2];
    float *results[2];
    bool accumulate[2];
} train_gated_unit;

typedef struct train_formula_kernels {
    void (*evaluate)(const train_formula *formula, const train_plane *plane);
    void (*gate)(const train_gate *gate);
    void (*route)(const train_windows *windows);
    void (*ungate)(const train_gated_unit *unit);
    /* to += scale * from */
    void (*add_scaled)(float *to, const float *from, float scale, size_t count);
} train_formula_kernels;

#endif
