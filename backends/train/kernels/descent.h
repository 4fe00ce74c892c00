/* The two ends of gradient descent: losses and optimizers. */
#ifndef FERRY_TRAIN_KERNELS_DESCENT_H
#define FERRY_TRAIN_KERNELS_DESCENT_H

#include "common/targets.h"
#include "ferry/backend.h"

/* The loss's derivative, times `share`, goes to `derivative` unless that is NULL. */
typedef struct train_loss_row {
    size_t count;
    const float *prediction;
    const float *target; /* or NULL, for the class `label` */
    size_t label;
    float *derivative;
    float share, logit_scale, delta, smoothing;
    bool accumulate;
} train_loss_row;

typedef struct train_weights {
    size_t count;
    const float *gradient;
    float *values, *slots[2]; /* Adam has both slots, SGD one or none */
} train_weights;

enum { TRAIN_DESCENT_COLUMNS = 128, TRAIN_DESCENT_SAMPLES = 64 };

/* Updates some rows of a fully connected layer's filter by their gradient. */
typedef struct train_dense_descent {
    size_t rows, inputs, outputs, samples; /* TRAIN_DESCENT_SAMPLES at most */
    const float *input;
    const float *derivative; /* from the first row's output on */
    train_weights weights;   /* from the first row on, without a count or a gradient */
    float *panel;            /* room for TRAIN_DESCENT_COLUMNS of each sample */
} train_dense_descent;

typedef struct train_descent_kernels {
    float (*squared_error)(const train_loss_row *row);
    float (*absolute_error)(const train_loss_row *row);
    float (*huber)(const train_loss_row *row);
    float (*product)(const train_loss_row *row);
    float (*cross_entropy)(const train_loss_row *row);
    float (*binary_cross_entropy)(const train_loss_row *row);
    /* The largest magnitude; NaN if any value is. */
    float (*peak)(const float *values, size_t count);
    void (*update)(const train_weights *weights, const ferry_update *update);
    void (*descend)(const train_dense_descent *job, const ferry_update *update);
} train_descent_kernels;

#endif
