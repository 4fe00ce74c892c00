#include "common/samples.h"
#include "common/sizes.h"

#include <math.h>

static int32_t nearest_inside(float place, size_t length) {
    return place > 0 ? (int32_t)cpu_min((size_t)place, length - 1) : 0;
}

/* In single precision, as in LiteRT: its rounding decides which pixel is the nearest. */
void cpu_place_samples(const ferry_params *params, bool nearest, size_t from, size_t to,
                       cpu_blend *blends) {
    size_t corner = params->align_corners && to > 1;
    float ratio = (float)(from - corner) / (float)(to - corner);
    float half = params->half_pixel_centers ? 0.5F : 0;
    for (size_t i = 0; i < to; i++) {
        /* Kept from being fused with the subtraction below. */
        volatile float scaled = ((float)i + half) * ratio;
        float place = nearest ? scaled : scaled - half;
        float first = nearest && params->align_corners ? roundf(place) : floorf(place);
        blends[i] = (cpu_blend){nearest_inside(first, from), nearest_inside(ceilf(place), from),
                                place - first};
    }
}
