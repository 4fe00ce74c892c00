/* Panels of input, with a row in each lane, times a strip of weights.
 *
 * A panel holds a vector for every four bytes of its rows, in each plane. Then come a vector of
 * scales for each group, and one of starting sums for each block. */
#ifndef FERRY_CPU_QUANT_STREAMED_PANELS_H
#define FERRY_CPU_QUANT_STREAMED_PANELS_H

#include "cpu/quant/streamed_neon.h"
#include "cpu/quant/streamed_rounding.h"

/* Only the shortest code for a group is written out whole. */
#define UNROLLS_GROUP (STREAMED_QUADS && VEC_LANES == 16)
#if UNROLLS_GROUP
#define UNROLL_GROUP SIMD_UNROLL
#else
#define UNROLL_GROUP _Pragma("GCC unroll 1")
#endif
#if STREAMED_QUADS
#define UNROLL_HALF SIMD_UNROLL
#else
#define UNROLL_HALF _Pragma("GCC unroll 1")
#endif

enum { STAGED_CHANNELS = 12, TILE_SUMS = 12, GROUP_BLOCKS = STREAMED_GROUP / STREAMED_BLOCK };

SIMD_INLINE size_t panel_value_vectors(streamed_form form) {
    return padded_depth(form) / 4 * plane_count(form.nibbles);
}

SIMD_INLINE size_t panel_vectors(streamed_form form) {
    return cpu_round_up(
        panel_value_vectors(form) + padded_groups(form) + form.depth / STREAMED_BLOCK, 4);
}

/* Where a block starts among the bytes of a row. */
SIMD_INLINE size_t place_in_row(size_t block, bool nibbles) {
    return block * STREAMED_BLOCK / STREAMED_CHUNK * STREAMED_CHUNK +
           place_in_chunk(block, nibbles);
}

SIMD_INLINE void transpose_rows(const int8_t *from, size_t row_bytes, size_t count,
                                vec columns[VEC_LANES]) {
    SIMD_UNROLL
    for (size_t i = 0; i < VEC_LANES; i++)
        columns[i] = (vec)bytes_load(from + cpu_min(i, count - 1) * row_bytes, VEC_BYTES);
    vec_transpose(columns);
}

#ifdef STREAMED_MATRICES
/* Arm's matrix instruction wants eight bytes of each of two rows in a vector. */
SIMD_INLINE void pair_rows(ivec *first, ivec *second) {
    ivec low = (ivec)vzip1q_s64((int64x2_t)*first, (int64x2_t)*second);
    *second = (ivec)vzip2q_s64((int64x2_t)*first, (int64x2_t)*second);
    *first = low;
}
#endif

SIMD_INLINE void store_columns(const vec columns[VEC_LANES], bool nibbles, ivec *to) {
    SIMD_UNROLL
    for (size_t i = 0; i < VEC_LANES; i++) {
        ivec bytes = vec_bits(columns[i]);
#ifdef STREAMED_MATRICES
        bytes = i % 2 ? vzip2q_s32(vec_bits(columns[i - 1]), bytes)
                      : vzip1q_s32(bytes, vec_bits(columns[i + 1]));
#endif
        if (plane_count(nibbles) == 1) {
            to[i] = bytes;
        } else {
            to[2 * i] = pairs_arrange(plane_of(bytes, 0));
            to[2 * i + 1] = pairs_arrange(plane_of(bytes, 1));
        }
    }
}

/* Lanes past the last row repeat it. */
static void make_panel(streamed_form form, const void *rows, size_t count, void *panel) {
    const size_t depth = padded_depth(form), row_bytes = rounded_row_bytes(form);
    ivec *values = panel, *scales = values + panel_value_vectors(form);
    ivec *starts = scales + padded_groups(form);
    for (size_t at = 0; at < row_bytes; at += VEC_BYTES) {
        vec columns[VEC_LANES];
        transpose_rows((const int8_t *)rows + at, row_bytes, count, columns);
        if (at < depth)
            store_columns(columns, form.nibbles, values + at / 4 * plane_count(form.nibbles));
        else
            memcpy(scales + (at - depth) / 4, columns, sizeof columns);
    }
    for (size_t block = 0; weight_offset(form.nibbles) && block < form.depth / STREAMED_BLOCK;
         block++) {
        const ivec *first = values + place_in_row(block, form.nibbles) / 4;
        starts[block] = (ivec){0};
        SIMD_UNROLL
        for (size_t i = 0; i < 8; i++)
            starts[block] = subtract_offset(
                starts[block], first[i / 4 * half_step(form.nibbles) / 4 + i % 4], form.nibbles);
        if (!form.blockwise && block % GROUP_BLOCKS)
            starts[block - 1] += starts[block];
    }
}

