/* AVX2, and AVX-VNNI's one instruction in plain C. */
#ifndef FERRY_TESTS_CPU_QUANT_EMULATED_AVXVNNI_IMMINTRIN_H
#define FERRY_TESTS_CPU_QUANT_EMULATED_AVXVNNI_IMMINTRIN_H

#include_next <immintrin.h>

__attribute__((noinline, unused)) static __m256i emulated_dot(__m256i sums, __m256i a, __m256i b) {
    __v8su lanes = (__v8su)sums;
    for (int i = 0; i < 32; i++)
        lanes[i / 4] += (unsigned)(((__v32qu)a)[i] * ((__v32qs)b)[i]);
    return (__m256i)lanes;
}
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 emulated_dot

#endif
