/* Small integers for any little-endian processor. Include integer.h instead. */
#ifndef FERRY_CPU_QUANT_SIMD_PORTABLE_H
#define FERRY_CPU_QUANT_SIMD_PORTABLE_H

#define QUAD_OFFSET 0

typedef int16_t wvec __attribute__((vector_size(16)));
typedef int8_t half_bvec __attribute__((vector_size(8)));
typedef int8_t piece_vec __attribute__((vector_size(4)));

SIMD_INLINE ivec bytes_max(ivec a, ivec b) {
    ivec greater = (ivec)((bvec)a > (bvec)b);
    return (a & greater) | (b & ~greater);
}

SIMD_INLINE ivec bytes_min(ivec a, ivec b) {
    return a ^ b ^ bytes_max(a, b);
}

SIMD_INLINE ivec bytes_narrow(const ivec v[4], ivec zeros) {
    int32_t zero = zeros[0] >> 16;
    ivec low = ivec_splat(INT8_MIN - zero), high = ivec_splat(INT8_MAX - zero), bytes;
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        bytes[i] = (int32_t) __builtin_convertvector(ivec_min(ivec_max(v[i], low), high) + zero,
                                                     piece_vec);
    return bytes;
}

SIMD_INLINE ivec bytes_to_words(const void *from) {
    half_bvec bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (ivec) __builtin_convertvector(bytes, wvec);
}

SIMD_INLINE ivec piece_widen(const void *from, size_t count) {
    return __builtin_convertvector((piece_vec)(uint32_t)piece_read(from, count), ivec);
}

SIMD_INLINE void piece_store(void *to, ivec v, int index, size_t count) {
    piece_write(to, (uint32_t)v[index], count);
}

SIMD_INLINE ivec zip_arrange(ivec v) {
    return v;
}

SIMD_INLINE void bytes_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)__builtin_shufflevector((bvec)a, (bvec)b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                              5, 21, 6, 22, 7, 23);
    zipped[1] = (ivec)__builtin_shufflevector((bvec)a, (bvec)b, 8, 24, 9, 25, 10, 26, 11, 27, 12,
                                              28, 13, 29, 14, 30, 15, 31);
}

SIMD_INLINE void words_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)__builtin_shufflevector((wvec)a, (wvec)b, 0, 8, 1, 9, 2, 10, 3, 11);
    zipped[1] = (ivec)__builtin_shufflevector((wvec)a, (wvec)b, 4, 12, 5, 13, 6, 14, 7, 15);
}

SIMD_INLINE ivec dot_pairs(ivec sums, ivec a, ivec b) {
    ivec first = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return ivec_add(sums, first + (a >> 16) * (b >> 16));
}

SIMD_INLINE ivec bytes_look_up(const int8_t *table, ivec v) {
    bvec bytes = (bvec)v;
    for (size_t i = 0; i < VEC_BYTES; i++)
        bytes[i] = table[(uint8_t)bytes[i]];
    return (ivec)bytes;
}

#endif
