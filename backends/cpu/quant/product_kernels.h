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

#include "cpu/quant/gemm_store.h"
#include "cpu/quant/stage_kernel.h"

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
            memcpy(&lane, values[r] + offset, sizeof lane);
            SIMD_UNROLL
            for (int p = 0; p < panels; p++)
                sums[r][p] = dot_splat(sums[r][p], ivec_splat(lane), step_weights[p]);
        }
        weights += STEP_VALUES * (bundled ? panels : 1);
    } while (++step != end);
    store_tile(gemm, sums, row, panel, rows, panels);
}

SIMD_INLINE void multiply_tile(const quant_gemm *gemm, size_t row, size_t panel, int rows,
                               int panels) {
    multiply_steps(gemm, row, panel, rows, panels, false);
}

static void multiply_bundles(const quant_gemm *gemm) {
    for (size_t panel = 0; panel * VEC_LANES < gemm->columns; panel += QUANT_BUNDLE_PANELS)
        multiply_steps(gemm, 0, panel, 1, QUANT_BUNDLE_PANELS, true);
}

#include "cpu/quant/depthwise_kernels.h"
#include "cpu/quant/gemm_tiles.h"

#endif
