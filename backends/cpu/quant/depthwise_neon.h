/* The loops of depthwise_kernels.h for 64-bit Arm. */
#ifndef FERRY_CPU_QUANT_DEPTHWISE_NEON_H
#define FERRY_CPU_QUANT_DEPTHWISE_NEON_H

#include "common/simd/in_order.h"

#if DEPTH == 4 && defined(FERRY_COMMON_SIMD_NEON_64_H)
#define DEPTHWISE_IN_ORDER

DEFINE_IN_ORDER(ivec, words_max_in_order, "smax %0.8h, %1.8h, %2.8h")
DEFINE_IN_ORDER(ivec, words_min_in_order, "smin %0.8h, %1.8h, %2.8h")
DEFINE_IN_ORDER(ivec, low_bytes_in_order, "uzp1 %0.16b, %1.16b, %2.16b")
DEFINE_IN_ORDER(ivec, bytes_add_in_order, "add %0.16b, %1.16b, %2.16b")

/* A 3x3 filter with the dot product. Rounding is a long chain of instructions that each wait for
 * the last, so it runs between the next vector's products. */
typedef struct usual_filter {
    ivec weights[3][4];
    vec scales[4];
    /* Words are clamped before the zero point is added, so that they need not saturate again. */
    ivec low, high;
    const ivec *zero; /* no register is left for it */
    const int32_t *starts;
    size_t places[3][4]; /* of each tap's vectors among the lanes, in bytes */
} usual_filter;

/* What follows each of the twelve products. The bytes end up in `steps[0]`. */
SIMD_INLINE void narrow_further(bool is_small, const usual_filter *f, int product, ivec steps[4]) {
    SIMD_UNROLL
    for (int v = 0; v < 4; v += 2) {
        if (product == 1 && !is_small)
            __asm__ volatile("sqxtn %0.4h, %0.4s" : "+w"(steps[v]));
        if (product == 3 && is_small)
            __asm__ volatile("uzp1 %0.8h, %0.8h, %1.8h" : "+w"(steps[v]) : "w"(steps[v + 1]));
        if (product == 3 && !is_small)
            __asm__ volatile("sqxtn2 %0.8h, %1.4s" : "+w"(steps[v]) : "w"(steps[v + 1]));
        if (product == 5)
            steps[v] = words_max_in_order(steps[v], f->low);
        if (product == 6)
            steps[v] = words_min_in_order(steps[v], f->high);
    }
    if (product == 7)
        steps[0] = low_bytes_in_order(steps[0], steps[2]);
    if (product == 8)
        steps[1] = ivec_load_in_order(f->zero);
    if (product == 10)
        steps[0] = bytes_add_in_order(steps[0], steps[1]);
}

/* If it `rounds`, the sums go `to` memory as bytes. If it `multiplies`, those of `lanes` follow. */
SIMD_INLINE void take_turn(bool is_small, bool rounds, bool multiplies, const usual_filter *f,
                           const char *lanes, ivec sums[4], int8_t *to) {
    ivec steps[4], values[4];
    SIMD_UNROLL
    for (int v = 0; v < 4; v++) {
        if (rounds && is_small)
            steps[v] = (ivec)subtract_in_order((vec)sums[v], sum_origin);
        if (rounds && !is_small)
            __asm__ volatile("scvtf %0.4s, %1.4s" : "=w"(steps[v]) : "w"(sums[v]));
        if (multiplies)
            sums[v] = ivec_load_in_order(f->starts + v * VEC_LANES);
    }
    SIMD_UNROLL
    for (int v = 0; v < 4; v++) {
        if (rounds)
            __asm__ volatile("fmul %0.4s, %0.4s, %1.4s" : "+w"(steps[v]) : "w"(f->scales[v]));
        if (multiplies)
            values[v] = ivec_load_in_order(lanes + f->places[0][v]);
    }
    SIMD_UNROLL
    for (int v = 0; v < 4; v++) {
        if (rounds && is_small)
            __asm__ volatile("fadd %0.4s, %0.4s, %1.4s" : "+w"(steps[v]) : "w"(sum_origin));
        if (rounds && !is_small)
            __asm__ volatile("fcvtns %0.4s, %0.4s" : "+w"(steps[v]));
    }
    SIMD_UNROLL
    for (int product = 0; product < 12; product++) {
        const int tap = product / 4, v = product % 4;
        if (multiplies)
            sums[v] = dot_quads_in_order(sums[v], values[v], f->weights[tap][v]);
        if (multiplies && tap < 2)
            values[v] = ivec_load_in_order(lanes + f->places[tap + 1][v]);
        if (rounds)
            narrow_further(is_small, f, product, steps);
    }
    if (rounds)
        bytes_store(to, steps[0], VEC_BYTES);
}

SIMD_INLINE void take_turns(bool is_small, const quant_depthwise *d, const column *c,
                            const usual_filter *f, size_t count) {
    const size_t advance = d->period * d->pixel_step;
    const int32_t *line_lanes = d->lanes + c->offsets[0];
    int8_t *line_output = (int8_t *)d->sink.data + c->first, *to = line_output;
    ivec sums[4];
    take_turn(is_small, false, true, f, (const char *)line_lanes, sums, NULL);
    for (size_t line = 0, done = 1; line < d->lines; line++, done = 0) {
        uintptr_t lanes = (uintptr_t)(line_lanes + line * d->line_stride) + done * advance * 4;
        size_t at = line * d->sink.stride + done * d->period;
        for (size_t left = count - done; left > 0; left--, lanes += advance * 4, at += d->period) {
            SIMD_KEEP_SCALAR(lanes);
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            take_turn(is_small, true, true, f, (const char *)lanes, sums, to);
            to = line_output + at;
        }
    }
    take_turn(is_small, true, false, f, NULL, sums, to);
}

