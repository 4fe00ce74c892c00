/* The loops of streamed_row.h for 64-bit Arm. They give the same bits as those in C. */
#ifndef FERRY_CPU_QUANT_STREAMED_ROW_NEON_H
#define FERRY_CPU_QUANT_STREAMED_ROW_NEON_H

#include "cpu/quant/streamed_neon.h"

#ifdef FERRY_COMMON_SIMD_NEON_64_H

/* Converts as many of `count` 16-bit scales as fill whole cache lines, and returns that number. */
SIMD_INLINE size_t widen_lines_of_scales(const streamed_strip *strip, size_t count, float *to) {
    enum { LINE = CPU_LINE_BYTES / sizeof(uint16_t), VECTORS = CPU_LINE_BYTES / VEC_BYTES };
    if (strip->scale_type == FERRY_FLOAT32)
        return 0;
    const uint16_t *from = strip->block_scales;
    for (size_t left = count / LINE; left > 0; left--, from += LINE, to += LINE) {
        cpu_fetch_line((uintptr_t)from + count * sizeof *from);
        uint16x8_t halves[VECTORS];
        SIMD_UNROLL
        for (size_t i = 0; i < VECTORS; i++)
            halves[i] = (uint16x8_t)bytes_load(from + 8 * i, VEC_BYTES);
        if (strip->scale_type == FERRY_FLOAT16) {
            SIMD_UNROLL
            for (size_t i = 0; i < VECTORS; i++) {
                vec_store(to + 8 * i, vcvt_f32_f16(vget_low_f16((float16x8_t)halves[i])));
                vec_store(to + 8 * i + 4, vcvt_high_f32_f16((float16x8_t)halves[i]));
            }
        } else {
            SIMD_UNROLL
            for (size_t i = 0; i < VECTORS; i++) {
                vec_store(to + 8 * i, (vec)vshll_n_u16(vget_low_u16(halves[i]), 16));
                vec_store(to + 8 * i + 4, (vec)vshll_high_n_u16(halves[i], 16));
            }
        }
    }
    return count - count % LINE;
}

#if STREAMED_QUADS
#define STREAMED_ROW_IN_ORDER

DEFINE_IN_ORDER(ivec, and_in_order, "and %0.16b, %1.16b, %2.16b")
DEFINE_IN_ORDER(vec, multiply_two_in_order, "fmul %0.2s, %1.2s, %2.2s")
DEFINE_SUM_IN_ORDER(vec, add_times_second, "fmla %0.4s, %1.4s, %2.s[1]")
DEFINE_SUM_IN_ORDER(vec, add_times_first, "fmla %0.4s, %1.4s, %2.s[0]")

/* How many of a channel's scales there are for a group of inputs. */
typedef enum group_scales { NO_SCALES, ONE_SCALE, TWO_SCALES } group_scales;

/* Four channels on their way through the groups. Loads are two vectors ahead of the products. */
typedef struct dot_state {
    dot_rows rows;
    const dot_inputs *inputs;
    uintptr_t ahead;
    size_t at;    /* of the weights that are loaded next */
    size_t block; /* the next block, or pair of blocks */
    ivec stored[2][DOT_CHANNELS], bytes[2][2], sums[DOT_CHANNELS], high_halves;
    vec origin, input_scale, scales[DOT_CHANNELS], totals[DOT_CHANNELS];
} dot_state;

#define EACH_CHANNEL SIMD_UNROLL for (int c = 0; c < DOT_CHANNELS; c++)

SIMD_INLINE void load_inputs(bool nibbles, dot_state *d, size_t vector) {
    d->bytes[vector % 2][0] = ivec_load_in_order(&d->inputs[vector].bytes[0]);
    if (nibbles)
        d->bytes[vector % 2][1] = ivec_load_in_order(&d->inputs[vector].bytes[1]);
}

SIMD_INLINE void load_stored(dot_state *d, int c, size_t vector) {
    d->stored[vector % 2][c] = ivec_load_in_order(d->rows.data[c] + d->at);
}

SIMD_INLINE void load_scales(group_scales scales, dot_state *d, int c) {
    const float *from = d->rows.scales[c];
    vec loaded = {0};
    if (scales == ONE_SCALE)
        __asm__ volatile("ldr %s0, [%1, %2, lsl #2]" : "=w"(loaded) : "r"(from), "r"(d->block));
    if (scales == TWO_SCALES)
        __asm__ volatile("ldr %d0, [%1, %2, lsl #3]" : "=w"(loaded) : "r"(from), "r"(d->block));
    d->scales[c] = loaded;
}

/* Adds a group's `vector`, of `count` that may be read. */
SIMD_INLINE void add_vector(bool nibbles, group_scales scales, dot_state *d, size_t vector,
                            size_t count) {
    ivec *stored = d->stored[vector % 2], even[DOT_CHANNELS];
    const ivec *bytes = d->bytes[vector % 2];
    if (nibbles) {
        EACH_CHANNEL {
            __asm__ volatile("shl %0.16b, %1.16b, #4" : "=w"(even[c]) : "w"(stored[c]));
            if (vector == 0)
                load_scales(scales, d, c);
        }
        EACH_CHANNEL d->sums[c] = dot_quads_in_order(d->sums[c], even[c], bytes[0]);
        EACH_CHANNEL stored[c] = and_in_order(stored[c], d->high_halves);
    }
    EACH_CHANNEL {
        d->sums[c] = dot_quads_in_order(d->sums[c], stored[c], bytes[nibbles]);
        if (vector + 2 < count)
            load_stored(d, c, vector + 2);
        if (!nibbles && vector == 0)
            load_scales(scales, d, c);
    }
    if (vector + 2 < count) {
        load_inputs(nibbles, d, vector + 2);
        d->at = add_in_order(d->at, VEC_BYTES);
    }
}

