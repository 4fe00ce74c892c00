/* Loads of VEC_LANES narrow values, one into each lane. */
#ifndef FERRY_COMMON_SIMD_WIDEN_H
#define FERRY_COMMON_SIMD_WIDEN_H

#include "common/simd/simd.h"

#if defined(__AVX512F__) && !defined(CPU_PORTABLE) && !defined(CPU_EMULATED)

SIMD_INLINE ivec ivec_load_int8(const void *from) {
    return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

SIMD_INLINE vec vec_load_halves(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

SIMD_INLINE vec vec_splat_half(uint16_t half) {
    return _mm512_cvtph_ps(_mm256_set1_epi16((int16_t)half));
}

#elif defined(__AVX2__) && !defined(CPU_PORTABLE) && !defined(CPU_EMULATED)

SIMD_INLINE ivec ivec_load_int8(const void *from) {
    return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

SIMD_INLINE vec vec_load_halves(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

SIMD_INLINE vec vec_splat_half(uint16_t half) {
    return _mm256_cvtph_ps(_mm_set1_epi16((int16_t)half));
}

#elif defined(FERRY_COMMON_SIMD_NEON_64_H)

SIMD_INLINE vec vec_load_halves(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

SIMD_INLINE vec vec_splat_half(uint16_t half) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)));
}

#else

/* Without subnormal floats, which are flushed while kernels run. */
SIMD_INLINE vec vec_from_halves(ivec halves) {
    ivec magnitude = halves & 0x7FFF, is_small = magnitude < 0x400;
    ivec rebased = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & (112 << 23));
    ivec small = vec_bits(vec_from_int(magnitude) * 0x1p-24F);
    return vec_from_bits((is_small & small) | (~is_small & rebased) |
                         ((halves > 0x7FFF) & INT32_MIN));
}

SIMD_INLINE vec vec_load_halves(const void *from) {
#ifdef FERRY_COMMON_SIMD_NEON_H
    return vec_from_halves((ivec)vmovl_u16(vld1_u16(from)));
#else
    ivec halves = {0};
    for (int i = 0; i < VEC_LANES; i++)
        halves[i] = ((const uint16_t *)from)[i];
    return vec_from_halves(halves);
#endif
}

SIMD_INLINE vec vec_splat_half(uint16_t half) {
    return vec_from_halves(ivec_splat(half));
}

#endif

#if defined(FERRY_COMMON_SIMD_NEON_H)
SIMD_INLINE ivec ivec_load_int8(const void *from) {
    int32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes)))));
}
#elif defined(FERRY_COMMON_SIMD_PORTABLE_H) || defined(CPU_EMULATED)
SIMD_INLINE ivec ivec_load_int8(const void *from) {
    ivec v = {0};
    for (int i = 0; i < VEC_LANES; i++)
        v[i] = (int32_t)((const int8_t *)from)[i];
    return v;
}
#endif

/* Two in a byte, the first in the low half. Each lane shifts its own to the top of a word. */
SIMD_INLINE ivec ivec_load_int4(const void *from) {
    typedef uint32_t uvec __attribute__((vector_size(sizeof(ivec))));
    static const int32_t shifts[16] = {28, 24, 20, 16, 12, 8, 4, 0, 28, 24, 20, 16, 12, 8, 4, 0};
    static const int32_t in_second[16] = {[8] = -1, -1, -1, -1, -1, -1, -1, -1};
    int32_t first = 0, second = 0;
    memcpy(&first, from, VEC_LANES < 8 ? VEC_LANES / 2 : sizeof first);
    if (VEC_LANES > 8)
        memcpy(&second, (const char *)from + sizeof first, sizeof second);
    ivec words =
        (ivec_splat(first) & ~ivec_load(in_second)) | (ivec_splat(second) & ivec_load(in_second));
    return (ivec)((uvec)words << (uvec)ivec_load(shifts)) >> 28;
}

/* (stored - zero) * scale, where all lanes have the same zero and scale. */
SIMD_INLINE vec vec_load_scaled_int4(const void *from, ivec zero, vec scale) {
#if defined(__AVX512F__) && !defined(CPU_PORTABLE) && !defined(CPU_EMULATED)
    const ivec values = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    const ivec halves = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    const ivec shifts = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
    __m512i words = _mm512_castsi128_si512(_mm_loadl_epi64(from));
    ivec places = (ivec)_mm512_permutexvar_epi32((__m512i)halves, words) >> shifts;
    return _mm512_permutexvar_ps((__m512i)places, vec_from_int(values - zero) * scale);
#else
    return vec_from_int(ivec_load_int4(from) - zero) * scale;
#endif
}

#endif