/* For each chunk, the staged weights hold each plane of each channel. The scales hold a vector of
 * each channel's in turn. */
SIMD_INLINE size_t staged_bytes(streamed_form form) {
    return STAGED_CHANNELS * padded_depth(form) * plane_count(form.nibbles);
}

SIMD_INLINE size_t panel_scratch_bytes(streamed_form form) {
    return staged_bytes(form) +
           STAGED_CHANNELS * cpu_round_up(form.depth / STREAMED_BLOCK, 16) * sizeof(float);
}

SIMD_INLINE size_t staged_row_bytes(bool nibbles) {
    return STREAMED_CHUNK * plane_count(nibbles);
}

SIMD_INLINE void stage_pair(bool nibbles, const uint8_t *const rows[2], size_t at, size_t bytes,
                            int8_t *to) {
    const ivec stored[2] = {bytes_load(rows[0] + at, bytes), bytes_load(rows[1] + at, bytes)};
    SIMD_UNROLL
    for (size_t odd = 0; odd <= nibbles; odd++, to += half_step(true)) {
        ivec weights[2] = {weights_of(stored[0], nibbles, odd),
                           weights_of(stored[1], nibbles, odd)};
#ifdef STREAMED_MATRICES
        pair_rows(&weights[0], &weights[1]);
#endif
        SIMD_UNROLL
        for (size_t i = 0; i < 2 * plane_count(nibbles); i++)
            bytes_store(to + i * STREAMED_CHUNK,
                        plane_count(nibbles) == 1 ? weights[i] : plane_of(weights[i / 2], i % 2),
                        VEC_BYTES);
    }
}

/* Channels past the last repeat it. */
SIMD_INLINE void stage_weights(bool nibbles, const streamed_strip *strip, size_t first,
                               int8_t *staged) {
    const size_t row_bytes = stored_row_bytes(strip->form), chunk = STREAMED_CHUNK >> nibbles;
    for (size_t c = 0; c < STAGED_CHANNELS; c += 2) {
        const uint8_t *const rows[2] = {
            strip->data + cpu_min(first + c, strip->channels - 1) * row_bytes,
            strip->data + cpu_min(first + c + 1, strip->channels - 1) * row_bytes};
        for (size_t at = 0; at < row_bytes; at += VEC_BYTES)
            stage_pair(nibbles, rows, at, VEC_LANES == 16 && nibbles ? row_bytes - at : VEC_BYTES,
                       staged + (at / chunk * STAGED_CHANNELS + c) * staged_row_bytes(nibbles) +
                           at % chunk);
    }
}

static void stage_scales(const streamed_strip *strip, size_t first, float *staged) {
    const size_t blocks = strip->form.depth >> strip->block_shift;
    const size_t all = strip->channels * blocks;
    for (size_t c = 0; c < STAGED_CHANNELS; c++) {
        const size_t start = cpu_min(first + c, strip->channels - 1) * blocks;
        for (size_t i = 0; i < blocks; i += VEC_LANES) {
            cpu_fetch_line((uintptr_t)strip->block_scales +
                           (start + STAGED_CHANNELS * blocks + i) * streamed_scale_bytes(strip));
            vec_store(staged + i * STAGED_CHANNELS + c * VEC_LANES,
                      load_block_scales(strip, start + i, all - start - i));
        }
    }
}

/* Some panels times some staged channels: TILE_SUMS vectors of sums. */
typedef struct tile {
    const ivec *panel;
    const int8_t *weights;
    const float *scales;
    vec *totals;
    size_t panel_vectors, value_vectors, padded_groups, groups;
    int block_shift;
    /* The next weights, of which each group fetches `lines`. */
    uintptr_t ahead;
    size_t lines;
} tile;

/* Where a group's inputs, in each panel, and its weights begin. */
typedef struct group_start {
    const ivec *values[2], *starts[2];
    const int8_t *weights;
} group_start;

