/* Winograd's method spreads each input over its whole tile, and relies on sums to cancel it where
 * it does not belong. Their rounding leaves a trace, which swamps the result if the input is a
 * marker such as -9999, 1e9 or NaN. These kernels find the results so spoilt, and compute them
 * plainly. */
#ifndef FERRY_CPU_CONV_WINOGRAD_FLAWS_H
#define FERRY_CPU_CONV_WINOGRAD_FLAWS_H

#include "cpu/conv/winograd.h"

/* A bit for each pixel, line by line. `filled` is set only if something is spoilt. */
typedef struct cpu_tile_flaws {
    uint64_t spoilt; /* of the output's side^2 */
    uint64_t filled; /* of the input's (side + 2)^2: those that are not all zeros */
} cpu_tile_flaws;

/* A value is out of scale if it is more than so many times another. */
enum { CPU_OUT_OF_SCALE = 32 };

/* The input pixels in an output pixel's window. */
static inline uint64_t cpu_tile_window(size_t side, size_t y, size_t x) {
    size_t line = side + 2;
    return (uint64_t)(7U | 7U << line | 7U << 2 * line) << (y * line + x);
}

/* One panel of output channels of a spoilt tile. Distances are in floats. */
typedef struct cpu_spoilt_tile {
    const cpu_winograd_transforms *transforms;
    size_t side;
    cpu_tile_source source;
    cpu_tile_flaws flaws;
    const float *weights; /* transformed: a matrix for each point, with a row for each input */
    size_t weight_plane, weight_row;
} cpu_spoilt_tile;

typedef struct cpu_flaw_kernels {
    /* `points` are what the input transform has made of the tile. */
    cpu_tile_flaws (*inspect)(size_t side, const cpu_tile_source *tile, const float *points,
                              size_t point_step);
    /* Takes the place of the output transform, and the same arguments. */
    void (*mend)(const cpu_spoilt_tile *tile, const float *points, size_t point_step,
                 const cpu_sink *sink, size_t width, size_t lines, size_t pixels);
    /* The largest absolute value. A NaN counts as infinite. */
    float (*magnitude)(const float *values, size_t count);
} cpu_flaw_kernels;
CPU_FAMILY(cpu_flaw_kernels)

/* NULL for a pixel of the tile that lies in the padding. */
static inline const float *cpu_tile_pixel(const cpu_tile_source *tile, size_t y, size_t x) {
    y += tile->top, x += tile->left;
    return y < tile->height && x < tile->width
               ? tile->image + (y * tile->width + x) * tile->channels
               : NULL;
}

#endif
