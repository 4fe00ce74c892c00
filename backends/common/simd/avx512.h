/* Vectors on AVX-512. Include simd.h instead. */
#ifndef FERRY_COMMON_SIMD_AVX512_H
#define FERRY_COMMON_SIMD_AVX512_H

#include <immintrin.h>

#define VEC_LANES 16
#define VEC_REGISTERS 32

typedef float vec __attribute__((vector_size(64)));
typedef int32_t ivec __attribute__((vector_size(64)));
typedef __mmask16 vmask;

SIMD_INLINE vmask first_lanes(size_t count) {
    return (vmask)_bzhi_u32(0xffff, (unsigned)count);
}

/* Transposes the 4 x 4 blocks within each 128-bit part of four rows. */
SIMD_INLINE void transpose_quads(vec rows[4]) {
    vec low01 = _mm512_unpacklo_ps(rows[0], rows[1]), high01 = _mm512_unpackhi_ps(rows[0], rows[1]);
    vec low23 = _mm512_unpacklo_ps(rows[2], rows[3]), high23 = _mm512_unpackhi_ps(rows[2], rows[3]);
    rows[0] = _mm512_shuffle_ps(low01, low23, 0x44);
    rows[1] = _mm512_shuffle_ps(low01, low23, 0xee);
    rows[2] = _mm512_shuffle_ps(high01, high23, 0x44);
    rows[3] = _mm512_shuffle_ps(high01, high23, 0xee);
}

SIMD_INLINE vec vec_splat(float x) {
    return _mm512_set1_ps(x);
}

/* These two are AVX-512's alone. Two floats, repeated. */
SIMD_INLINE vec vec_splat_pair(const float *from) {
    double pair;
    memcpy(&pair, from, sizeof pair);
    return (vec)_mm512_set1_pd(pair);
}

/* The sums of neighbouring lanes: those of `a`, and then those of `b`. */
SIMD_INLINE vec vec_add_pairs(vec a, vec b) {
    const ivec even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)even, b) +
           _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
}

SIMD_INLINE vec vec_load_partial(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

SIMD_INLINE void vec_store_partial(float *to, vec v, size_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), v);
}

SIMD_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

SIMD_INLINE vmask vec_less(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

SIMD_INLINE vmask vec_less_equal(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

SIMD_INLINE vmask vec_equal(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

SIMD_INLINE vec vec_select(vmask mask, vec if_set, vec if_clear) {
    return _mm512_mask_blend_ps(mask, if_clear, if_set);
}

SIMD_INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

SIMD_INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}

SIMD_INLINE vec vec_sqrt(vec v) {
    return _mm512_sqrt_ps(v);
}

SIMD_INLINE vec vec_floor(vec v) {
    return _mm512_roundscale_ps(v, (_MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC));
}

SIMD_INLINE vec vec_ceil(vec v) {
    return _mm512_roundscale_ps(v, (_MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC));
}

SIMD_INLINE vec vec_round(vec v) {
    return _mm512_roundscale_ps(v, (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
}

SIMD_INLINE ivec vec_round_to_int(vec v) {
    return (ivec)_mm512_cvtps_epi32(v);
}

SIMD_INLINE ivec ivec_min(ivec a, ivec b) {
    return (ivec)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

SIMD_INLINE ivec ivec_max(ivec a, ivec b) {
    return (ivec)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

SIMD_INLINE float vec_sum(vec v) {
    return _mm512_reduce_add_ps(v);
}

SIMD_INLINE bool vec_sums_reach_zero(const vec v[4]) {
    vec ab = _mm512_unpacklo_ps(v[0], v[1]) + _mm512_unpackhi_ps(v[0], v[1]);
    vec cd = _mm512_unpacklo_ps(v[2], v[3]) + _mm512_unpackhi_ps(v[2], v[3]);
    vec sums = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    sums += (vec)_mm512_shuffle_f32x4(sums, sums, 0x4e);
    sums += (vec)_mm512_shuffle_f32x4(sums, sums, 0xb1);
    return vec_less_equal(vec_splat(0), sums) == 0xffff;
}

SIMD_INLINE float vec_largest(vec v) {
    return _mm512_reduce_max_ps(v);
}

SIMD_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    SIMD_UNROLL
    for (int i = 0; i < 16; i += 4)
        transpose_quads(rows + i);
    SIMD_UNROLL
    for (int i = 0; i < 4; i++) {
        vec even_top = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0x88);
        vec odd_top = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0xdd);
        vec even_bottom = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0x88);
        vec odd_bottom = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(even_top, even_bottom, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even_top, even_bottom, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0xdd);
    }
}

#endif
