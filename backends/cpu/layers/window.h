/* Micro-kernels that combine pixels channel by channel, for pools, reductions and resizes. */
#ifndef FERRY_CPU_LAYERS_WINDOW_H
#define FERRY_CPU_LAYERS_WINDOW_H

#include "common/samples.h"
#include "cpu/layers/layers.h"

typedef enum cpu_fold {
    CPU_FOLD_SUM,
    CPU_FOLD_PRODUCT,
    CPU_FOLD_MAXIMUM,
    CPU_FOLD_MINIMUM,
    CPU_FOLD_COUNT,
} cpu_fold;

/* `count` windows of one size, each of which gives one pixel: clamp(scale * fold). Distances are
 * in floats. No size is zero. */
typedef struct cpu_windows {
    size_t count, in_step, out_step;
    size_t height, row_step, width, pixel_step;
    size_t channels;
    float scale;
    cpu_bounds bounds;
} cpu_windows;

typedef struct cpu_window_kernels {
    void (*fold[CPU_FOLD_COUNT])(const cpu_windows *windows, float *out, const float *in);
    /* Makes `count` pixels, each from two of those at `in`. */
    void (*blend)(const cpu_blend *blends, size_t count, size_t channels, float *out,
                  const float *in);
} cpu_window_kernels;

#endif
