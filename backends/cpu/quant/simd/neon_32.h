/* The part of neon.h for Armv7. */
#ifndef FERRY_CPU_QUANT_SIMD_NEON_32_H
#define FERRY_CPU_QUANT_SIMD_NEON_32_H

SIMD_INLINE ivec ivec_add_neighbours(ivec a, ivec b) {
    return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                        vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

SIMD_INLINE void bytes_zip(ivec a, ivec b, ivec zipped[2]) {
    int8x16x2_t both = vzipq_s8((int8x16_t)a, (int8x16_t)b);
    zipped[0] = (ivec)both.val[0], zipped[1] = (ivec)both.val[1];
}

SIMD_INLINE void words_zip(ivec a, ivec b, ivec zipped[2]) {
    int16x8x2_t both = vzipq_s16((int16x8_t)a, (int16x8_t)b);
    zipped[0] = (ivec)both.val[0], zipped[1] = (ivec)both.val[1];
}

/* The first of each pair in the low half, and the second in the high half. */
SIMD_INLINE ivec pairs_arrange(ivec pairs) {
    __asm__("vuzp.16 %e0, %f0" : "+w"(pairs));
    return pairs;
}

/* For bytes that may not be aligned, a compiler would go through a core register, which is slow. */
SIMD_INLINE ivec lane_splat(const int8_t *from) {
    int32x2_t lanes;
    __asm__("vld1.32 {%P0[]}, [%1]" : "=w"(lanes) : "r"(from), "m"(*(const int8_t(*)[4])from));
    return vcombine_s32(lanes, lanes);
}

SIMD_INLINE ivec dot_pairs_splat(ivec sums, ivec a, ivec b) {
    int16x4_t pair = vget_low_s16((int16x8_t)a);
    sums = vmlal_lane_s16(sums, vget_low_s16((int16x8_t)b), pair, 0);
    return vmlal_lane_s16(sums, vget_high_s16((int16x8_t)b), pair, 1);
}

/* An instruction reaches 32 entries. */
SIMD_INLINE ivec bytes_look_up(const int8_t *table, ivec v) {
    int8x16_t indices = (int8x16_t)v;
    int8x8_t low = vdup_n_s8(0), high = low;
    SIMD_UNROLL
    for (int i = 0; i < 8; i++, table += 32, indices = vsubq_s8(indices, vdupq_n_s8(32))) {
        int8x8x4_t part = {
            {vld1_s8(table), vld1_s8(table + 8), vld1_s8(table + 16), vld1_s8(table + 24)}};
        low = vtbx4_s8(low, part, vget_low_s8(indices));
        high = vtbx4_s8(high, part, vget_high_s8(indices));
    }
    return (ivec)vcombine_s8(low, high);
}

#endif
