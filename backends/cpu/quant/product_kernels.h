/* The kernels of product.h, written once for pairs and quads. The including file defines DEPTH,
 * DEPTHWISE_OFFSET, and these on the vectors of
 * simd/integer.h:
 *
 *   stage_vector(p, flip)    the next VEC_LANES * DEPTH values, staged
 *   stage_padding(value)     one int8 value throughout, staged
 *   load_weights(p)          VEC_LANES * DEPTH int8, ready for dot_splat
 *   load_tap(p)              VEC_LANES lanes of depthwise weights, ready for dot
 *   zip_rows(rows, lanes)    DEPTH vectors of bytes as four vectors of lanes
 *   dot(sums, values, weights), dot_splat(sums, values, weights) */
#ifndef FERRY_CPU_QUANT_PRODUCT_KERNELS_H
#define FERRY_CPU_QUANT_PRODUCT_KERNELS_H

#include "common/simd/pipeline.h"
#include "cpu/quant/gemm_store.h"
#include "cpu/quant/stage_kernel.h"

#include <math.h>

#define TILE_PANELS (VEC_REGISTERS == 32 ? 4 : 2)
#define TILE_ROWS(panels) ((panels) < TILE_PANELS ? 8 : 6)

SIMD_INLINE void multiply_steps(const quant_gemm *gemm, size_t row, size_t panel, int rows,
                                int panels, bool bundled) {
    ivec sums[8][4];
    const int8_t *values[8];
    SIMD_UNROLL
    for (int r = 0; r < rows; r++) {
        values[r] = gemm->staged + gemm->row_offsets[row + r];
        SIMD_UNROLL
        for (int p = 0; p < panels; p++)
            sums[r][p] = ivec_load(gemm->starts + (panel + p) * VEC_LANES);
    }
    size_t panel_step = bundled ? STEP_VALUES : gemm->panel_bytes;
    const int8_t *weights = gemm->weights + panel * gemm->panel_bytes;
#ifdef SIMD_PIPELINES
    pipeline steps = {.rows = {gemm->step_offsets[0]},
                      .held = {(uintptr_t)weights,
                               STEP_VALUES * (bundled ? panels : 1),
                               {0, panel_step, 2 * panel_step, 3 * panel_step}},
                      .steps = gemm->steps,
                      .offsets = gemm->step_offsets};
    vec bits[8][4];
    SIMD_UNROLL
    for (int i = 0; i < rows * panels; i++) {
        steps.rows.starts[i / panels] = (uintptr_t)values[i / panels];
        bits[i / panels][i % panels] = vec_from_bits(sums[i / panels][i % panels]);
    }
    pipeline_multiply(DEPTH == 4 ? PIPELINE_QUADS : PIPELINE_PAIRS, rows, panels, &steps, bits);
    SIMD_UNROLL
    for (int i = 0; i < rows * panels; i++)
        sums[i / panels][i % panels] = vec_bits(bits[i / panels][i % panels]);
#else
    const uint32_t *step = gemm->step_offsets, *end = step + gemm->steps;
    do {
        size_t offset = *step;
        ivec step_weights[4];
        SIMD_UNROLL
        for (int p = 0; p < panels; p++)
            step_weights[p] = load_weights(weights + p * panel_step);
        SIMD_UNROLL
        for (int r = 0; r < rows; r++) {
            int32_t lane;
            /* GCC would rather keep the outer loops' state in registers than eight rows. */
            if (rows == 8 && sizeof(void *) == 8)
                SIMD_KEEP_SCALAR(values[r]);
            memcpy(&lane, values[r] + offset, sizeof lane);
            SIMD_UNROLL
            for (int p = 0; p < panels; p++)
                sums[r][p] = dot_splat(sums[r][p], ivec_splat(lane), step_weights[p]);
        }
        weights += STEP_VALUES * (bundled ? panels : 1);
    } while (++step != end);
#endif
    store_tile(gemm, sums, row, panel, rows, panels);
}

SIMD_INLINE ivec add_step(ivec sums, const quant_gemm *gemm, const int8_t *values,
                          const int8_t *weights, size_t step, int panel) {
    int32_t lane;
    memcpy(&lane, values + gemm->step_offsets[step], sizeof lane);
    return dot_splat(sums, ivec_splat(lane),
                     load_weights(weights + panel * gemm->panel_bytes + step * STEP_VALUES));
}

/* One or two sums would each wait for their last product, so the steps take turns among four. */
SIMD_INLINE void multiply_narrow_row(const quant_gemm *gemm, size_t row, size_t panel, int panels) {
    const size_t turns = 4 / panels;
    ivec sums[1][4] = {{{0}}};
    const int8_t *values = gemm->staged + gemm->row_offsets[row];
    const int8_t *weights = gemm->weights + panel * gemm->panel_bytes;
    size_t step = 0;
    for (; step + turns <= gemm->steps; step += turns) {
        SIMD_UNROLL
        for (int i = 0; i < 4; i++)
            sums[0][i] = add_step(sums[0][i], gemm, values, weights, step + i / panels, i % panels);
    }
    for (; step < gemm->steps; step++) {
        SIMD_UNROLL
        for (int p = 0; p < panels; p++)
            sums[0][p] = add_step(sums[0][p], gemm, values, weights, step, p);
    }
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        sums[0][i % panels] =
            ivec_add(sums[0][i % panels],
                     i < panels ? ivec_load(gemm->starts + (panel + i) * VEC_LANES) : sums[0][i]);
    store_tile(gemm, sums, row, panel, 1, panels);
}

SIMD_INLINE void multiply_tile(const quant_gemm *gemm, size_t row, size_t panel, int rows,
                               int panels) {
    if (rows == 1 && panels <= 2)
        multiply_narrow_row(gemm, row, panel, panels);
    else
        multiply_steps(gemm, row, panel, rows, panels, false);
}

static void multiply_bundles(const quant_gemm *gemm) {
    for (size_t panel = 0; panel * VEC_LANES < gemm->columns; panel += QUANT_BUNDLE_PANELS)
        multiply_steps(gemm, 0, panel, 1, QUANT_BUNDLE_PANELS, true);
}

/* Narrow vectors are those of phones, where code size counts for more. */
#if VEC_LANES > 4
#include "cpu/quant/float_tiles.h"
#else
#define multiply_floats NULL
#endif

#include "cpu/quant/depthwise_kernels.h"
#include "cpu/quant/gemm_tiles.h"

#endif
