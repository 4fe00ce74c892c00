/* The micro-kernels that differentiate a depthwise convolution. Distances are in floats. */
#ifndef FERRY_TRAIN_KERNELS_DEPTHWISE_H
#define FERRY_TRAIN_KERNELS_DEPTHWISE_H

#include "ferry/operators.h"
#include "train/kernels/product.h"

/* Both results, for a grid of input pixels that meet the same taps. A term's `a` leads from a
 * pixel's place in the derivative to a tap's, and `b` to its weights. */
typedef struct train_depthwise {
    size_t counts[3], input_steps[3], derivative_steps[3]; /* images, lines and pixels */
    size_t channels;
    const float *derivative;
    const float *input; /* with `gradient`, which is added to; or both NULL */
    float *gradient;
    const float *filter; /* with `result`, which is laid out like the input; or both NULL */
    float *result;
    const train_term *terms;
    size_t term_count;
    bool accumulate;
    cpu_lookahead *lookahead;
    const ferry_cancel_flag *cancel;
} train_depthwise;

/* Both results of a 3 x 3 filter, for some neighbouring lines of the input. */
typedef struct train_depthwise_band {
    size_t lines, channels, pixel_step;
    size_t input_width, output_width, before; /* `before` is the padding on the left */
    /* For each line, where the derivative's line starts that it meets through each row of the
     * filter; NULL where there is none. */
    const float *const *rows;
    const float *input, *filter;
    float *result, *gradient; /* the gradient is added to */
    bool accumulate;
    train_input_clamp input_clamp;
    cpu_lookahead *lookahead;
} train_depthwise_band;

typedef struct train_depthwise_kernels {
    void (*any)(const train_depthwise *job);
    void (*by_three[2])(const train_depthwise_band *band); /* by the stride across, less one */
} train_depthwise_kernels;

#endif
