/* Small integers on 64-bit Arm. Include integer.h instead. */
#ifndef FERRY_CPU_QUANT_SIMD_NEON_H
#define FERRY_CPU_QUANT_SIMD_NEON_H

#define QUAD_OFFSET 0

SIMD_INLINE ivec bytes_max(ivec a, ivec b) {
    return (ivec)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
}

SIMD_INLINE ivec bytes_min(ivec a, ivec b) {
    return (ivec)vminq_s8((int8x16_t)a, (int8x16_t)b);
}

SIMD_INLINE ivec bytes_narrow(const ivec v[4], ivec zero) {
    int16x8_t zeros = (int16x8_t)zero;
    int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[0]), v[1]), zeros);
    int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[2]), v[3]), zeros);
    return (ivec)vqmovn_high_s16(vqmovn_s16(low), high);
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

SIMD_INLINE ivec dot_pairs(ivec sums, ivec a, ivec b) {
    int16x8_t values = (int16x8_t)pairs_arrange(a);
    sums = vmlal_s16(sums, vget_low_s16(values), vget_low_s16((int16x8_t)b));
    return vmlal_high_s16(sums, values, (int16x8_t)b);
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
