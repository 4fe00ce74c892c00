/* Which input pixels a resize takes for each of its results. */
#ifndef FERRY_COMMON_SAMPLES_H
#define FERRY_COMMON_SAMPLES_H

#include "ferry/backend.h"

/* Two neighbours along an axis, and the second one's share of the result. */
typedef struct cpu_blend {
    int32_t first, second;
    float share;
} cpu_blend;

/* Finds the neighbours of each of the `to` results of a resize along an axis of length `from`. */
void cpu_place_samples(const ferry_params *params, bool nearest, size_t from, size_t to,
                       cpu_blend *blends);

#endif
