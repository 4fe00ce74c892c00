/* Covers a quant_gemm with register tiles. The including file defines TILE_PANELS,
 * TILE_ROWS(panels) and multiply_tile(gemm, row, panel, rows, panels), whose last two arguments
 * are constants. */
#ifndef FERRY_CPU_QUANT_GEMM_TILES_H
#define FERRY_CPU_QUANT_GEMM_TILES_H

SIMD_INLINE void multiply_panels(const quant_gemm *gemm, size_t panel, int panels) {
    size_t row = 0;
    for (; row + TILE_ROWS(panels) <= gemm->rows; row += TILE_ROWS(panels))
        multiply_tile(gemm, row, panel, TILE_ROWS(panels), panels);
    for (; row + 3 <= gemm->rows; row += 3)
        multiply_tile(gemm, row, panel, 3, panels);
    for (; row < gemm->rows; row++)
        multiply_tile(gemm, row, panel, 1, panels);
}

static void multiply_tiles(const quant_gemm *gemm) {
    /* Without masks, only a tile of one panel can store a part of it. */
    size_t all = (gemm->columns + VEC_LANES - 1) / VEC_LANES, panel = 0;
    size_t wide = VEC_FREE_MASKS || !gemm->sink.scales ? all : gemm->columns / VEC_LANES;
    if (TILE_PANELS < 4 && gemm->rows == 1)
        for (; panel + 4 <= wide; panel += 4)
            multiply_tile(gemm, 0, panel, 1, 4);
    for (; panel + TILE_PANELS <= wide; panel += TILE_PANELS)
        multiply_panels(gemm, panel, TILE_PANELS);
    if (TILE_PANELS > 2 && panel + 2 <= wide) {
        multiply_panels(gemm, panel, 2);
        panel += 2;
    }
    for (; panel < all; panel++)
        multiply_panels(gemm, panel, 1);
}

#endif
