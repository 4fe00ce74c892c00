/* The transforms of Winograd's F(m x m, 3 x 3), for m of 2 and 4. A tile of (m + 2)^2 input pixels
 * becomes as many points; each point is multiplied by its own matrix of weights; and the products
 * become m^2 output pixels. Distances are in floats. */
#ifndef FERRY_CPU_INTERFACE_WINOGRAD_H
#define FERRY_CPU_INTERFACE_WINOGRAD_H

#include "common/matrix.h"

typedef struct cpu_tile_source {
    const float *image;
    size_t height, width, channels;
    size_t top, left; /* the tile's corner, which wraps below zero in the padding */
} cpu_tile_source;

typedef struct cpu_winograd_transforms {
    /* From 9 runs of `count` floats, a multiple of the lanes, to one for each point. They may lie
     * in the same place, with the same step. */
    void (*filter)(const float *taps, size_t tap_step, float *points, size_t point_step,
                   size_t count);
    void (*input)(const cpu_tile_source *tile, float *points, size_t point_step);
    /* The sink starts at the tile's corner, in an image of `width`. Its addend has all columns. */
    void (*output)(const float *points, size_t point_step, const cpu_sink *sink, size_t width,
                   size_t lines, size_t pixels);
} cpu_winograd_transforms;

typedef struct cpu_winograd_kernels {
    size_t channel_multiple; /* of both the input's and the output's */
    cpu_winograd_transforms by_2, by_4;
} cpu_winograd_kernels;

/* Winograd's method spreads each input over its whole tile, and relies on sums to cancel it where
 * it does not belong. Their rounding leaves a trace, which swamps the result if the input is a
 * marker such as -9999, 1e9 or NaN. These kernels find those inexact results, and compute them
 * plainly. */

/* A bit for each pixel, line by line. `filled` is set only if something is inexact. */
typedef struct cpu_tile_outliers {
    uint64_t inexact; /* of the output's side^2 */
    uint64_t filled;  /* of the input's (side + 2)^2: those that are not all zeros */
} cpu_tile_outliers;

/* A value is out of scale if it is more than so many times another. */
enum { CPU_OUT_OF_SCALE = 32 };

/* The input pixels in an output pixel's window. */
static inline uint64_t cpu_tile_window(size_t side, size_t y, size_t x) {
    size_t line = side + 2;
    return (uint64_t)(7U | 7U << line | 7U << 2 * line) << (y * line + x);
}

/* One panel of output channels of a inexact tile. Distances are in floats. */
typedef struct cpu_inexact_tile {
    const cpu_winograd_transforms *transforms;
    size_t side;
    cpu_tile_source source;
    cpu_tile_outliers outliers;
    const float *weights; /* transformed: a matrix for each point, with a row for each input */
    size_t weight_plane, weight_row;
    bool has_taps; /* the weights are not transformed, and have a matrix for each tap */
} cpu_inexact_tile;

typedef struct cpu_outlier_kernels {
    /* `points` are what the input transform has made of the tile. */
    cpu_tile_outliers (*inspect)(size_t side, const cpu_tile_source *tile, const float *points,
                                 size_t point_step);
    /* Takes the place of the output transform, and the same arguments. */
    void (*recompute)(const cpu_inexact_tile *tile, const float *points, size_t point_step,
                      const cpu_sink *sink, size_t width, size_t lines, size_t pixels);
    /* The largest absolute value. A NaN counts as infinite. */
    float (*magnitude)(const float *values, size_t count);
} cpu_outlier_kernels;

/* NULL for a pixel of the tile that lies in the padding. */
static inline const float *cpu_tile_pixel(const cpu_tile_source *tile, size_t y, size_t x) {
    y += tile->top, x += tile->left;
    return y < tile->height && x < tile->width
               ? tile->image + (y * tile->width + x) * tile->channels
               : NULL;
}

#endif
