/* The part of neon.h for 64-bit Arm. */
#ifndef FERRY_COMMON_SIMD_NEON_64_H
#define FERRY_COMMON_SIMD_NEON_64_H

#define VEC_REGISTERS 32

SIMD_INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

/* The same, but the compiler neither moves it past another nor copies `c` around it. */
SIMD_INLINE vec vec_fma_in_order(vec a, vec b, vec c) {
    __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

SIMD_INLINE vec vec_sqrt(vec v) {
    return vsqrtq_f32(v);
}

SIMD_INLINE vec vec_floor(vec v) {
    return vrndmq_f32(v);
}

SIMD_INLINE vec vec_ceil(vec v) {
    return vrndpq_f32(v);
}

SIMD_INLINE vec vec_round(vec v) {
    return vrndnq_f32(v);
}

SIMD_INLINE ivec vec_round_to_int(vec v) {
    return vcvtnq_s32_f32(v);
}

SIMD_INLINE float vec_sum(vec v) {
    return vaddvq_f32(v);
}

SIMD_INLINE bool vec_sums_reach_zero(const vec v[4]) {
    return vminvq_f32(vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3]))) >= 0;
}

SIMD_INLINE float vec_largest(vec v) {
    return vmaxvq_f32(v);
}

#endif
