/* Vectors on AVX2 with FMA. Include simd.h instead. */
#ifndef FERRY_COMMON_SIMD_AVX2_H
#define FERRY_COMMON_SIMD_AVX2_H

#include <immintrin.h>

#define VEC_LANES 8
#define VEC_REGISTERS 16

typedef float vec __attribute__((vector_size(32)));
typedef int32_t ivec __attribute__((vector_size(32)));
typedef vec vmask;

SIMD_INLINE __m256i first_lanes(size_t count) {
    return (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

/* Transposes the 4 x 4 blocks within each 128-bit part of four rows. */
SIMD_INLINE void transpose_quads(vec rows[4]) {
    vec low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    vec low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    rows[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    rows[1] = _mm256_shuffle_ps(low01, low23, 0xee);
    rows[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    rows[3] = _mm256_shuffle_ps(high01, high23, 0xee);
}

SIMD_INLINE vec vec_splat(float x) {
    return _mm256_set1_ps(x);
}

SIMD_INLINE vec vec_load_partial(const float *from, size_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

SIMD_INLINE void vec_store_partial(float *to, vec v, size_t count) {
    _mm256_maskstore_ps(to, first_lanes(count), v);
}

SIMD_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

SIMD_INLINE vmask vec_less(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

SIMD_INLINE vmask vec_less_equal(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}

SIMD_INLINE vmask vec_equal(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

SIMD_INLINE vec vec_select(vmask mask, vec if_set, vec if_clear) {
    return _mm256_blendv_ps(if_clear, if_set, mask);
}

SIMD_INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

SIMD_INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

SIMD_INLINE vec vec_sqrt(vec v) {
    return _mm256_sqrt_ps(v);
}

SIMD_INLINE vec vec_floor(vec v) {
    return _mm256_round_ps(v, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

SIMD_INLINE vec vec_ceil(vec v) {
    return _mm256_round_ps(v, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

SIMD_INLINE vec vec_round(vec v) {
    return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

SIMD_INLINE ivec vec_round_to_int(vec v) {
    return (ivec)_mm256_cvtps_epi32(v);
}

SIMD_INLINE ivec ivec_min(ivec a, ivec b) {
    return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

SIMD_INLINE ivec ivec_max(ivec a, ivec b) {
    return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

SIMD_INLINE float vec_sum(vec v) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

SIMD_INLINE bool vec_sums_reach_zero(const vec v[4]) {
    vec halves = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    __m128 sums = _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1));
    return _mm_movemask_ps(_mm_cmpge_ps(sums, _mm_setzero_ps())) == 0xf;
}

SIMD_INLINE float vec_largest(vec v) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

SIMD_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    transpose_quads(rows);
    transpose_quads(rows + 4);
    SIMD_UNROLL
    for (int i = 0; i < 4; i++) {
        vec top = rows[i], bottom = rows[i + 4];
        rows[i] = _mm256_permute2f128_ps(top, bottom, 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(top, bottom, 0x31);
    }
}

#endif
