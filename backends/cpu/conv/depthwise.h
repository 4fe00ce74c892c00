/* The micro-kernels of a depthwise convolution. */
#ifndef FERRY_CPU_CONV_DEPTHWISE_H
#define FERRY_CPU_CONV_DEPTHWISE_H

#include "cpu/cpu.h"

/* One line of output. Distances are in floats. */
typedef struct cpu_depthwise_line {
    const float *const *rows; /* the input lines under the filter, without those in the padding */
    size_t row_count;
    size_t input_width, input_step;
    const float *filter; /* from the first of those rows on */
    size_t filter_width, filter_step;
    const float *bias; /* or NULL */
    size_t stride, dilation, padding;
    float *output;
    size_t output_width, output_step;
    size_t channels;
    float low, high;
} cpu_depthwise_line;

typedef void cpu_depthwise_kernel(const cpu_depthwise_line *line);

typedef struct cpu_depthwise_kernels {
    cpu_depthwise_kernel *any;
    /* Without dilation: for filter widths 3 and 5, and for strides 1 and 2. */
    cpu_depthwise_kernel *sliding[2][2];
} cpu_depthwise_kernels;
CPU_FAMILY(cpu_depthwise_kernels)

#endif
