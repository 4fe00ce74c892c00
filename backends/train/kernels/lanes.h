/* What the backward kernels' loops have in common. */
#ifndef FERRY_TRAIN_KERNELS_LANES_H
#define FERRY_TRAIN_KERNELS_LANES_H

#include "common/simd/simd.h"

SIMD_INLINE vec load_lanes(const float *from, size_t lanes) {
    return lanes == VEC_LANES ? vec_load(from) : vec_load_partial(from, lanes);
}

SIMD_INLINE void put_lanes(float *to, vec sum, size_t lanes, bool accumulate) {
    if (accumulate)
        sum += load_lanes(to, lanes);
    vec_store_up_to(to, sum, lanes);
}

/* `fill` takes the place of the lanes from `count` on. */
SIMD_INLINE vec first_lanes_or(vec values, size_t count, float fill) {
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count >= VEC_LANES)
        return values;
    return vec_select(vec_less(vec_load(numbers), vec_splat((float)count)), values,
                      vec_splat(fill));
}

SIMD_INLINE vec where(vmask condition, vec value) {
    return vec_select(condition, value, vec_zero());
}

SIMD_INLINE vec between(vec value, float low, float high, vec d) {
    return where(vec_less(vec_splat(low), value), where(vec_less(value, vec_splat(high)), d));
}

#endif
