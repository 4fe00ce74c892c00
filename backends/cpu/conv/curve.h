/* Activations that are more than a clamp. They pass over results that are still in the cache. */
#ifndef FERRY_CPU_CONV_CURVE_H
#define FERRY_CPU_CONV_CURVE_H

#include "cpu/conv/gemm.h"

typedef enum cpu_curve {
    CPU_CURVE_NONE,
    CPU_CURVE_LOGISTIC,
    CPU_CURVE_TANH,
    CPU_CURVE_SWISH,
    CPU_CURVE_HARD_SWISH,
    CPU_CURVE_GELU,
    CPU_CURVE_GELU_TANH,
    CPU_CURVE_LEAKY,
} cpu_curve;

typedef struct cpu_curve_kernels {
    /* In place. A leaky curve has one of `slopes` for each column, or `slope` if that is NULL. */
    void (*bend)(cpu_curve curve, const cpu_sink *sink, size_t rows, const float *slopes,
                 float slope);
    /* Does to `rows` of `from` what the sink does to a product. `from` may be the sink's data. */
    void (*drain)(const float *from, size_t from_step, size_t rows, const cpu_sink *sink);
} cpu_curve_kernels;
CPU_FAMILY(cpu_curve_kernels)

#endif
