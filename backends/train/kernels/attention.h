/* What attention's backward pass does between its products, and ROPE's. */
#ifndef FERRY_TRAIN_KERNELS_ATTENTION_H
#define FERRY_TRAIN_KERNELS_ATTENTION_H

#include "common/targets.h"

/* One query and some keys. The rows have room for whole vectors. */
typedef struct train_score_row {
    size_t keys;
    float *scores;      /* the products with the keys; become the weights */
    float *derivatives; /* of the weights; become those of the products */
    float *slopes;      /* scratch */
    size_t unmasked;    /* so many keys come before the mask's first; a multiple of 16, or all */
    const float *mask;
    bool selects;
} train_score_row;

typedef struct train_rotation {
    size_t channels;
    const float *derivative, *sines, *cosines;
    float *result; /* may be `derivative` */
    bool is_interleaved, accumulate;
} train_rotation;

struct ferry_params;

typedef struct train_attention_kernels {
    /* Returns the largest masked score. */
    float (*weigh_row)(const train_score_row *row, const struct ferry_params *params);
    void (*rotate_back)(const train_rotation *row);
} train_attention_kernels;

#endif
