/* Small integers on AVX2. Include integer.h instead. */
#ifndef FERRY_CPU_QUANT_SIMD_AVX2_H
#define FERRY_CPU_QUANT_SIMD_AVX2_H

#define QUAD_OFFSET 128

SIMD_INLINE ivec bytes_max(ivec a, ivec b) {
    return (ivec)_mm256_max_epi8((__m256i)a, (__m256i)b);
}

SIMD_INLINE ivec bytes_min(ivec a, ivec b) {
    return (ivec)_mm256_min_epi8((__m256i)a, (__m256i)b);
}

SIMD_INLINE ivec bytes_narrow(const ivec v[4], ivec zero) {
    __m256i zeros = (__m256i)zero;
    __m256i low = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]), zeros);
    __m256i high = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]), zeros);
    ivec order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (ivec)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), (__m256i)order);
}

SIMD_INLINE ivec bytes_to_words(const void *from) {
    return (ivec)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}

SIMD_INLINE __m128i piece_load(const void *from, size_t count) {
    return count >= VEC_LANES ? _mm_loadl_epi64(from)
                              : _mm_cvtsi64_si128((int64_t)piece_read(from, count));
}

SIMD_INLINE ivec piece_widen(const void *from, size_t count) {
    return (ivec)_mm256_cvtepi8_epi32(piece_load(from, count));
}

SIMD_INLINE void piece_store(void *to, ivec v, int index, size_t count) {
    typedef uint64_t two_pieces __attribute__((vector_size(16)));
    __m128i half =
        index < 2 ? _mm256_castsi256_si128((__m256i)v) : _mm256_extracti128_si256((__m256i)v, 1);
    piece_write(to, ((two_pieces)half)[index % 2], count);
}

SIMD_INLINE ivec zip_arrange(ivec v) {
    return (ivec)_mm256_permutevar8x32_epi32((__m256i)v, (__m256i)(ivec){0, 2, 4, 6, 1, 3, 5, 7});
}

SIMD_INLINE void bytes_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
    zipped[1] = (ivec)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}

SIMD_INLINE void words_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b);
    zipped[1] = (ivec)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
}

/* x86's alone. Each word is a0 * b0 + a1 * b1, saturated, where `a` is unsigned. */
SIMD_INLINE ivec bytes_multiply_pairs(ivec a, ivec b) {
    return (ivec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}

/* x86's alone. Each lane takes the one of `v` that its index names. */
SIMD_INLINE vec vec_permute(vec v, ivec indices) {
    return _mm256_permutevar8x32_ps(v, (__m256i)indices);
}

SIMD_INLINE ivec dot_pairs(ivec sums, ivec a, ivec b) {
    return ivec_add(sums, (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}

/* x86's alone. As dot_pairs, in one instruction where there is one, which takes longer to finish.
 */
SIMD_INLINE ivec dot_words(ivec sums, ivec a, ivec b) {
#ifdef __AVXVNNI__
    return (ivec)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#else
    return dot_pairs(sums, a, b);
#endif
}

#if defined(__AVXVNNI__) || defined(CPU_EMULATED_VNNI)
SIMD_INLINE ivec dot_quads(ivec sums, ivec a, ivec b) {
    return (ivec)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}
#endif

/* A shuffle gives zero for an index with its top bit set, so each of 16 adds only its own part. */
SIMD_INLINE ivec bytes_look_up(const int8_t *table, ivec v) {
    __m256i indices = (__m256i)v, found = _mm256_setzero_si256();
    SIMD_UNROLL
    for (int i = 0; i < 16; i++) {
        __m256i part = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
        found |= _mm256_shuffle_epi8(part, _mm256_adds_epu8(indices, _mm256_set1_epi8(0x70)));
        indices = _mm256_sub_epi8(indices, _mm256_set1_epi8(16));
    }
    return (ivec)found;
}

#endif
