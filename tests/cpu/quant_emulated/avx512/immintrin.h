/* AVX-512 from SIMDe, with the integer functions that its older releases lack. */
#ifndef FERRY_TESTS_CPU_QUANT_EMULATED_AVX512_IMMINTRIN_H
#define FERRY_TESTS_CPU_QUANT_EMULATED_AVX512_IMMINTRIN_H

#include "../../emulated/include/immintrin.h"

/* Out of line, so that unrolled kernels compile quickly. */
#define EMULATED __attribute__((noinline, unused)) static
#define _bzhi_u64(bits, count) ((count) < 64 ? (bits) & ((1ULL << (count)) - 1) : (bits))

EMULATED void copy_masked(void *to, const void *from, uint64_t mask) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            ((char *)to)[i] = ((const char *)from)[i];
}

#define LOAD_MASKED(type, mask, from)                                                              \
    ({                                                                                             \
        type loaded = {0};                                                                         \
        copy_masked(&loaded, from, mask);                                                          \
        loaded;                                                                                    \
    })
#define STORE_MASKED(type, to, mask, v) copy_masked(to, (type[]){v}, mask)

#undef _mm512_maskz_loadu_epi8
#undef _mm_maskz_loadu_epi8
#undef _mm512_mask_storeu_epi8
#undef _mm_mask_storeu_epi8
#define _mm512_maskz_loadu_epi8(...) LOAD_MASKED(__m512i, __VA_ARGS__)
#define _mm_maskz_loadu_epi8(...) LOAD_MASKED(__m128i, __VA_ARGS__)
#define _mm512_mask_storeu_epi8(...) STORE_MASKED(__m512i, __VA_ARGS__)
#define _mm_mask_storeu_epi8(...) STORE_MASKED(__m128i, __VA_ARGS__)

#ifndef _mm512_cvtepi8_epi32
EMULATED __m512i _mm512_cvtepi8_epi32(__m128i bytes) {
    int32_t lanes[16];
    for (int i = 0; i < 16; i++)
        lanes[i] = ((const int8_t *)&bytes)[i];
    return simde_mm512_loadu_si512(lanes);
}
#endif

#ifndef _mm512_mask_srli_epi16
#define _mm512_mask_srli_epi16(others, mask, v, bits)                                              \
    simde_mm512_mask_mov_epi16(others, mask, simde_mm512_srli_epi16(v, bits))
#endif

#define OUT_OF_LINE(name, parameters, ...)                                                         \
    EMULATED __m512i emulated_##name parameters {                                                  \
        return simde_mm512_##name(__VA_ARGS__);                                                    \
    }
OUT_OF_LINE(dpbusd_epi32, (__m512i sums, __m512i a, __m512i b), sums, a, b)
OUT_OF_LINE(madd_epi16, (__m512i a, __m512i b), a, b)
OUT_OF_LINE(maddubs_epi16, (__m512i a, __m512i b), a, b)
OUT_OF_LINE(packs_epi32, (__m512i a, __m512i b), a, b)
OUT_OF_LINE(packs_epi16, (__m512i a, __m512i b), a, b)
#undef _mm512_dpbusd_epi32
#undef _mm512_madd_epi16
#undef _mm512_maddubs_epi16
#undef _mm512_packs_epi32
#undef _mm512_packs_epi16
#define _mm512_dpbusd_epi32 emulated_dpbusd_epi32
#define _mm512_madd_epi16 emulated_madd_epi16
#define _mm512_maddubs_epi16 emulated_maddubs_epi16
#define _mm512_packs_epi32 emulated_packs_epi32
#define _mm512_packs_epi16 emulated_packs_epi16

#endif
