/* The part of neon.h for Armv7, whose NEON cannot divide, take a root, round to a whole number or
 * work across a vector. C's division goes lane by lane through the scalar unit, and is exact. */
#ifndef FERRY_COMMON_SIMD_NEON_32_H
#define FERRY_COMMON_SIMD_NEON_32_H

#define VEC_REGISTERS 16
#define VEC_HAS_NO_DIVISION

/* Not fused: the Cortex-A8 and A9 lack that, and later cores gain nothing by it. */
SIMD_INLINE vec vec_fma(vec a, vec b, vec c) {
    return vmlaq_f32(c, a, b);
}

/* Each step of Newton's method doubles the estimate's eight bits. */
SIMD_INLINE vec vec_divide_roughly(vec a, vec b) {
    vec inverse = vrecpeq_f32(b);
    inverse *= vrecpsq_f32(b, inverse);
    return a * (inverse * vrecpsq_f32(b, inverse));
}

SIMD_INLINE vec vec_sqrt(vec v) {
    return (vec){__builtin_sqrtf(v[0]), __builtin_sqrtf(v[1]), __builtin_sqrtf(v[2]),
                 __builtin_sqrtf(v[3])};
}

SIMD_INLINE vec vec_with_sign_of(vec magnitude, vec v) {
    return vbslq_f32(vdupq_n_u32(0x80000000U), v, magnitude);
}

/* From 2^23 on a float has no fraction, so adding that much rounds it away. */
SIMD_INLINE vec vec_round(vec v) {
    const vec whole = vec_splat(0x1p23F), size = vabsq_f32(v);
    return vec_with_sign_of(vec_select(vec_less(size, whole), size + whole - whole, size), v);
}

SIMD_INLINE vec vec_floor(vec v) {
    vec near = vec_round(v);
    return vec_select(vec_less(v, near), near - 1, near);
}

SIMD_INLINE vec vec_ceil(vec v) {
    return -vec_floor(-v);
}

SIMD_INLINE ivec vec_round_to_int(vec v) {
    return vcvtq_s32_f32(vec_round(v));
}

SIMD_INLINE float32x2_t vec_add_halves(vec v) {
    return vadd_f32(vget_low_f32(v), vget_high_f32(v));
}

SIMD_INLINE float vec_sum(vec v) {
    float32x2_t two = vec_add_halves(v);
    return vget_lane_f32(vpadd_f32(two, two), 0);
}

SIMD_INLINE bool vec_sums_reach_zero(const vec v[4]) {
    float32x2_t two = vmin_f32(vpadd_f32(vec_add_halves(v[0]), vec_add_halves(v[1])),
                               vpadd_f32(vec_add_halves(v[2]), vec_add_halves(v[3])));
    return vget_lane_f32(vpmin_f32(two, two), 0) >= 0;
}

SIMD_INLINE float vec_largest(vec v) {
    float32x2_t two = vmax_f32(vget_low_f32(v), vget_high_f32(v));
    return vget_lane_f32(vpmax_f32(two, two), 0);
}

#endif
