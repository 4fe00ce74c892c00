/* The part of neon.h for 64-bit Arm. */
#ifndef FERRY_CPU_QUANT_SIMD_NEON_64_H
#define FERRY_CPU_QUANT_SIMD_NEON_64_H

SIMD_INLINE ivec ivec_add_neighbours(ivec a, ivec b) {
    return vpaddq_s32(a, b);
}

SIMD_INLINE void bytes_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)vzip1q_s8((int8x16_t)a, (int8x16_t)b);
    zipped[1] = (ivec)vzip2q_s8((int8x16_t)a, (int8x16_t)b);
}

SIMD_INLINE void words_zip(ivec a, ivec b, ivec zipped[2]) {
    zipped[0] = (ivec)vzip1q_s16((int16x8_t)a, (int16x8_t)b);
    zipped[1] = (ivec)vzip2q_s16((int16x8_t)a, (int16x8_t)b);
}

/* The first of each pair in the low half, and the second in the high half. */
SIMD_INLINE ivec pairs_arrange(ivec pairs) {
    uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (ivec)vqtbl1q_u8((uint8x16_t)pairs, order);
}

SIMD_INLINE ivec dot_pairs_splat(ivec sums, ivec a, ivec b) {
    sums = vmlal_laneq_s16(sums, vget_low_s16((int16x8_t)b), (int16x8_t)a, 0);
    return vmlal_high_laneq_s16(sums, (int16x8_t)b, (int16x8_t)a, 1);
}

#ifdef __ARM_FEATURE_DOTPROD
SIMD_INLINE ivec dot_quads(ivec sums, ivec a, ivec b) {
    return vdotq_s32(sums, (int8x16_t)a, (int8x16_t)b);
}
#endif

SIMD_INLINE ivec bytes_look_up(const int8_t *table, ivec v) {
    uint8x16_t indices = (uint8x16_t)v;
    int8x16_t found = vqtbl4q_s8(vld1q_s8_x4(table), indices);
    SIMD_UNROLL
    for (int i = 1; i < 4; i++)
        found = vqtbx4q_s8(found, vld1q_s8_x4(table + 64 * i), indices - (uint8_t)(64 * i));
    return (ivec)found;
}

#endif
