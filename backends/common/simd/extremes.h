/* Maxima and minima that are NaN if any of their values is, which those of simd.h need not be.
 * A running total is best passed as `b`. */
#ifndef FERRY_COMMON_SIMD_EXTREMES_H
#define FERRY_COMMON_SIMD_EXTREMES_H

#include "common/simd/simd.h"

/* `result`, but `v` where that is NaN. */
SIMD_INLINE vec vec_unless_nan(vec v, vec result) {
    return vec_select(vec_equal(v, v), result, v);
}

#ifdef VEC_EXTREMES_KEEP_NAN
#define vec_maximum vec_max
#define vec_minimum vec_min
#define vec_maximum_lane vec_largest
#else
SIMD_INLINE vec vec_maximum(vec a, vec b) {
    return vec_unless_nan(a, vec_max(a, b));
}

SIMD_INLINE vec vec_minimum(vec a, vec b) {
    return vec_unless_nan(a, vec_min(a, b));
}

SIMD_INLINE float vec_maximum_lane(vec v) {
    return vec_largest(v) + vec_sum(vec_unless_nan(v, -vec_zero()));
}
#endif

SIMD_INLINE float vec_minimum_lane(vec v) {
    return -vec_maximum_lane(-v);
}

#endif
