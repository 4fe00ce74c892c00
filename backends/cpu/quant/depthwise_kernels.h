/* The depthwise part of product_kernels.h. A lane holds one channel of DEPTH rows, so one product
 * covers as many taps of a filter's column. */
#ifndef FERRY_CPU_QUANT_DEPTHWISE_KERNELS_H
#define FERRY_CPU_QUANT_DEPTHWISE_KERNELS_H

/* A 3x3 filter has this many taps, whose weights stay in registers if there is room. */
#define USUAL_TAPS (DEPTH == 4 ? 3 : 6)

SIMD_INLINE int32_t *fill_lanes(int32_t *lanes, ivec padding, size_t count) {
    for (size_t i = 0; i < count; i += VEC_LANES)
        ivec_store(lanes + i, padding);
    return lanes + count;
}

SIMD_INLINE void interleave_bytes(int32_t *lanes, const quant_interleave *from, size_t at,
                                  size_t count, ivec flip) {
    ivec rows[DEPTH], zipped[4];
    SIMD_UNROLL
    for (int i = 0; i < DEPTH; i++)
        rows[i] = zip_arrange(bytes_load(from->rows[i] + at, count) ^ flip);
    zip_rows(rows, zipped);
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        ivec_store(lanes + i * VEC_LANES, zipped[i]);
}

static void interleave(const quant_interleave *rows) {
    quant_interleave from = *rows;
    int32_t padded = from.padding + DEPTHWISE_OFFSET;
    ivec padding = DEPTH == 4 ? bytes_splat(padded) : words_splat(padded);
    ivec flip = bytes_splat(from.flip + DEPTHWISE_OFFSET);
    int32_t *lanes = fill_lanes(from.lanes, padding, from.before);
    for (size_t run = 0; run < from.runs; run++, lanes += from.count) {
        size_t at = run * from.stride, readable = (from.runs - 1 - run) * from.stride + from.count;
        size_t i = 0;
        for (; i < from.count && i + VEC_BYTES <= readable; i += VEC_BYTES)
            interleave_bytes(lanes + i, &from, at + i, VEC_BYTES, flip);
        if (i < from.count)
            interleave_bytes(lanes + i, &from, at + i, from.count - i, flip);
    }
    fill_lanes(lanes, padding, from.after);
}

/* Four vectors of a line, and those that lie whole periods after them, share their weights. */
typedef struct column {
    size_t first, channel;
    size_t offsets[4]; /* in the lanes: of the first vector, and of the others from there */
} column;

#include "cpu/quant/depthwise_neon.h"

SIMD_INLINE void store_bytes_of(const quant_sink *sink, size_t at, const ivec sums[4],
                                const vec scales[4], size_t count) {
    vec steps[4];
    SIMD_UNROLL
    for (int v = 0; v < 4; v++)
        steps[v] = vec_from_int(sums[v]) * scales[v];
    bytes_store((int8_t *)sink->data + at, round_to_bytes(steps, &sink->rounding), count);
}

SIMD_INLINE void add_tap(ivec sums[4], const int32_t *lanes, const column *c, const ivec held[4],
                         const int32_t *weights) {
    SIMD_KEEP_SCALAR(lanes);
    if (!held)
        SIMD_KEEP_SCALAR(weights);
    SIMD_UNROLL
    for (int v = 0; v < 4; v++)
        sums[v] = dot(sums[v], ivec_load(lanes + (v ? c->offsets[v] : 0)),
                      held ? held[v] : load_tap(weights + v * VEC_LANES));
}

