/* Arm's matrix instruction multiplies two rows by two columns, eight bytes deep. */
#include "cpu/quant/gemm_store.h"
#include "cpu/quant/quads.h"
#include "cpu/quant/stage_kernel.h"

#define TILE_PANELS 3
#define TILE_ROWS(panels) 8

/* The sums of two rows and one panel: two rows of columns 0 and 1, and of columns 2 and 3. */
typedef struct block {
    int32x4_t left, right;
} block;

SIMD_INLINE void multiply_tile(const quant_gemm *gemm, size_t row, size_t panel, int rows,
                               int panels) {
    block sums[4][4] = {0};
    const int8_t *values[8] = {0};
    int blocks = (rows + 1) / 2;
    SIMD_UNROLL
    for (int r = 0; r < 2 * blocks; r++)
        values[r] = gemm->staged + gemm->row_offsets[row + (r < rows ? r : 0)];
    const int8_t *weights = gemm->weights + panel * gemm->panel_bytes;
    for (size_t step = 0; step < gemm->steps; step++, weights += 2 * VEC_BYTES) {
        size_t offset = gemm->step_offsets[step];
        int8x16_t both[4];
        SIMD_UNROLL
        for (int b = 0; b < blocks; b++)
            both[b] =
                vcombine_s8(vld1_s8(values[2 * b] + offset), vld1_s8(values[2 * b + 1] + offset));
        SIMD_UNROLL
        for (int p = 0; p < panels; p++) {
            const int8_t *from = weights + p * gemm->panel_bytes;
            int8x16_t left = vld1q_s8(from), right = vld1q_s8(from + VEC_BYTES);
            SIMD_UNROLL
            for (int b = 0; b < blocks; b++) {
                sums[b][p].left = vmmlaq_s32(sums[b][p].left, both[b], left);
                sums[b][p].right = vmmlaq_s32(sums[b][p].right, both[b], right);
            }
        }
    }
    ivec tile[8][4];
    SIMD_UNROLL
    for (int r = 0; r < rows; r++) {
        SIMD_UNROLL
        for (int p = 0; p < panels; p++) {
            int64x2_t left = (int64x2_t)sums[r / 2][p].left;
            int64x2_t right = (int64x2_t)sums[r / 2][p].right;
            tile[r][p] = ivec_add((ivec)(r % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right)),
                                  ivec_load(gemm->starts + (panel + p) * VEC_LANES));
        }
    }
    store_tile(gemm, tile, row, panel, rows, panels);
}

#include "cpu/quant/gemm_tiles.h"

CPU_TABLE(quant_gemm_kernels) = {VEC_LANES, 8, VALUE_BYTES, QUAD_OFFSET, stage, multiply_tiles};
