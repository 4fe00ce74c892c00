/* The micro-kernels of a depthwise convolution. */
#ifndef FERRY_CPU_CONV_DEPTHWISE_H
#define FERRY_CPU_CONV_DEPTHWISE_H

#include "cpu/conv/layer.h"

enum { CPU_DEPTHWISE_LINES = 4, CPU_WIDEST_SQUARE = 7 };

/* Up to that many lines of output. Distances are in floats. */
typedef struct cpu_depthwise_strip {
    size_t lines, channels;
    cpu_axis across;
    size_t filter_rows;
    /* For each line, the input line under each row of the filter; NULL in the padding. */
    const float *const *rows;
    size_t input_step;
    const float *filter, *bias; /* the bias may be NULL */
    size_t filter_step;         /* a whole number of vectors */
    float *output;
    size_t output_step, output_line_step;
    float low, high;
    const ferry_cancel_flag *cancel; /* for filters of any size */
} cpu_depthwise_strip;

typedef void cpu_depthwise_kernel(const cpu_depthwise_strip *strip);

typedef struct cpu_depthwise_kernels {
    cpu_depthwise_kernel *any;
    /* For filters of 3 x 3 and 5 x 5, with strides of 1 and 2 on both axes and no dilation. */
    cpu_depthwise_kernel *square[2][2];
    cpu_depthwise_kernel *seven; /* the same for 7 x 7, with a stride of 1 */
} cpu_depthwise_kernels;

#endif
