/* The kernels of product.h, written once for pairs and quads. The including file defines DEPTH,
 * and these on the vectors of simd/integer.h:
 *
 *   stage_vector(p, flip)    the next VEC_LANES * DEPTH values, staged
 *   stage_padding(value)     one int8 value throughout, staged
 *   load_weights(p)          VEC_LANES * DEPTH int8, ready for dot_splat
 *   load_tap(p)              VEC_LANES lanes of depthwise weights, ready for dot
 *   interleave_vector(rows, count, flip)
 *   dot(sums, values, weights), dot_splat(sums, values, weights) */
#ifndef FERRY_CPU_QUANT_PRODUCT_KERNELS_H
#define FERRY_CPU_QUANT_PRODUCT_KERNELS_H

#define VALUE_BYTES (4 / DEPTH)
#define STEP_VALUES ((size_t)VEC_LANES * DEPTH)
#define TILE_ROWS (VEC_REGISTERS == 32 ? 8 : 6)
#define TILE_PANELS (VEC_REGISTERS == 32 ? 3 : 2)

SIMD_INLINE int8_t *stage_run_of(int8_t *staged, ivec padding, size_t count) {
    for (size_t i = 0; i < count; i += STEP_VALUES)
        bytes_store(staged + i * VALUE_BYTES, padding, VEC_BYTES);
    return staged + count * VALUE_BYTES;
}

static void stage(int8_t *staged, const int8_t *from, const quant_row *row) {
    ivec padding = stage_padding(row->padding);
    size_t count = row->count;
    int32_t flip = row->flip;
    staged = stage_run_of(staged, padding, row->before);
    if (count >= STEP_VALUES) {
        size_t last = count - STEP_VALUES;
        for (size_t i = 0; i < last; i += STEP_VALUES)
            bytes_store(staged + i * VALUE_BYTES, stage_vector(from + i, flip), VEC_BYTES);
        bytes_store(staged + last * VALUE_BYTES, stage_vector(from + last, flip), VEC_BYTES);
    } else if (count) {
        ivec few = bytes_load(from, count);
        bytes_store(staged, stage_vector((const int8_t *)&few, flip), VEC_BYTES);
    }
    stage_run_of(staged + count * VALUE_BYTES, padding, row->after);
}

SIMD_INLINE void multiply_tile(const quant_gemm *gemm, size_t row, size_t panel, int rows,
                               int panels) {
    ivec sums[TILE_ROWS][4];
    const int8_t *values[TILE_ROWS];
    SIMD_UNROLL
    for (int r = 0; r < rows; r++) {
        values[r] = gemm->staged + gemm->row_offsets[row + r];
        SIMD_UNROLL
        for (int p = 0; p < panels; p++)
            sums[r][p] =
                gemm->starts ? ivec_load(gemm->starts + (panel + p) * VEC_LANES) : (ivec){0};
    }
    size_t panel_bytes = gemm->panel_bytes;
    const int8_t *weights = gemm->weights + panel * panel_bytes;
    const uint32_t *step = gemm->step_offsets, *end = step + gemm->steps;
    do {
        size_t offset = *step;
        ivec step_weights[4];
        SIMD_UNROLL
        for (int p = 0; p < panels; p++)
            step_weights[p] = load_weights(weights + p * panel_bytes);
        SIMD_UNROLL
        for (int r = 0; r < rows; r++) {
            int32_t lane;
            memcpy(&lane, values[r] + offset, sizeof lane);
            SIMD_UNROLL
            for (int p = 0; p < panels; p++)
                sums[r][p] = dot_splat(sums[r][p], ivec_splat(lane), step_weights[p]);
        }
        weights += STEP_VALUES;
    } while (++step != end);
    size_t stride = gemm->panels * VEC_LANES;
    int32_t *to = gemm->sums + row * stride + panel * VEC_LANES;
    SIMD_UNROLL
    for (int r = 0; r < rows; r++, to += stride) {
        SIMD_UNROLL
        for (int p = 0; p < panels; p++)
            ivec_store(to + p * VEC_LANES, sums[r][p]);
    }
}

#include "cpu/quant/gemm_tiles.h"

SIMD_INLINE ivec interleave_at(const quant_interleave *from, size_t at, size_t count) {
    const int8_t *rows[DEPTH];
    SIMD_UNROLL
    for (int i = 0; i < DEPTH; i++)
        rows[i] = from->rows[i] + at;
    return interleave_vector(rows, count, from->flip);
}

static void interleave(const quant_interleave *rows) {
    quant_interleave from = *rows;
    for (size_t run = 0; run < from.runs; run++, from.lanes += from.count) {
        size_t at = run * from.stride, i = 0;
        for (; i + VEC_LANES <= from.count; i += VEC_LANES)
            ivec_store(from.lanes + i, interleave_at(&from, at + i, VEC_LANES));
        if (i < from.count)
            ivec_store(from.lanes + i, interleave_at(&from, at + i, from.count - i));
    }
}

/* Adds a few taps, whose weights stay in registers, to one panel of every pixel. */
SIMD_INLINE void multiply_taps(const quant_depthwise *depthwise, size_t panel, size_t first,
                               int count, bool starting) {
    size_t channel = panel * VEC_LANES, stride = depthwise->panels * VEC_LANES;
    const int32_t *taps[6];
    ivec weights[6], start = ivec_load(depthwise->starts + channel);
    SIMD_UNROLL
    for (int t = 0; t < count; t++) {
        taps[t] = depthwise->taps[first + t];
        weights[t] =
            load_tap(depthwise->weights + (panel * depthwise->tap_count + first + t) * VEC_LANES);
    }
    int32_t *to = depthwise->sums + channel, *end = to + depthwise->pixels * stride;
    for (size_t at = channel, step = depthwise->pixel_stride; to != end; to += stride, at += step) {
        ivec sums = starting ? start : ivec_load(to);
        SIMD_UNROLL
        for (int t = 0; t < count; t++)
            sums = dot(sums, ivec_load(taps[t] + at), weights[t]);
        ivec_store(to, sums);
    }
}

static void multiply_depthwise(const quant_depthwise *depthwise) {
    size_t count = depthwise->tap_count;
    for (size_t panel = 0; panel < depthwise->panels; panel++) {
        size_t tap = count >= 6 ? 6 : count >= 3 ? 3 : 1;
        if (tap == 6)
            multiply_taps(depthwise, panel, 0, 6, true);
        else if (tap == 3)
            multiply_taps(depthwise, panel, 0, 3, true);
        else
            multiply_taps(depthwise, panel, 0, 1, true);
        for (; tap + 4 <= count; tap += 4)
            multiply_taps(depthwise, panel, tap, 4, false);
        for (; tap < count; tap++)
            multiply_taps(depthwise, panel, tap, 1, false);
    }
}

#endif
