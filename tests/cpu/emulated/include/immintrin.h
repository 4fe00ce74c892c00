/* AVX-512 from SIMDe, with the few functions that its older releases lack. */
#ifndef FERRY_TESTS_CPU_EMULATED_IMMINTRIN_H
#define FERRY_TESTS_CPU_EMULATED_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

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

#ifndef _mm512_shuffle_f32x4
static inline __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int choice) {
    __m512 v = {0};
    for (int i = 0; i < 16; i++)
        v[i] = (i < 8 ? a : b)[(choice >> i / 4 * 2 & 3) * 4 + i % 4];
    return v;
}
#endif

#endif
