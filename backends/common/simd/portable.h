/* Vectors for any processor, in the compiler's generic types. Include simd.h instead. */
#ifndef FERRY_COMMON_SIMD_PORTABLE_H
#define FERRY_COMMON_SIMD_PORTABLE_H

#include <math.h>

#define VEC_LANES 4
#define VEC_REGISTERS 16

typedef float vec __attribute__((vector_size(16)));
typedef int32_t ivec __attribute__((vector_size(16)));
typedef ivec vmask;

SIMD_INLINE vec vec_splat(float x) {
    return (vec){x, x, x, x};
}

SIMD_INLINE vec vec_load_partial(const float *from, size_t count) {
    vec v = {0};
    memcpy(&v, from, count * sizeof(float));
    return v;
}

SIMD_INLINE void vec_store_partial(float *to, vec v, size_t count) {
    memcpy(to, &v, count * sizeof(float));
}

SIMD_INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

SIMD_INLINE vmask vec_less(vec a, vec b) {
    return a < b;
}

SIMD_INLINE vmask vec_less_equal(vec a, vec b) {
    return a <= b;
}

SIMD_INLINE vmask vec_equal(vec a, vec b) {
    return a == b;
}

SIMD_INLINE vec vec_select(vmask mask, vec if_set, vec if_clear) {
    return (vec)((mask & (ivec)if_set) | (~mask & (ivec)if_clear));
}

SIMD_INLINE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}

SIMD_INLINE vec vec_max(vec a, vec b) {
    return vec_select(a > b, a, b);
}

SIMD_INLINE vec vec_sqrt(vec v) {
    return (vec){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}

SIMD_INLINE vec vec_floor(vec v) {
    return (vec){floorf(v[0]), floorf(v[1]), floorf(v[2]), floorf(v[3])};
}

SIMD_INLINE vec vec_ceil(vec v) {
    return (vec){ceilf(v[0]), ceilf(v[1]), ceilf(v[2]), ceilf(v[3])};
}

SIMD_INLINE vec vec_round(vec v) {
    return (vec){rintf(v[0]), rintf(v[1]), rintf(v[2]), rintf(v[3])};
}

SIMD_INLINE ivec vec_round_to_int(vec v) {
    return __builtin_convertvector(vec_round(v), ivec);
}

SIMD_INLINE ivec ivec_min(ivec a, ivec b) {
    return (ivec)vec_select(a < b, (vec)a, (vec)b);
}

SIMD_INLINE ivec ivec_max(ivec a, ivec b) {
    return (ivec)vec_select(a > b, (vec)a, (vec)b);
}

SIMD_INLINE float vec_sum(vec v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
}

SIMD_INLINE bool vec_sums_reach_zero(const vec v[4]) {
    return vec_sum(v[0]) >= 0 && vec_sum(v[1]) >= 0 && vec_sum(v[2]) >= 0 && vec_sum(v[3]) >= 0;
}

SIMD_INLINE float vec_largest(vec v) {
    vec two = vec_max(v, (vec){v[2], v[3]});
    return two[0] > two[1] ? two[0] : two[1];
}

SIMD_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        rows[i] = (vec){a[i], b[i], c[i], d[i]};
}

#endif