/* Whether every sum must stay under 2^22, and once it is scaled under 2^15. Then sum_origin
 * converts it both ways, and narrowing need not saturate. */
SIMD_INLINE bool has_small_sums(const usual_filter *f) {
    const float products = 12 * 128 * 128;
    vec largest = vec_zero();
    SIMD_UNROLL
    for (int v = 0; v < 4; v++) {
        const vec sum = vec_abs(vec_from_int(ivec_load(f->starts + v * VEC_LANES))) + products;
        largest = vec_max(largest, sum * vec_max(f->scales[v], vec_splat(0x1p-7F)));
    }
    return vec_largest(largest) < 32000;
}

/* Moves the column on to the part of a vector that may be left in each line. */
SIMD_INLINE void multiply_whole_vectors(const quant_depthwise *d, column *c) {
    enum { WORTH_A_CHECK = 24 };
    if (c->first + VEC_BYTES > d->length)
        return;
    const quant_rounding *rounding = &d->sink.rounding;
    const int32_t zero = (int16_t)rounding->zero;
    const ivec zeros = bytes_splat(zero ^ rounding->flip);
    usual_filter f = {.low = (ivec)vdupq_n_s16((int16_t)((int8_t)rounding->low - zero)),
                      .high = (ivec)vdupq_n_s16((int16_t)((int8_t)rounding->high - zero)),
                      .zero = hidden_address(&zeros),
                      .starts = d->starts + c->channel};
    SIMD_UNROLL
    for (int i = 0; i < 12; i++) {
        const int tap = i / 4, v = i % 4;
        const size_t channel = c->channel + v * VEC_LANES;
        f.weights[tap][v] = ivec_load(d->weights + tap * d->weight_stride + channel);
        f.scales[v] = vec_load(d->sink.scales + channel);
        f.places[tap][v] = ((tap ? d->tap_offsets[tap] : 0) + (v ? c->offsets[v] : 0)) * 4;
    }
    const size_t count = (d->length - VEC_BYTES - c->first) / d->period + 1;
    if (count * d->lines >= WORTH_A_CHECK && has_small_sums(&f)) {
        ivec starts[4];
        SIMD_UNROLL
        for (int v = 0; v < 4; v++)
            starts[v] = ivec_load(f.starts + v * VEC_LANES) + vec_bits(sum_origin);
        f.starts = hidden_address(starts);
        take_turns(true, d, c, &f, count);
    } else {
        take_turns(false, d, c, &f, count);
    }
    c->first += count * d->period;
    c->offsets[0] += count * d->period * d->pixel_step;
}

#elif defined(FERRY_COMMON_SIMD_NEON_64_H)
#define DEPTHWISE_SPLITS_PAIRS

SIMD_INLINE void add_split_tap(const column *c, const int32_t *lanes, const int32_t *weights,
                               bool is_first, ivec halves[4][2]) {
    SIMD_KEEP_SCALAR(lanes);
    SIMD_KEEP_SCALAR(weights);
    SIMD_UNROLL
    for (int v = 0; v < 4; v++) {
        const int16x8_t a = (int16x8_t)ivec_load(lanes + (v ? c->offsets[v] : 0));
        const int16x8_t b = (int16x8_t)ivec_load(weights + v * VEC_LANES);
        halves[v][0] = is_first ? vmull_s16(vget_low_s16(a), vget_low_s16(b))
                                : vmlal_s16(halves[v][0], vget_low_s16(a), vget_low_s16(b));
        halves[v][1] = is_first ? vmull_s16(vget_high_s16(a), vget_high_s16(b))
                                : vmlal_s16(halves[v][1], vget_high_s16(a), vget_high_s16(b));
    }
}

/* dot_pairs() would shuffle both factors of each product. Here the two products of a pair have
 * lanes of their own until the end. Only a 3x3 filter has `usual_taps`. */
SIMD_INLINE void add_split_taps(const quant_depthwise *d, const column *c, const size_t *usual_taps,
                                const int32_t *lanes, ivec sums[4]) {
    const int32_t *weights = d->weights + c->channel;
    ivec halves[4][2];
    add_split_tap(c, lanes + (usual_taps ? 0 : d->tap_offsets[0]), weights, true, halves);
    if (usual_taps) {
        SIMD_UNROLL
        for (int t = 1; t < USUAL_TAPS; t++)
            add_split_tap(c, lanes + usual_taps[t], weights + t * d->weight_stride, false, halves);
    } else {
        for (size_t t = 1; t < d->taps; t++)
            add_split_tap(c, lanes + d->tap_offsets[t], weights + t * d->weight_stride, false,
                          halves);
    }
    SIMD_UNROLL
    for (int v = 0; v < 4; v++)
        sums[v] = ivec_add(sums[v], ivec_add_neighbours(halves[v][0], halves[v][1]));
}

#endif

#endif
