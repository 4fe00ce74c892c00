/* The transposes of two of the Winograd transforms in cpu/interface/winograd.h. */
#ifndef FERRY_TRAIN_KERNELS_WINOGRAD_H
#define FERRY_TRAIN_KERNELS_WINOGRAD_H

#include "common/targets.h"
#include "cpu/interface/winograd.h"

/* Some channels of a tile, of which so many lines and pixels lie inside the image. */
typedef struct train_tile {
    const float *corner;
    size_t lines, pixels, channels;
    size_t line_step, pixel_step;
    uint64_t left_out; /* a bit for each pixel that counts as zero, line by line */
} train_tile;

typedef struct train_winograd_transforms {
    /* From a tile's pixels to its points, in whole vectors. */
    void (*spread)(const train_tile *tile, float *points, size_t point_step);
    /* From points to the 9 taps of a filter, the last tap first. */
    void (*collect)(const float *points, size_t point_step, size_t channels, float *taps,
                    size_t tap_step, bool accumulate);
} train_winograd_transforms;

typedef struct train_winograd_kernels {
    train_winograd_transforms by_2, by_4;
} train_winograd_kernels;

#endif
