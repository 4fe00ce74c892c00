/* One row of input times a strip of weights, as dot products. It waits for nothing but memory. */
#ifndef FERRY_CPU_QUANT_STREAMED_ROW_H
#define FERRY_CPU_QUANT_STREAMED_ROW_H

#include "cpu/quant/streamed_rounding.h"

enum { DOT_CHANNELS = 4 };

static const int32_t lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* What all channels use, for each vector of stored weights. */
typedef struct dot_inputs {
    ivec bytes[2], start;
    vec scales;
} dot_inputs;

SIMD_INLINE size_t weights_in_vector(bool nibbles) {
    return nibbles ? 2 * VEC_BYTES : VEC_BYTES;
}

/* Vectors whose products are summed as integers. */
SIMD_INLINE size_t vectors_in_span(bool nibbles, bool blockwise) {
    size_t weights = blockwise ? STREAMED_BLOCK : STREAMED_GROUP;
    return cpu_max(1, weights / weights_in_vector(nibbles));
}

/* Gives each lane its own of the scales from `first` on. */
SIMD_INLINE vec spread_scales(const float *first, ivec places) {
#if VEC_LANES > 4
    return vec_permute(vec_load(first), places);
#else
    (void)places;
    return vec_splat(*first);
#endif
}

SIMD_INLINE void list_inputs(bool nibbles, bool blockwise, streamed_form form, const int8_t *row,
                             dot_inputs *inputs) {
    const size_t width = weights_in_vector(nibbles), span = vectors_in_span(nibbles, blockwise);
    const float *scales = (const float *)(row + padded_depth(form));
    const ivec in_second = ivec_load(lane_numbers) * (int32_t)(width / VEC_LANES) >= STREAMED_GROUP;
    for (size_t k = 0; k < form.depth; k += span * width, inputs += span) {
        const float *scale = scales + k / STREAMED_GROUP;
        inputs->scales = vec_from_bits((vec_bits(vec_splat(scale[0])) & ~in_second) |
                                       (vec_bits(vec_splat(scale[1])) & in_second));
        ivec start = {0};
        for (size_t i = 0; i < span; i++) {
            size_t at = k + i * width;
            at -= nibbles ? at % STREAMED_CHUNK / 2 : 0;
            for (size_t odd = 0; odd <= nibbles; odd++) {
                inputs[i].bytes[odd] = bytes_load(row + at + odd * half_step(true), VEC_BYTES);
                start = subtract_offset(start, inputs[i].bytes[odd], nibbles);
            }
        }
        inputs->start = start;
    }
}

/* Rows of weights, and of their blocks' scales. */
typedef struct dot_rows {
    const uint8_t *data[DOT_CHANNELS];
    const float *scales[DOT_CHANNELS];
} dot_rows;

#include "cpu/quant/streamed_row_neon.h"

/* The span that starts `at` bytes into the rows, of whose vectors `bytes` each are there. */
SIMD_INLINE void add_span(bool nibbles, bool blockwise, const dot_rows *rows, size_t at,
                          size_t bytes, const dot_inputs *inputs, size_t block, ivec places,
                          vec totals[DOT_CHANNELS]) {
    SIMD_UNROLL
    for (int c = 0; c < DOT_CHANNELS; c++) {
        ivec sums = inputs->start;
        SIMD_UNROLL
        for (size_t i = 0; i < vectors_in_span(nibbles, blockwise); i++) {
            ivec stored = bytes_load(rows->data[c] + at + i * VEC_BYTES, bytes), words = {0};
            SIMD_KEEP_IN_REGISTER(stored);
            SIMD_UNROLL
            for (size_t odd = 0; odd <= nibbles; odd++) {
                ivec weights = weights_of(stored, nibbles, odd);
                if (sums_in_words(nibbles))
                    words = add_to_words(words, weights, inputs[i].bytes[odd]);
                else
                    sums = add_products(sums, weights, inputs[i].bytes[odd], nibbles);
            }
            sums = sums_in_words(nibbles) ? add_words(sums, words) : sums;
        }
        vec scales = inputs->scales;
        if (blockwise)
            scales *= spread_scales(rows->scales[c] + block, places);
        totals[c] = vec_fma(vec_from_int(sums), scales, totals[c]);
    }
}

/* Each lane gets the sum of one vector's. */
SIMD_INLINE vec sum_each(vec totals[VEC_LANES]) {
#if VEC_LANES == 16
    SIMD_UNROLL
    for (size_t count = 8; count > 0; count /= 2) {
        SIMD_UNROLL
        for (size_t i = 0; i < count; i++)
            totals[i] = vec_add_pairs(totals[2 * i], totals[2 * i + 1]);
    }
#else
    vec_transpose(totals);
    SIMD_UNROLL
    for (size_t i = 1; i < VEC_LANES; i++)
        totals[0] += totals[i];
#endif
    return totals[0];
}

