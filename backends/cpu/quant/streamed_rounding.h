/* Rounds a row of floats to bytes. Each group gets a symmetric grid of its own, unless one grid
 * that spans the whole row and zero is finer in the mean square, as it is after a RELU. */
#ifndef FERRY_CPU_QUANT_STREAMED_ROUNDING_H
#define FERRY_CPU_QUANT_STREAMED_ROUNDING_H

#include "cpu/quant/streamed_arithmetic.h"

#include <float.h>
#include <math.h>

/* A rounded row is its bytes and then the scale of each group, both filled up with zeros. */
SIMD_INLINE size_t padded_depth(streamed_form form) {
    return cpu_round_up(form.depth, STREAMED_CHUNK);
}

SIMD_INLINE size_t padded_groups(streamed_form form) {
    return cpu_round_up(form.depth / STREAMED_GROUP + 1, 16);
}

SIMD_INLINE size_t rounded_row_bytes(streamed_form form) {
    return padded_depth(form) + padded_groups(form) * sizeof(float);
}

/* The bits of floats are in the same order as their magnitudes, with NaN beyond infinity. */
SIMD_INLINE float largest_bits(ivec bits) {
    return vec_largest(vec_from_bits(ivec_min(bits, vec_bits(vec_splat(INFINITY)))));
}

/* Gives each group's largest magnitude, and how far the row reaches above and below zero. */
SIMD_INLINE void measure_row(const float *from, size_t groups, float *largest, float reach[2]) {
    ivec above = {0}, below = {0};
    for (size_t group = 0; group < groups; group++, from += STREAMED_GROUP) {
        ivec up = {0}, down = {0};
        SIMD_UNROLL
        for (size_t i = 0; i < STREAMED_GROUP; i += VEC_LANES) {
            ivec bits = vec_bits(vec_load(from + i));
            up = ivec_max(up, bits), down = ivec_max(down, bits ^ INT32_MIN);
        }
        above = ivec_max(above, up), below = ivec_max(below, down);
        largest[group] = vec_largest(vec_from_bits(ivec_max(up, down)));
    }
    reach[0] = largest_bits(above), reach[1] = largest_bits(below);
}

SIMD_INLINE void store_rounded(int8_t *row, size_t at, ivec bytes, bool nibbles) {
    typedef int8_t half_vec __attribute__((vector_size(sizeof(ivec) / 2)));
    if (!nibbles) {
        bytes_store(row + at, bytes, VEC_BYTES);
        return;
    }
    half_vec even = __builtin_convertvector((word_vec)bytes, half_vec);
    half_vec odd = __builtin_convertvector((word_vec)bytes >> 8, half_vec);
    int8_t *to = row + at - at % STREAMED_CHUNK / 2;
    memcpy(to, &even, sizeof even);
    memcpy(to + STREAMED_CHUNK / 2, &odd, sizeof odd);
}

SIMD_INLINE void round_group(const float *from, size_t first, float scale, int32_t zero,
                             bool nibbles, int8_t *row) {
    const float inverse = 1 / scale;
    SIMD_UNROLL
    for (size_t i = 0; i < STREAMED_GROUP; i += VEC_BYTES) {
        ivec steps[4];
        SIMD_UNROLL
        for (size_t j = 0; j < 4; j++)
            steps[j] = vec_round_to_int(vec_load(from + first + i + j * VEC_LANES) * inverse);
        store_rounded(row, first + i, bytes_narrow(steps, words_splat(zero)), nibbles);
    }
}

SIMD_INLINE void fill_group(size_t first, int32_t byte, bool nibbles, int8_t *row) {
    for (size_t i = 0; i < STREAMED_GROUP; i += VEC_BYTES)
        store_rounded(row, first + i, bytes_splat(byte), nibbles);
}

static float round_row(streamed_form form, const float *from, void *rounded) {
    const size_t groups = form.depth / STREAMED_GROUP;
    int8_t *row = rounded;
    float *scales = (float *)(row + padded_depth(form));
    const float unit = weight_unit(form.nibbles);
    if (form.depth < padded_depth(form))
        fill_group(form.depth, 0, form.nibbles, row);
    for (size_t group = groups; group < padded_groups(form); group++)
        scales[group] = 0;
    float reach[2] = {0, 0}, squares = 0;
    if (from)
        measure_row(from, groups, scales, reach);
    const double step = ((double)reach[0] + reach[1]) / 255;
    const float whole = (float)step;
    if (!(whole >= FLT_MIN && whole < INFINITY)) {
        for (size_t group = 0; group < groups; group++) {
            fill_group(group * STREAMED_GROUP, !from, form.nibbles, row);
            scales[group] = !from ? unit : whole < INFINITY ? 0 : NAN;
        }
        return 0;
    }
    const float inverse = 1 / whole;
    for (size_t group = 0; group < groups; group++) {
        scales[group] /= 127;
        squares += scales[group] * inverse * (scales[group] * inverse);
    }
    const bool is_whole = squares > (float)groups;
    const int32_t zero = is_whole ? (int32_t)round(reach[1] / step - 128) : 0;
    for (size_t group = 0; group < groups; group++) {
        const float scale = is_whole ? whole : scales[group];
        if (scale >= FLT_MIN)
            round_group(from, group * STREAMED_GROUP, scale, zero, form.nibbles, row);
        else
            fill_group(group * STREAMED_GROUP, 0, form.nibbles, row);
        scales[group] = scale * unit;
    }
    return (float)-zero * whole;
}

#endif
