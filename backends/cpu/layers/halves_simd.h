/* The conversions of copy_simd.c, between float32 and the 16-bit floats. */
#ifndef FERRY_CPU_LAYERS_HALVES_SIMD_H
#define FERRY_CPU_LAYERS_HALVES_SIMD_H

#include "common/simd/widen.h"
#include "ferry/types.h"

typedef uint16_t half_vec __attribute__((vector_size(VEC_LANES * sizeof(uint16_t))));
typedef uint32_t word_vec __attribute__((vector_size(VEC_LANES * sizeof(uint32_t))));

SIMD_INLINE word_vec choose(word_vec mask, word_vec if_set, word_vec if_clear) {
    return (mask & if_set) | (~mask & if_clear);
}

SIMD_INLINE half_vec to_bfloat16(vec values) {
    word_vec bits = (word_vec)values, is_nan = (word_vec)((bits & 0x7FFFFFFFU) > 0x7F800000U);
    word_vec rounded = choose(is_nan, bits | 0x400000U, bits + 0x7FFFU + (bits >> 16U & 1U));
    return __builtin_convertvector(rounded >> 16U, half_vec);
}

SIMD_INLINE half_vec to_float16(vec values) {
#if defined(__AVX512F__) && !defined(CPU_PORTABLE) && !defined(CPU_EMULATED)
    return (half_vec)_mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__) && !defined(CPU_PORTABLE) && !defined(CPU_EMULATED)
    return (half_vec)_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__) && !defined(CPU_PORTABLE) && !defined(CPU_EMULATED)
    return (half_vec)vcvt_f16_f32(values);
#else
    word_vec sign = (word_vec)values >> 16U & 0x8000U, bits = (word_vec)values & 0x7FFFFFFFU;
    /* At 0.5 a float's last place is the smallest half, so the addition does the rounding. */
    word_vec small = (word_vec)((vec)bits + 0.5F) - 0x3F000000U;
    word_vec normal = (bits - (112U << 23U) + 0xFFFU + (bits >> 13U & 1U)) >> 13U;
    word_vec beyond = 0x7C00U | ((word_vec)(bits > 0x7F800000U) & 0x200U);
    word_vec finite = choose((word_vec)(bits < 0x38800000U), small, normal);
    return __builtin_convertvector(sign | choose((word_vec)(bits >= 0x47800000U), beyond, finite),
                                   half_vec);
#endif
}

SIMD_INLINE vec widened(ferry_type type, half_vec halves) {
    return type == FERRY_FLOAT16 ? vec_load_halves(&halves)
                                 : (vec)(__builtin_convertvector(halves, word_vec) << 16U);
}

static void widen(ferry_type type, float *to, const uint16_t *from, size_t count) {
    half_vec halves = {0};
    for (; count >= VEC_LANES; count -= VEC_LANES, to += VEC_LANES, from += VEC_LANES) {
        memcpy(&halves, from, sizeof halves);
        vec_store(to, widened(type, halves));
    }
    half_vec rest = {0};
    memcpy(&rest, from, count * sizeof *from);
    vec_store_up_to(to, widened(type, rest), count);
}

static void narrow(ferry_type type, uint16_t *to, const float *from, size_t count) {
    for (; count >= VEC_LANES; count -= VEC_LANES, to += VEC_LANES, from += VEC_LANES) {
        vec values = vec_load(from);
        half_vec halves = type == FERRY_FLOAT16 ? to_float16(values) : to_bfloat16(values);
        memcpy(to, &halves, sizeof halves);
    }
    vec values = {0};
    memcpy(&values, from, count * sizeof *from);
    half_vec rest = type == FERRY_FLOAT16 ? to_float16(values) : to_bfloat16(values);
    memcpy(to, &rest, count * sizeof *to);
}

#endif
