/* AVX-512 from SIMDe, with the few functions that its older releases lack. */
#ifndef FERRY_TESTS_CPU_EMULATED_IMMINTRIN_H
#define FERRY_TESTS_CPU_EMULATED_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <stdbool.h>

#define __mmask16 simde__mmask16
#ifndef _MM_FROUND_NO_EXC
#define _MM_FROUND_NO_EXC SIMDE_MM_FROUND_NO_EXC
#endif
#define _bzhi_u32(bits, count) ((count) < 32 ? (bits) & ((1U << (count)) - 1) : (bits))

#ifndef _mm512_maskz_loadu_ps
static inline __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const float *from) {
    __m512 v = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            v[i] = from[i];
    return v;
}
#endif

#ifndef _mm512_mask_storeu_ps
static inline void _mm512_mask_storeu_ps(float *to, __mmask16 mask, __m512 v) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = v[i];
}
#endif

#ifndef _mm512_cvtps_epi32
static inline __m512i _mm512_cvtps_epi32(__m512 v) {
    int32_t lanes[16];
    for (int i = 0; i < 16; i++)
        lanes[i] = (int32_t)__builtin_rintf(v[i]);
    return simde_mm512_loadu_si512(lanes);
}
#endif

#ifndef _mm512_reduce_add_ps
static inline float _mm512_reduce_add_ps(__m512 v) {
    for (int i = 1; i < 16; i++)
        v[0] += v[i];
    return v[0];
}
#endif

#ifndef _mm512_reduce_max_ps
static inline float _mm512_reduce_max_ps(__m512 v) {
    for (int i = 1; i < 16; i++)
        v[0] = v[i] > v[0] ? v[i] : v[0];
    return v[0];
}
#endif

/* Releases have different parts of the bfloat16 set, so none is taken from them. */
typedef uint32_t bf16_pairs __attribute__((vector_size(64)));
#undef __m512bh
#undef _mm512_dpbf16_ps
#undef _mm512_cvtne2ps_pbh
#define __m512bh bf16_pairs

/* Not inlined, as a tile has dozens of them. */
static __attribute__((noinline, unused)) __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a,
                                                                 __m512bh b) {
    sum += (__m512)(a & 0xffff0000) * (__m512)(b & 0xffff0000);
    return sum + (__m512)(a << 16) * (__m512)(b << 16);
}

static inline __m512bh _mm512_cvtne2ps_pbh(__m512 second, __m512 first) {
    __m512bh pairs = {0};
    for (int i = 0; i < 32; i++) {
        uint32_t bits = ((__m512bh)(i < 16 ? first : second))[i % 16];
        bool nan = (bits & INT32_MAX) > 0x7f800000;
        bits = nan ? bits | 1U << 22 : bits + 0x7fff + (bits >> 16 & 1);
        pairs[i / 2] |= bits >> 16 << i % 2 * 16;
    }
    return pairs;
}

#ifndef _mm512_shuffle_f32x4
static inline __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int choice) {
    __m512 v = {0};
    for (int i = 0; i < 16; i++)
        v[i] = (i < 8 ? a : b)[(choice >> i / 4 * 2 & 3) * 4 + i % 4];
    return v;
}
#endif

#endif
