/* The micro-kernels of Winograd's F(4 x 4, 3 x 3) on 8-bit values, which is exact. The points of
 * both the input and the filter fit int16. Their products wrap in int32 on the way to 576 times
 * each sum, which is undone as long as that sum has no more than 26 bits. */
#ifndef FERRY_CPU_QUANT_WINOGRAD_H
#define FERRY_CPU_QUANT_WINOGRAD_H

#include "cpu/quant/product.h"

enum { QUANT_POINTS = 36, QUANT_WINOGRAD_VECTORS = 2, QUANT_DEEPEST_SLICE = 128 };
_Static_assert(9 * QUANT_DEEPEST_SLICE * 128 * 128 < 1 << 25, "a slice's sums must not overflow");

/* One panel of one tile's results. It is the sum of those of the slices of the depth. */
typedef struct quant_tile_sums {
    const int32_t *products; /* [point][column] */
    const int32_t *starts;   /* for each column in the first slice, and otherwise NULL */
    int32_t *sums;           /* [pixel][column], between slices */
    const quant_sink *sink;  /* with scales, from the tile's corner; NULL before the last slice */
    size_t width, lines, pixels, columns;
} quant_tile_sums;

/* A panel is QUANT_WINOGRAD_VECTORS vectors of columns. A depth is even, and fills a vector of
 * int16. */
typedef struct quant_winograd_kernels {
    size_t most_tiles;
    /* From [pair][tap][column][2] to [point][pair][column][2]. */
    void (*filter)(const int8_t *taps, size_t depth, int16_t *points, size_t point_step);
    /* From `depth` channels of a tile's 36 pixels to [point][channel]. */
    void (*input)(const int8_t *const *pixels, size_t first, size_t depth, int32_t flip,
                  int16_t *points, size_t point_step);
    /* Makes [tile][point][column]. It takes at least four tiles, however few are wanted. */
    void (*multiply)(const int16_t *inputs, size_t tiles, size_t tile_step, size_t input_step,
                     const int16_t *weights, size_t weight_step, size_t depth, int32_t *products);
    void (*output)(const quant_tile_sums *tile);
} quant_winograd_kernels;

#endif
