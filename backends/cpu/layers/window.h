/* Micro-kernels that combine pixels channel by channel, for pools, reductions, resizes and norms.
 */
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

/* clamp((x - mean) * factor + shift), with one of each for a channel. */
typedef struct cpu_channel_affine {
    const float *means, *factors, *shifts;
    cpu_bounds bounds;
} cpu_channel_affine;

typedef struct cpu_window_kernels {
    void (*fold[CPU_FOLD_COUNT])(const cpu_windows *windows, float *out, const float *in);
    /* Makes `count` pixels, each from two of those at `in`. */
    void (*blend)(const cpu_blend *blends, size_t count, size_t channels, float *out,
                  const float *in);
    /* Each channel's mean over the pixels, and the sum of its squared distances from that. */
    void (*moments)(size_t pixels, size_t channels, const float *in, float *means, float *squares);
    /* `out` may be `in`. */
    void (*standardize)(const cpu_channel_affine *affine, size_t pixels, size_t channels,
                        float *out, const float *in);
} cpu_window_kernels;

#endif
