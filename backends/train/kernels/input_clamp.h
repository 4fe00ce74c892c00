/* Where a layer's input came out of another layer's activation, a kernel can take its result back
 * through that activation, and sum that layer's bias gradient, before it stores anything. */
#ifndef FERRY_TRAIN_KERNELS_INPUT_CLAMP_H
#define FERRY_TRAIN_KERNELS_INPUT_CLAMP_H

#include <stddef.h>

/* A result passes where low < input < high, and is added to its channel's place in `sums`. */
typedef struct train_input_clamp {
    const float *input; /* laid out like the result; NULL if there is no input clamp */
    float *sums;
    float low, high;
} train_input_clamp;

static inline train_input_clamp train_input_clamp_part(train_input_clamp input_clamp, size_t offset,
                                                       size_t channel) {
    if (input_clamp.input)
        input_clamp.input += offset, input_clamp.sums += channel;
    return input_clamp;
}

#endif
