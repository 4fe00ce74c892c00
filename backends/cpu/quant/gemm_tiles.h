/* Covers a quant_gemm with register tiles. The including file defines TILE_ROWS, TILE_PANELS and
 * multiply_tile(gemm, row, panel, rows, panels), whose last two arguments are constants. */
#ifndef FERRY_CPU_QUANT_GEMM_TILES_H
#define FERRY_CPU_QUANT_GEMM_TILES_H

SIMD_INLINE void multiply_panels(const quant_gemm *gemm, size_t panel, int panels) {
    size_t row = 0;
    for (; row + TILE_ROWS <= gemm->rows; row += TILE_ROWS)
        multiply_tile(gemm, row, panel, TILE_ROWS, panels);
    if (TILE_ROWS > 4 && row + 4 <= gemm->rows) {
        multiply_tile(gemm, row, panel, 4, panels);
        row += 4;
    }
    if (row + 2 <= gemm->rows) {
        multiply_tile(gemm, row, panel, 2, panels);
        row += 2;
    }
    if (row < gemm->rows)
        multiply_tile(gemm, row, panel, 1, panels);
}

static void multiply_tiles(const quant_gemm *gemm) {
    size_t panel = 0;
    if (gemm->rows == 1)
        for (; panel + 4 <= gemm->panels; panel += 4)
            multiply_tile(gemm, 0, panel, 1, 4);
    while (panel < gemm->panels) {
        size_t left = gemm->panels - panel;
        if (TILE_PANELS == 3 && left >= 3 && left != 4) {
            multiply_panels(gemm, panel, TILE_PANELS);
            panel += 3;
        } else if (left >= 2) {
            multiply_panels(gemm, panel, 2);
            panel += 2;
        } else {
            multiply_panels(gemm, panel++, 1);
        }
    }
}

#endif
