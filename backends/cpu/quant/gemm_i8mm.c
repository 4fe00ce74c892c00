/* Arm's matrix instruction multiplies two rows by two columns, eight bytes deep. */
#include "common/simd/pipeline.h"
#include "cpu/quant/gemm_store.h"
#include "cpu/quant/quads.h"
#include "cpu/quant/stage_kernel.h"

#define TILE_PANELS 4
#define TILE_ROWS(panels) ((panels) < TILE_PANELS ? 8 : 6)

/* Each two rows have two vectors of sums in a panel: for columns 0 and 1, and for 2 and 3. */
SIMD_INLINE void multiply_tile(const quant_gemm *gemm, size_t row, size_t panel, int rows,
                               int panels) {
    const int blocks = (rows + 1) / 2;
    vec sums[2 * TILE_PANELS][4] = {0};
    pipeline steps = {
        .rows = {(uintptr_t)(gemm->weights + panel * gemm->panel_bytes), 2 * VEC_BYTES},
        .held = {gemm->step_offsets[0]},
        .steps = gemm->steps,
        .offsets = gemm->step_offsets};
    SIMD_UNROLL
    for (int r = 0; r < 2 * blocks; r++)
        steps.held.starts[r % 2 * 4 + r / 2] =
            (uintptr_t)(gemm->staged + gemm->row_offsets[row + (r < rows ? r : 0)]);
    SIMD_UNROLL
    for (int i = 0; i < 2 * panels; i++)
        steps.rows.starts[i] = i / 2 * gemm->panel_bytes + i % 2 * VEC_BYTES;
    pipeline_multiply(PIPELINE_MATRICES, 2 * panels, blocks, &steps, sums);
    ivec tile[8][4];
    SIMD_UNROLL
    for (int r = 0; r < rows; r++) {
        SIMD_UNROLL
        for (int p = 0; p < panels; p++) {
            int64x2_t left = (int64x2_t)sums[2 * p][r / 2];
            int64x2_t right = (int64x2_t)sums[2 * p + 1][r / 2];
            tile[r][p] = ivec_add((ivec)(r % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right)),
                                  ivec_load(gemm->starts + (panel + p) * VEC_LANES));
        }
    }
    store_tile(gemm, tile, row, panel, rows, panels);
}

#include "cpu/quant/gemm_tiles.h"

CPU_TABLE(quant_gemm_kernels) = {VEC_LANES, 8, VALUE_BYTES, QUAD_OFFSET, stage, multiply_tiles};
