/* Small integers on Arm. Include integer.h instead. */
#ifndef FERRY_CPU_QUANT_SIMD_NEON_H
#define FERRY_CPU_QUANT_SIMD_NEON_H

#define QUAD_OFFSET 0

#ifdef __aarch64__
#include "cpu/quant/simd/neon_64.h"
#else
#include "cpu/quant/simd/neon_32.h"
#endif

SIMD_INLINE ivec bytes_max(ivec a, ivec b) {
    return (ivec)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
}

SIMD_INLINE ivec bytes_min(ivec a, ivec b) {
    return (ivec)vminq_s8((int8x16_t)a, (int8x16_t)b);
}

SIMD_INLINE ivec bytes_narrow(const ivec v[4], ivec zero) {
    int16x8_t zeros = (int16x8_t)zero;
    int16x8_t low = vqaddq_s16(vcombine_s16(vqmovn_s32(v[0]), vqmovn_s32(v[1])), zeros);
    int16x8_t high = vqaddq_s16(vcombine_s16(vqmovn_s32(v[2]), vqmovn_s32(v[3])), zeros);
    return (ivec)vcombine_s8(vqmovn_s16(low), vqmovn_s16(high));
}

SIMD_INLINE ivec bytes_to_words(const void *from) {
    return (ivec)vmovl_s8(vld1_s8(from));
}

SIMD_INLINE int8x8_t piece_load(const void *from, size_t count) {
    return vcreate_s8(piece_read(from, count));
}

SIMD_INLINE ivec piece_widen(const void *from, size_t count) {
    return vmovl_s16(vget_low_s16(vmovl_s8(piece_load(from, count))));
}

SIMD_INLINE void piece_store(void *to, ivec v, int index, size_t count) {
    piece_write(to, (uint32_t)v[index], count);
}

SIMD_INLINE ivec zip_arrange(ivec v) {
    return v;
}

SIMD_INLINE ivec dot_pairs(ivec sums, ivec a, ivec b) {
    int16x8_t values = (int16x8_t)pairs_arrange(a);
    sums = vmlal_s16(sums, vget_low_s16(values), vget_low_s16((int16x8_t)b));
    return vmlal_s16(sums, vget_high_s16(values), vget_high_s16((int16x8_t)b));
}

/* Arm's alone. What dot_quads() gives, without its instruction. */
SIMD_INLINE ivec dot_quads_in_words(ivec sums, ivec a, ivec b) {
    int8x16_t left = (int8x16_t)a, right = (int8x16_t)b;
    return sums +
           ivec_add_neighbours(vpaddlq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right))),
                               vpaddlq_s16(vmull_s8(vget_high_s8(left), vget_high_s8(right))));
}

#endif
