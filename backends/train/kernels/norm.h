/* The derivatives of y = (x - mean) / sqrt(variance + epsilon) * gamma + beta. */
#ifndef FERRY_TRAIN_KERNELS_NORM_H
#define FERRY_TRAIN_KERNELS_NORM_H

#include "common/targets.h"

/* A row with statistics of its own. The gradients are added to. Results that are not wanted are
 * NULL, and `result` may be `derivative`. */
typedef struct train_norm_row {
    size_t channels;
    const float *input, *derivative, *gamma;
    float *result, *gamma_gradient, *beta_gradient;
    float epsilon;
    bool has_mean, accumulate;
} train_norm_row;

/* What the passes over a group norm's sample know of each channel. With c = x - CENTRE, the sums
 * are those of c, of c c, of d and of d c, and the result is d OF_D + c OF_C + CONSTANT. */
enum {
    TRAIN_CENTRE,
    TRAIN_SUM_C,
    TRAIN_SUM_CC,
    TRAIN_SUM_D,
    TRAIN_SUM_DC,
    TRAIN_OF_D,
    TRAIN_OF_C,
    TRAIN_CONSTANT,
    TRAIN_CHANNEL_FACTS
};

/* The sample is [before, channels, after]. */
typedef struct train_norm_sample {
    size_t before, channels, after;
    const float *input, *derivative;
    float *result;
    float *facts[TRAIN_CHANNEL_FACTS];
    bool accumulate;
} train_norm_sample;

typedef struct train_norm_kernels {
    void (*differentiate_row)(const train_norm_row *row);
    void (*sum_channels)(const train_norm_sample *sample);
    void (*combine_channels)(const train_norm_sample *sample);
} train_norm_kernels;

#endif