/* Adds the sums of a group's first or second span to the totals, and may begin new ones. */
SIMD_INLINE void end_span(bool nibbles, group_scales scales, dot_state *d, bool is_second,
                          bool begins) {
    vec sums[DOT_CHANNELS];
    if (scales != NO_SCALES && !is_second)
        EACH_CHANNEL d->scales[c] = multiply_two_in_order(d->input_scale, d->scales[c]);
    EACH_CHANNEL {
        sums[c] = subtract_in_order((vec)d->sums[c], d->origin);
        if (begins && nibbles)
            d->sums[c] = ivec_load_in_order(&sum_origin);
    }
    /* With int8 weights the loads are the busier side, and with int4 the vector units. */
    if (begins && !nibbles)
        EACH_CHANNEL d->sums[c] = vec_bits(vec_copy_in_order(d->origin));
    EACH_CHANNEL {
        const vec scale = scales == NO_SCALES ? d->input_scale : d->scales[c];
        if (scales == TWO_SCALES && is_second)
            d->totals[c] = add_times_second(d->totals[c], sums[c], scale);
        else
            d->totals[c] = add_times_first(d->totals[c], sums[c], scale);
    }
}

SIMD_INLINE void take_vector(bool nibbles, group_scales scales, bool is_last, dot_state *d,
                             size_t vector) {
    const size_t vectors = STREAMED_GROUP / weights_in_vector(nibbles);
    const size_t span = vectors_in_span(nibbles, scales != NO_SCALES);
    add_vector(nibbles, scales, d, vector, is_last ? vectors : 2 * vectors);
    cpu_fetch_line(d->ahead + vector * CPU_LINE_BYTES);
    if ((vector + 1) % span == 0)
        end_span(nibbles, scales, d, vector >= span, !is_last || vector + 1 < vectors);
}

/* The vectors are written out, since Clang would not unroll a loop over them. */
SIMD_INLINE void add_group(bool nibbles, group_scales scales, bool is_last, dot_state *d) {
    const size_t vectors = STREAMED_GROUP / weights_in_vector(nibbles);
    d->input_scale = vec_load_in_order(&d->inputs->scales);
    take_vector(nibbles, scales, is_last, d, 0);
    take_vector(nibbles, scales, is_last, d, 1);
    if (!nibbles) {
        take_vector(nibbles, scales, is_last, d, 2);
        take_vector(nibbles, scales, is_last, d, 3);
    }
    if (is_last)
        return;
    d->inputs += vectors;
    SIMD_KEEP_SCALAR(d->inputs);
    d->ahead = add_in_order(d->ahead, vectors * CPU_LINE_BYTES);
}

SIMD_INLINE void dot_groups(bool nibbles, group_scales scales, const streamed_strip *strip,
                            const dot_rows *rows, const dot_inputs *inputs, vec *to) {
    dot_state d = {.rows = *rows,
                   .inputs = inputs,
                   .ahead = (uintptr_t)rows->data[0] +
                            DOT_CHANNELS * stored_row_bytes(strip->form) + STREAMED_AHEAD,
                   .high_halves = bytes_splat(-16),
                   .origin = sum_origin};
    /* load_scales() does not say what memory it reads. */
    __asm__ volatile("" : : : "memory");
    load_inputs(nibbles, &d, 0);
    EACH_CHANNEL load_stored(&d, c, 0);
    d.at = add_in_order(d.at, VEC_BYTES);
    EACH_CHANNEL d.sums[c] = ivec_load_in_order(&sum_origin);
    load_inputs(nibbles, &d, 1);
    EACH_CHANNEL load_stored(&d, c, 1);
    d.at = add_in_order(d.at, VEC_BYTES);
    const size_t last = 2 * VEC_BYTES + ((strip->form.depth - STREAMED_GROUP) >> nibbles);
    while (d.at != last) {
        add_group(nibbles, scales, false, &d);
        if (scales == TWO_SCALES)
            d.block = add_in_order(d.block, 1);
        if (scales == ONE_SCALE)
            d.block = (d.at - 2 * VEC_BYTES) << nibbles >> strip->block_shift;
    }
    add_group(nibbles, scales, true, &d);
    EACH_CHANNEL to[c] = d.totals[c];
}

#undef EACH_CHANNEL

SIMD_INLINE void dot_in_order(bool nibbles, bool blockwise, const streamed_strip *strip,
                              const dot_rows *rows, const dot_inputs *inputs, vec *to) {
    if (!blockwise)
        dot_groups(nibbles, NO_SCALES, strip, rows, inputs, to);
    else if (1 << strip->block_shift == STREAMED_BLOCK)
        dot_groups(nibbles, TWO_SCALES, strip, rows, inputs, to);
    else
        dot_groups(nibbles, ONE_SCALE, strip, rows, inputs, to);
}

#endif

#endif

#endif