/* Sixteen bytes deep, from `at` bytes into a group. A channel's sums lie side by side. */
SIMD_INLINE void multiply_half(bool nibbles, size_t panels, const group_start *from, size_t at,
                               ivec sums[TILE_SUMS]) {
    const size_t planes = plane_count(nibbles);
    UNROLL_HALF
    for (size_t step = 0; step < 4 * planes; step++) {
        ivec inputs[2];
        SIMD_UNROLL
        for (size_t p = 0; p < panels; p++) {
            inputs[p] = from->values[p][at / 4 * planes + step];
            SIMD_KEEP_IN_REGISTER(inputs[p]);
        }
        SIMD_UNROLL
        for (size_t i = 0; i < TILE_SUMS; i++) {
            const int8_t *row = from->weights + at + i / panels * staged_row_bytes(nibbles);
            const ivec input = inputs[i % panels];
            ivec lane = lane_splat(row + step % planes * STREAMED_CHUNK + step / planes * 4);
            sums[i] = sums_in_words(nibbles) ? add_to_words(sums[i], lane, input)
                      : STREAMED_QUADS       ? add_products(sums[i], lane, input, nibbles)
                                             : dot_pairs_splat(sums[i], lane, input);
            SIMD_KEEP_IN_REGISTER(sums[i]);
        }
    }
}

/* The sums of `count` of a group's blocks, from `first` on. */
SIMD_INLINE void multiply_span(bool nibbles, size_t panels, const group_start *from, size_t first,
                               size_t count, ivec sums[TILE_SUMS]) {
#ifdef STREAMED_IN_ASSEMBLY
    const size_t at = place_in_chunk(first, nibbles);
    multiply_blocks(nibbles, count, from->values[0] + at / 4, from->values[panels - 1] + at / 4,
                    from->weights + at, sums);
#else
    SIMD_UNROLL
    for (size_t i = 0; i < TILE_SUMS; i++)
        sums[i] = weight_offset(nibbles) ? from->starts[i % panels][first] : (ivec){0};
    UNROLL_GROUP
    for (size_t j = 0; j < count; j++) {
        ivec words[TILE_SUMS] = {0};
        UNROLL_GROUP
        for (size_t half = 0; half < 2; half++)
            multiply_half(nibbles, panels, from,
                          place_in_chunk(first + j, nibbles) + half * half_step(nibbles),
                          sums_in_words(nibbles) ? words : sums);
        SIMD_UNROLL
        for (size_t i = 0; i < TILE_SUMS; i++)
            sums[i] = sums_in_words(nibbles) ? add_words(sums[i], words[i]) : sums[i];
    }
#endif
#ifdef STREAMED_MATRICES
    SIMD_UNROLL
    for (size_t i = 0; i < TILE_SUMS; i++)
        if (i / panels % 2 == 0)
            pair_rows(&sums[i], &sums[i + panels]);
    /* GCC would put each shuffle just before its use, which must then wait. */
    SIMD_UNROLL
    for (size_t i = 0; i < TILE_SUMS; i++)
        __asm__ volatile("" : "+w"(sums[i]));
#endif
}

SIMD_INLINE vec *total_at(size_t panels, const tile *t, size_t i) {
    return &t->totals[i % panels * STREAMED_STRIP + i / panels];
}

/* With registers to spare, a group's blocks are summed before they meet the input's scale. */
SIMD_INLINE void multiply_group(bool nibbles, bool blockwise, size_t panels, const tile *t,
                                size_t group) {
    const size_t block = group * GROUP_BLOCKS, spans = blockwise ? GROUP_BLOCKS : 1;
    group_start from = {.weights = t->weights + place_in_chunk(block, nibbles) +
                                   group * STREAMED_GROUP / STREAMED_CHUNK * STAGED_CHANNELS *
                                       staged_row_bytes(nibbles)};
    SIMD_KEEP_SCALAR(from.weights);
    const vec *input_scales[2];
    SIMD_UNROLL
    for (size_t p = 0; p < panels; p++) {
        const ivec *panel = t->panel + p * t->panel_vectors;
        from.values[p] = panel + place_in_row(block, nibbles) / 4 * plane_count(nibbles);
        from.starts[p] = panel + t->value_vectors + t->padded_groups + block;
        input_scales[p] = (const vec *)panel + t->value_vectors + group;
        SIMD_KEEP_SCALAR(from.values[p]);
    }
    vec kept[TILE_SUMS] = {0};
    UNROLL_GROUP
    for (size_t j = 0; j < spans; j++) {
        const size_t at = (block + j) * STREAMED_BLOCK >> t->block_shift;
        const float *scales = t->scales + (at - at % VEC_LANES) * STAGED_CHANNELS + at % VEC_LANES;
        ivec sums[TILE_SUMS];
        multiply_span(nibbles, panels, &from, j, GROUP_BLOCKS / spans, sums);
#ifdef STREAMED_IN_ASSEMBLY
        if (panels == 2) {
            add_to_totals(blockwise, sums, scales, input_scales, t->totals);
            continue;
        }
#endif
        SIMD_FORGET(scales);
        SIMD_UNROLL
        for (size_t i = 0; i < TILE_SUMS; i++) {
            const vec scale = vec_splat(blockwise ? scales[i / panels * VEC_LANES] : 1);
            const vec sum = vec_from_int(sums[i]);
            vec *total = total_at(panels, t, i);
            kept[i] = UNROLLS_GROUP && j > 0 ? vec_fma(sum, scale, kept[i]) : sum * scale;
            if (!UNROLLS_GROUP || j + 1 == spans)
                *total =
                    vec_fma(kept[i], vec_load((const float *)input_scales[i % panels]), *total);
        }
    }
}

