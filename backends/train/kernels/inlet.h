/* Where a layer's input came out of another layer's activation, a kernel can take its result back
 * through that activation, and sum that layer's bias gradient, before it stores anything. */
#ifndef FERRY_TRAIN_KERNELS_INLET_H
#define FERRY_TRAIN_KERNELS_INLET_H

#include <stddef.h>

/* A result passes where low < input < high, and is added to its channel's place in `sums`. */
typedef struct train_inlet {
    const float *input; /* laid out like the result; NULL if there is no inlet */
    float *sums;
    float low, high;
} train_inlet;

static inline train_inlet train_inlet_part(train_inlet inlet, size_t offset, size_t channel) {
    if (inlet.input)
        inlet.input += offset, inlet.sums += channel;
    return inlet;
}

#endif