SIMD_INLINE void dot_channels(bool nibbles, bool blockwise, const streamed_strip *strip,
                              const dot_rows *given, const dot_inputs *inputs, vec *to) {
    const size_t row_bytes = stored_row_bytes(strip->form),
                 span = vectors_in_span(nibbles, blockwise);
    const int shift = blockwise ? strip->block_shift : 0;
    const ivec lanes = ivec_load(lane_numbers), places = lanes * (nibbles ? 8 : 4) >> shift;
    const dot_rows rows = *given;
    uintptr_t ahead = (uintptr_t)rows.data[0] + DOT_CHANNELS * row_bytes + STREAMED_AHEAD;
    vec totals[DOT_CHANNELS] = {0};
    size_t at = 0;
    for (; at + span * VEC_BYTES <= row_bytes; at += span * VEC_BYTES, inputs += span) {
        SIMD_UNROLL
        for (size_t i = 0; i < DOT_CHANNELS * span * VEC_BYTES; i += CPU_LINE_BYTES)
            cpu_fetch_near(ahead + DOT_CHANNELS * at + i);
        add_span(nibbles, blockwise, &rows, at, VEC_BYTES, inputs, at << nibbles >> shift, places,
                 totals);
    }
    /* Half a vector is left, whose idle lanes must not take a scale from the next row. */
    if (weights_in_vector(nibbles) > STREAMED_GROUP && at < row_bytes) {
        cpu_fetch_near(ahead + DOT_CHANNELS * at);
        cpu_fetch_near(ahead + DOT_CHANNELS * at + CPU_LINE_BYTES);
        add_span(nibbles, blockwise, &rows, at, VEC_BYTES / 2, inputs, at << nibbles >> shift,
                 places & (lanes < VEC_LANES / 2), totals);
    }
    SIMD_UNROLL
    for (size_t c = 0; c < DOT_CHANNELS; c++)
        to[c] = totals[c];
}

/* Channels past the last repeat it. */
SIMD_INLINE void dot_strip(bool nibbles, bool blockwise, const streamed_strip *strip,
                           const dot_inputs *inputs, const float *scales, float *sums) {
    const size_t row_bytes = stored_row_bytes(strip->form), last = strip->channels - 1;
    const size_t blocks = blockwise ? strip->form.depth >> strip->block_shift : 0;
    const uint8_t *data = strip->data;
    vec totals[STREAMED_STRIP];
    for (size_t first = 0; first < cpu_round_up(last + 1, VEC_LANES); first += DOT_CHANNELS) {
        dot_rows rows;
        if (__builtin_expect(first + DOT_CHANNELS <= last + 1, 1)) {
            SIMD_UNROLL
            for (size_t c = 0; c < DOT_CHANNELS; c++, data += row_bytes, scales += blocks)
                rows.data[c] = data, rows.scales[c] = scales;
        } else {
            SIMD_UNROLL
            for (size_t c = 0; c < DOT_CHANNELS; c++) {
                const ptrdiff_t skipped = (ptrdiff_t)cpu_min(first + c, last) -
                                          (ptrdiff_t)((last + 1) / DOT_CHANNELS * DOT_CHANNELS);
                rows.data[c] = data + skipped * (ptrdiff_t)row_bytes;
                rows.scales[c] = scales + skipped * (ptrdiff_t)blocks;
            }
        }
#ifdef STREAMED_ROW_IN_ORDER
        dot_in_order(nibbles, blockwise, strip, &rows, inputs, totals + first);
#else
        dot_channels(nibbles, blockwise, strip, &rows, inputs, totals + first);
#endif
        if ((first + DOT_CHANNELS) % VEC_LANES == 0)
            vec_store(sums + first + DOT_CHANNELS - VEC_LANES,
                      sum_each(totals + first + DOT_CHANNELS - VEC_LANES));
    }
}

SIMD_INLINE size_t listed_row_bytes(streamed_form form) {
    return cpu_round_up(padded_depth(form) / weights_in_vector(form.nibbles) * sizeof(dot_inputs),
                        CPU_LINE_BYTES);
}

SIMD_INLINE size_t row_scratch_bytes(streamed_form form) {
    return (STREAMED_STRIP * form.depth / STREAMED_BLOCK + 32) * sizeof(float);
}

static void list_row(streamed_form form, const void *row, void *listed) {
    BY_FORM(list_inputs, form, form, row, listed);
}

static void multiply_row(const streamed_strip *given, const void *listed, float *sums,
                         void *scratch) {
    const streamed_strip strip = *given;
    float *scales = scratch;
    if (strip.form.blockwise) {
        const size_t count = strip.channels * (strip.form.depth >> strip.block_shift);
        const size_t bytes = streamed_scale_bytes(&strip);
        size_t i = 0;
#ifdef FERRY_COMMON_SIMD_NEON_64_H
        i = widen_lines_of_scales(&strip, count, scales);
#endif
        for (; i < count; i += VEC_LANES) {
            cpu_fetch_near((uintptr_t)strip.block_scales + (count + i) * bytes);
            vec_store(scales + i, load_block_scales(&strip, i, count - i));
        }
    }
    BY_FORM(dot_strip, strip.form, &strip, listed, scales, sums);
}

#endif