SIMD_INLINE void multiply_tile(bool nibbles, bool blockwise, size_t panels, tile *given) {
    tile t = *given;
    SIMD_UNROLL
    for (size_t i = 0; i < TILE_SUMS; i++)
        *total_at(panels, &t, i) = vec_zero();
    for (size_t group = 0; group < t.groups; group++) {
        for (size_t i = 0; i < t.lines; i++, t.ahead += CPU_LINE_BYTES)
            cpu_fetch_line(t.ahead);
        multiply_group(nibbles, blockwise, panels, &t, group);
    }
    given->ahead = t.ahead;
}

/* Short vectors make few rows a panel, so theirs are always taken in twos. */
enum { PANELS_AT_LEAST = VEC_LANES > 4 ? 1 : 2 };

__attribute__((noinline)) static void multiply_two_panels(streamed_form form, tile *t) {
    BY_FORM(multiply_tile, form, 2, t);
}

__attribute__((noinline)) static void multiply_one_panel(streamed_form form, tile *t) {
    BY_FORM(multiply_tile, form, 1, t);
}

/* A cache line of each row of two panels. A strip has as many tiles as its rows have lines. */
SIMD_INLINE void fetch_result(const streamed_result *result, size_t panel, size_t tile_number) {
    const cpu_sink *sink = &result->sink;
    const size_t column = cpu_min(tile_number * CPU_LINE_BYTES / sizeof(float), sink->columns - 1);
    for (size_t row = panel * VEC_LANES; row < cpu_min((panel + 2) * VEC_LANES, result->rows);
         row++) {
        cpu_fetch_line((uintptr_t)(sink->data + row * sink->row_step + column));
        if (sink->addend)
            cpu_fetch_line((uintptr_t)sink->addend +
                           (row * sink->addend_step + column) * sizeof(float));
    }
}

static void multiply_panels(const streamed_strip *strip, const void *panels, size_t count,
                            const streamed_result *result, float *sums, void *scratch) {
    const streamed_form form = strip->form;
    const size_t tile_bytes = STAGED_CHANNELS * stored_row_bytes(form);
    int8_t *weights = scratch;
    float *scales = (float *)(weights + staged_bytes(form));
    tile t = {.panel_vectors = panel_vectors(form),
              .value_vectors = panel_value_vectors(form),
              .padded_groups = padded_groups(form),
              .groups = form.depth / STREAMED_GROUP,
              .block_shift = strip->block_shift,
              .lines = cpu_divide_up(form.nibbles ? STAGED_CHANNELS / 2 : STAGED_CHANNELS, count)};
    for (size_t first = 0; first < strip->channels; first += STAGED_CHANNELS) {
        form.nibbles ? stage_weights(true, strip, first, weights)
                     : stage_weights(false, strip, first, weights);
        if (form.blockwise)
            stage_scales(strip, first, scales);
        t.ahead = (uintptr_t)strip->data + (first / STAGED_CHANNELS + 1) * tile_bytes;
        for (size_t p = 0; p < count; p += 2) {
            const bool is_alone = PANELS_AT_LEAST == 1 && p + 1 == count;
#ifndef NOFETCH
            fetch_result(result, p, first / STAGED_CHANNELS);
#endif
            t.panel = (const ivec *)panels + p * t.panel_vectors;
            for (size_t c = 0; c < STAGED_CHANNELS; c += is_alone ? TILE_SUMS : TILE_SUMS / 2) {
                t.weights = weights + c * staged_row_bytes(form.nibbles);
                t.scales = scales + c * VEC_LANES;
                t.totals = (vec *)sums + p * STREAMED_STRIP + first + c;
                is_alone ? multiply_one_panel(form, &t) : multiply_two_panels(form, &t);
            }
        }
    }
}

#endif
