/* Chooses a token by its logits. */
#ifndef FERRY_TEXT_GENERATE_SAMPLER_H
#define FERRY_TEXT_GENERATE_SAMPLER_H

#include "ferry/text.h"

typedef struct candidate {
    float value;
    int32_t token;
} candidate;

ferry_status sampling_check(const ferry_sampling *how, ferry_error *error);
/* `scratch` has room for `count`. The draw depends only on the seed and on `position`. Gives -1 if
 * a logit is NaN, or none is finite. */
int32_t sample(const float *logits, int32_t count, const ferry_sampling *how, int32_t position,
               candidate *scratch);

#endif