/* `usual` is for a 3x3 filter with 8-bit results. */
SIMD_INLINE void multiply_column(const quant_depthwise *d, const column *c, bool usual) {
    const bool holds = usual && 4 * USUAL_TAPS <= VEC_REGISTERS / 2;
    const int32_t *weights = d->weights + c->channel;
    bool rounds = usual || d->sink.scales;
    ivec starts[4], held[USUAL_TAPS][4];
    vec scales[4];
    size_t taps[USUAL_TAPS], advance = d->period * d->pixel_step;
    SIMD_UNROLL
    for (int v = 0; v < 4; v++) {
        starts[v] = ivec_load(d->starts + c->channel + v * VEC_LANES);
        scales[v] = rounds ? vec_load(d->sink.scales + c->channel + v * VEC_LANES) : vec_zero();
        SIMD_UNROLL
        for (int t = 0; t < USUAL_TAPS; t++) {
            taps[t] = usual && t ? d->tap_offsets[t] : 0;
            if (holds)
                held[t][v] = load_tap(weights + t * d->weight_stride + v * VEC_LANES);
        }
    }
    for (size_t line = 0; line < d->lines; line++) {
        const int32_t *lanes = d->lanes + line * d->line_stride + c->offsets[0];
        for (size_t i = c->first; i < d->length; i += d->period, lanes += advance) {
            ivec sums[4] = {starts[0], starts[1], starts[2], starts[3]};
#ifdef DEPTHWISE_SPLITS_PAIRS
            add_split_taps(d, c, usual ? taps : NULL, lanes, sums);
            (void)held;
#else
            if (usual) {
                SIMD_UNROLL
                for (int t = 0; t < USUAL_TAPS; t++)
                    add_tap(sums, lanes + taps[t], c, holds ? held[t] : NULL,
                            weights + t * d->weight_stride);
            } else {
                for (size_t t = 0; t < d->taps; t++)
                    add_tap(sums, lanes + d->tap_offsets[t], c, NULL,
                            weights + t * d->weight_stride);
            }
#endif
            size_t at = line * d->sink.stride + i;
            if (rounds) {
                store_bytes_of(&d->sink, at, sums, scales, d->length - i);
                continue;
            }
            SIMD_UNROLL
            for (int v = 0; v < 4; v++)
                ivec_store((int32_t *)d->sink.data + at + v * VEC_LANES, sums[v]);
        }
    }
}

static void multiply_depthwise(const quant_depthwise *given) {
    quant_depthwise d = *given;
    size_t channel = 0, offset = 0, advance = VEC_LANES % d.channels;
    size_t skip = (d.pixel_step - 1) * d.channels;
    for (size_t first = 0; first < d.length && first < d.period; first += VEC_BYTES) {
        column c = {first, channel};
        SIMD_UNROLL
        for (int v = 0; v < 4; v++) {
            c.offsets[v] = v ? offset - c.offsets[0] : offset;
            offset += VEC_LANES;
            channel += advance;
            channel -= channel >= d.channels ? d.channels : 0;
            offset += channel == 0 ? skip : 0;
        }
#ifdef DEPTHWISE_IN_ORDER
        if (d.taps == USUAL_TAPS && d.sink.scales)
            multiply_whole_vectors(&d, &c);
        if (c.first < d.length)
            multiply_column(&d, &c, false);
#else
        if (d.taps == USUAL_TAPS && d.sink.scales)
            multiply_column(&d, &c, true);
        else
            multiply_column(&d, &c, false);
#endif
    }
}

static void multiply_window(const quant_whole_window *w) {
    const size_t all = w->taps * w->channels;
    const ivec flip = bytes_splat(w->flip + DEPTHWISE_OFFSET);
    for (size_t first = 0; first < w->channels; first += VEC_BYTES) {
        ivec sums[4];
        vec scales[4];
        SIMD_UNROLL
        for (int v = 0; v < 4; v++) {
            sums[v] = ivec_load(w->starts + first + v * VEC_LANES);
            scales[v] = vec_load(w->sink.scales + first + v * VEC_LANES);
        }
        const int32_t *weights = w->weights + first;
        for (size_t at = first; at < all; weights += w->weight_stride) {
            ivec rows[DEPTH], lanes[4];
            SIMD_UNROLL
            for (int i = 0; i < DEPTH; i++, at += w->channels)
                rows[i] = at < all ? zip_arrange(bytes_load(w->rows + at, all - at) ^ flip) : flip;
            zip_rows(rows, lanes);
            SIMD_UNROLL
            for (int v = 0; v < 4; v++)
                sums[v] = dot(sums[v], lanes[v], load_tap(weights + v * VEC_LANES));
        }
        store_bytes_of(&w->sink, first, sums, scales, w->channels - first);
    }
}

#endif
