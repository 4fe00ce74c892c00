/* Activations that are more than a clamp. They pass over results that are still in the cache. */
#ifndef FERRY_CPU_CONV_ACTIVATION_H
#define FERRY_CPU_CONV_ACTIVATION_H

#include "cpu/gemm/gemm.h"

typedef enum cpu_activation {
    CPU_ACTIVATION_NONE,
    CPU_ACTIVATION_LOGISTIC,
    CPU_ACTIVATION_TANH,
    CPU_ACTIVATION_SWISH,
    CPU_ACTIVATION_HARD_SWISH,
    CPU_ACTIVATION_GELU,
    CPU_ACTIVATION_GELU_TANH,
    CPU_ACTIVATION_LEAKY,
} cpu_activation;

typedef struct cpu_activation_kernels {
    /* In place. A leaky activation has one of `slopes` for each column, or `slope` if that is NULL.
     */
    void (*apply)(cpu_activation activation, const cpu_sink *sink, size_t rows, const float *slopes,
                  float slope);
    /* Does to `rows` of `from` what the sink does to a product. `from` may be the sink's data. */
    void (*store)(const float *from, size_t from_step, size_t rows, const cpu_sink *sink);
} cpu_activation_kernels;

#endif
