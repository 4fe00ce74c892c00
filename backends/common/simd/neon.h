/* Vectors on Arm. Include simd.h instead. */
#ifndef FERRY_COMMON_SIMD_NEON_H
#define FERRY_COMMON_SIMD_NEON_H

#include <arm_neon.h>

#define VEC_LANES 4
#define VEC_EXTREMES_KEEP_NAN

typedef float32x4_t vec;
typedef int32x4_t ivec;
typedef uint32x4_t vmask;

SIMD_INLINE vec vec_splat(float x) {
    return vdupq_n_f32(x);
}

SIMD_INLINE vec vec_load_partial(const float *from, size_t count) {
    if (count >= 4)
        return vld1q_f32(from);
    vec v = vdupq_n_f32(0);
    if (count >= 2)
        v = vcombine_f32(vld1_f32(from), vget_high_f32(v));
    if (count == 1)
        v = vld1q_lane_f32(from, v, 0);
    return count == 3 ? vld1q_lane_f32(from + 2, v, 2) : v;
}

SIMD_INLINE void vec_store_partial(float *to, vec v, size_t count) {
    if (count >= 4)
        vst1q_f32(to, v);
    else if (count >= 2)
        vst1_f32(to, vget_low_f32(v));
    if (count == 1)
        vst1q_lane_f32(to, v, 0);
    if (count == 3)
        vst1q_lane_f32(to + 2, v, 2);
}

SIMD_INLINE vmask vec_less(vec a, vec b) {
    return vcltq_f32(a, b);
}

SIMD_INLINE vmask vec_less_equal(vec a, vec b) {
    return vcleq_f32(a, b);
}

SIMD_INLINE vmask vec_equal(vec a, vec b) {
    return vceqq_f32(a, b);
}

SIMD_INLINE vec vec_select(vmask mask, vec if_set, vec if_clear) {
    return vbslq_f32(mask, if_set, if_clear);
}

SIMD_INLINE vec vec_min(vec a, vec b) {
    return vminq_f32(a, b);
}

SIMD_INLINE vec vec_max(vec a, vec b) {
    return vmaxq_f32(a, b);
}

SIMD_INLINE ivec ivec_min(ivec a, ivec b) {
    return vminq_s32(a, b);
}

SIMD_INLINE ivec ivec_max(ivec a, ivec b) {
    return vmaxq_s32(a, b);
}

SIMD_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    float32x4x2_t top = vtrnq_f32(rows[0], rows[1]), bottom = vtrnq_f32(rows[2], rows[3]);
    SIMD_UNROLL
    for (int i = 0; i < 2; i++) {
        rows[i] = vcombine_f32(vget_low_f32(top.val[i]), vget_low_f32(bottom.val[i]));
        rows[i + 2] = vcombine_f32(vget_high_f32(top.val[i]), vget_high_f32(bottom.val[i]));
    }
}

#ifdef __aarch64__
#include "common/simd/neon_64.h"
#else
#include "common/simd/neon_32.h"
#endif

#endif
