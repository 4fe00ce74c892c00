/* Small integers on AVX-512BW. Include integer.h instead. */
#ifndef FERRY_CPU_QUANT_SIMD_AVX512_H
#define FERRY_CPU_QUANT_SIMD_AVX512_H

#define QUAD_OFFSET 128

SIMD_INLINE ivec bytes_load(const void *from, size_t count) {
    if (count >= VEC_BYTES)
        return (ivec)_mm512_loadu_si512(from);
    return (ivec)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, count), from);
}

SIMD_INLINE void bytes_store(void *to, ivec v, size_t count) {
    if (count >= VEC_BYTES)
        _mm512_storeu_si512(to, (__m512i)v);
    else
        _mm512_mask_storeu_epi8(to, _bzhi_u64(UINT64_MAX, count), (__m512i)v);
}

SIMD_INLINE ivec bytes_max(ivec a, ivec b) {
    return (ivec)_mm512_max_epi8((__m512i)a, (__m512i)b);
}

SIMD_INLINE ivec bytes_min(ivec a, ivec b) {
    return (ivec)_mm512_min_epi8((__m512i)a, (__m512i)b);
}

SIMD_INLINE ivec bytes_narrow(const ivec v[4], ivec zero) {
    __m512i zeros = (__m512i)zero;
    __m512i low = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[0], (__m512i)v[1]), zeros);
    __m512i high = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[2], (__m512i)v[3]), zeros);
    ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (ivec)_mm512_permutexvar_epi32((__m512i)order, _mm512_packs_epi16(low, high));
}

SIMD_INLINE ivec bytes_to_words(const void *from) {
    return (ivec)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}

SIMD_INLINE __m128i piece_load(const void *from, size_t count) {
    return count >= VEC_LANES ? _mm_loadu_si128(from)
                              : _mm_maskz_loadu_epi8(first_lanes(count), from);
}

SIMD_INLINE ivec piece_widen(const void *from, size_t count) {
    return (ivec)_mm512_cvtepi8_epi32(piece_load(from, count));
}

SIMD_INLINE void piece_store(void *to, ivec v, int index, size_t count) {
    __m128i piece = index == 0   ? _mm512_castsi512_si128((__m512i)v)
                    : index == 1 ? _mm512_extracti32x4_epi32((__m512i)v, 1)
                    : index == 2 ? _mm512_extracti32x4_epi32((__m512i)v, 2)
                                 : _mm512_extracti32x4_epi32((__m512i)v, 3);
    if (count >= VEC_LANES)
        _mm_storeu_si128(to, piece);
    else
        _mm_mask_storeu_epi8(to, first_lanes(count), piece);
}

SIMD_INLINE ivec zip_arrange(ivec v) {
    ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (ivec)_mm512_permutexvar_epi32((__m512i)order, (__m512i)v);
}

SIMD_INLINE void bytes_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
    zipped[1] = (ivec)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
}

SIMD_INLINE void words_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)_mm512_unpacklo_epi16((__m512i)a, (__m512i)b);
    zipped[1] = (ivec)_mm512_unpackhi_epi16((__m512i)a, (__m512i)b);
}

/* x86's alone. Each word is a0 * b0 + a1 * b1, saturated, where `a` is unsigned. */
SIMD_INLINE ivec bytes_multiply_pairs(ivec a, ivec b) {
    return (ivec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
}

/* x86's alone. Each lane takes the one of `v` that its index names. */
SIMD_INLINE vec vec_permute(vec v, ivec indices) {
    return _mm512_permutexvar_ps((__m512i)indices, v);
}

SIMD_INLINE ivec dot_pairs(ivec sums, ivec a, ivec b) {
    return ivec_add(sums, (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b));
}

/* x86's alone. As dot_pairs, in one instruction where there is one, which takes longer to finish.
 */
SIMD_INLINE ivec dot_words(ivec sums, ivec a, ivec b) {
#ifdef __AVX512VNNI__
    return (ivec)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#else
    return dot_pairs(sums, a, b);
#endif
}

#if defined(__AVX512VNNI__) || defined(CPU_EMULATED_VNNI)
SIMD_INLINE ivec dot_quads(ivec sums, ivec a, ivec b) {
    return (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}
#endif

/* Two permutes of words cover the table; an index's lowest bit then picks the byte. */
SIMD_INLINE __m512i words_look_up(const int8_t *table, __m512i indices) {
    __m512i halves[2], word = _mm512_srli_epi16(indices, 1);
    SIMD_UNROLL
    for (int i = 0; i < 2; i++)
        halves[i] = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128 * i), word,
                                              _mm512_loadu_si512(table + 128 * i + 64));
    __m512i both = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)),
                                           halves[0], halves[1]);
    return _mm512_mask_srli_epi16(both, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), both,
                                  8);
}

SIMD_INLINE ivec bytes_look_up(const int8_t *table, ivec v) {
    __m512i even = words_look_up(table, (__m512i)v);
    __m512i odd = words_look_up(table, _mm512_srli_epi16((__m512i)v, 8));
    return (ivec)_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaaULL, even, _mm512_slli_epi16(odd, 8));
}

#endif
