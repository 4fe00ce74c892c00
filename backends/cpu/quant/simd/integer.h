/* Operations on 8- and 16-bit integers, on top of simd/simd.h. An `ivec` may hold 4 * VEC_LANES
 * bytes or 2 * VEC_LANES words, and a piece is a quarter of it: VEC_LANES bytes. Where there is a
 * `count`, no more bytes than that are touched. Each instruction set's header has:
 *
 *   bytes_load(p, count), bytes_store(p, v, count)
 *   bytes_max(a, b), bytes_min(a, b)   of int8
 *   bytes_narrow(v[4], zero)           int32 plus the words of `zero`, in order, saturated to int8
 *   bytes_to_words(p)                  2 * VEC_LANES int8, as int16
 *   piece_widen(p, count)              VEC_LANES int8, as int32
 *   piece_store(p, v, index, count)    one of the four pieces
 *   bytes_zip(a, b, v[2]), words_zip   alternates a and b, within each 16 bytes
 *   zip_arrange(v)                     such that zipping bytes and then words keeps the order
 *   pairs_arrange(v)                   two int16 in each lane, in the order that dot_pairs wants
 *   dot_pairs(sums, a, b)              adds a0 * b0 + a1 * b1 to each lane; `b` is arranged
 *   dot_pairs_splat(sums, a, b)        the same, where `a` is one pair in all lanes
 *   dot_quads(sums, a, b)              the same for four bytes, where the target has that;
 *                                      `b` is int8, and `a` is int8 plus QUAD_OFFSET
 *   bytes_look_up(table, v)            each byte's entry in a table of 256 */
#ifndef FERRY_CPU_QUANT_SIMD_INTEGER_H
#define FERRY_CPU_QUANT_SIMD_INTEGER_H

#include "common/simd/simd.h"
#include "cpu/quant/simd/rounding.h"

#define VEC_BYTES ((size_t)4 * VEC_LANES)

typedef uint32_t uvec __attribute__((vector_size(sizeof(ivec))));
typedef int8_t bvec __attribute__((vector_size(sizeof(ivec))));
typedef int16_t half_wvec __attribute__((vector_size(sizeof(ivec) / 2)));

/* Sums may wrap on their way to a total that fits. */
SIMD_INLINE ivec ivec_add(ivec a, ivec b) {
    return (ivec)((uvec)a + (uvec)b);
}

SIMD_INLINE ivec bytes_splat(int32_t byte) {
    return (ivec)((bvec){0} + (int8_t)byte);
}

SIMD_INLINE ivec words_splat(int32_t word) {
    return ivec_splat((int32_t)((uint16_t)word * 0x10001U));
}

/* Copies fewer than 32 bytes with no call, which would spill every vector register. */
SIMD_INLINE void copy_few(void *to, const void *from, size_t count) {
    size_t done = 0;
    SIMD_UNROLL
    for (int bit = 4; bit >= 0; bit--) {
        size_t size = (size_t)1 << bit;
        if (size < VEC_BYTES && count & size) {
            memcpy((char *)to + done, (const char *)from + done, size);
            done += size;
        }
    }
}

#if VEC_LANES < 16
SIMD_INLINE ivec bytes_load(const void *from, size_t count) {
    ivec v = {0}, few = {0};
    if (count < VEC_BYTES) {
        copy_few(&few, from, count);
        return few;
    }
    memcpy(&v, from, sizeof v);
    return v;
}

SIMD_INLINE void bytes_store(void *to, ivec v, size_t count) {
    if (count >= VEC_BYTES) {
        memcpy(to, &v, sizeof v);
    } else {
        ivec few = v;
        copy_few(to, &few, count);
    }
}

SIMD_INLINE uint64_t piece_read(const void *from, size_t count) {
    uint64_t piece = 0;
    if (count >= VEC_LANES)
        memcpy(&piece, from, VEC_LANES);
    else
        while (count--)
            piece = piece << 8 | ((const uint8_t *)from)[count];
    return piece;
}

SIMD_INLINE void piece_write(void *to, uint64_t piece, size_t count) {
    if (count >= VEC_LANES)
        memcpy(to, &piece, VEC_LANES);
    else
        copy_few(to, &piece, count % VEC_LANES);
}
#endif

#if defined(FERRY_COMMON_SIMD_AVX512_H)
#include "cpu/quant/simd/avx512.h"
#elif defined(FERRY_COMMON_SIMD_AVX2_H)
#include "cpu/quant/simd/avx2.h"
#elif defined(FERRY_COMMON_SIMD_NEON_H)
#include "cpu/quant/simd/neon.h"
#else
#include "cpu/quant/simd/portable.h"
#endif

#ifndef FERRY_COMMON_SIMD_NEON_H
SIMD_INLINE ivec pairs_arrange(ivec pairs) {
    return pairs;
}

SIMD_INLINE ivec dot_pairs_splat(ivec sums, ivec a, ivec b) {
    return dot_pairs(sums, a, b);
}
#endif

#ifndef FERRY_CPU_QUANT_SIMD_NEON_32_H
/* Four bytes, in every lane. */
SIMD_INLINE ivec lane_splat(const int8_t *from) {
    int32_t lane;
    memcpy(&lane, from, sizeof lane);
    return ivec_splat(lane);
}
#endif

SIMD_INLINE ivec rounded_to_bytes(const ivec rounded[4], const quant_rounding *rounding) {
    ivec bytes = bytes_narrow(rounded, ivec_splat(rounding->zero));
    bytes = bytes_min(bytes_max(bytes, ivec_splat(rounding->low)), ivec_splat(rounding->high));
    return bytes ^ rounding->flip;
}

/* Four vectors of steps, which must fit int32, as an output's bytes. */
SIMD_INLINE ivec round_to_bytes(const vec steps[4], const quant_rounding *rounding) {
    ivec rounded[4];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        rounded[i] = vec_round_to_int(steps[i]);
    return rounded_to_bytes(rounded, rounding);
}

/* `count` int16, or VEC_LANES if there are more, as int32. */
SIMD_INLINE ivec words_widen(const void *from, size_t count) {
    ivec bytes = count >= VEC_LANES ? bytes_load(from, VEC_BYTES / 2) : bytes_load(from, 2 * count);
    half_wvec words;
    memcpy(&words, &bytes, sizeof words);
    return __builtin_convertvector(words, ivec);
}

SIMD_INLINE void words_store(void *to, ivec v, size_t count) {
    half_wvec words = __builtin_convertvector(v, half_wvec);
    if (count >= VEC_LANES)
        memcpy(to, &words, sizeof words);
    else
        copy_few(to, &words, 2 * count);
}

#endif
