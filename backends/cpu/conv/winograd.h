/* The transforms of Winograd's F(m x m, 3 x 3), for m of 2 and 4. A tile of (m + 2)^2 input pixels
 * becomes as many points; each point is multiplied by its own matrix of weights; and the products
 * become m^2 output pixels. Distances are in floats. */
#ifndef FERRY_CPU_CONV_WINOGRAD_H
#define FERRY_CPU_CONV_WINOGRAD_H

#include "cpu/conv/gemm.h"

typedef struct cpu_tile_source {
    const float *image;
    size_t height, width, channels;
    size_t top, left; /* the tile's corner, which wraps below zero in the padding */
} cpu_tile_source;

typedef struct cpu_winograd_transforms {
    /* In place, from 9 planes of `plane` floats, a multiple of the lanes, to one for each point. */
    void (*filter)(float *planes, size_t plane);
    void (*input)(const cpu_tile_source *tile, float *points, size_t point_step);
    /* The sink starts at the tile's corner, in an image of `width`. Its addend has all columns. */
    void (*output)(const float *points, size_t point_step, const cpu_sink *sink, size_t width,
                   size_t lines, size_t pixels);
} cpu_winograd_transforms;

typedef struct cpu_winograd_kernels {
    size_t channel_multiple; /* of both the input's and the output's */
    cpu_winograd_transforms by_2, by_4;
} cpu_winograd_kernels;
CPU_FAMILY(cpu_winograd_kernels)

#endif
