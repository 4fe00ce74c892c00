/* Micro-kernels that sum products of small integers into int32.
 *
 * Each lane multiplies `depth` neighbouring values at once: a pair of int16, or four or eight
 * bytes. Activations are first staged in that form, with their padding, so that the inner loops
 * know nothing of types, edges and windows. An 8-bit value is read as int8, after its top bit is
 * flipped if it is uint8: `flip` is then -128, and otherwise 0. */
#ifndef FERRY_CPU_QUANT_PRODUCT_H
#define FERRY_CPU_QUANT_PRODUCT_H

#include "common/matrix.h"
#include "cpu/quant/values.h"

/* Staging may write, and kernels may read, this many bytes past what they need. */
enum { QUANT_SLACK = 256 };
/* A bundle is this many panels, packed step by step. One row then reads its weights as a single
 * stream, which the second-level cache delivers faster than several. */
enum { QUANT_BUNDLE_PANELS = 4 };

/* A row to stage: `count` values between runs of `padding`. */
typedef struct quant_row {
    size_t before, count, after;
    int32_t padding, flip;
} quant_row;

/* Where a kernel puts its sums: as they are, or, given `scales` below 1, as 8-bit results. */
typedef struct quant_sink {
    void *data;
    size_t stride; /* between rows, in elements */
    const float *scales;
    quant_rounding rounding;
} quant_sink;

/* sums[row][column] = starts[column] + the sum over each step of the product of the staged values
 * at row_offsets[row] + step_offsets[step] and that step's weights. A panel is `lanes` columns;
 * plain sums are stored in whole panels. */
typedef struct quant_gemm {
    const int8_t *staged;
    const uint32_t *row_offsets, *step_offsets; /* in bytes */
    const int8_t *weights;                      /* [panel][step][lane][depth] */
    const int32_t *starts;
    size_t rows, steps, columns;
    size_t panel_bytes;
    quant_sink sink;
} quant_gemm;

/* The same for whole staged rows that were rounded from floats. Its sums become floats again as in
 * quant_to_float, and go to a sink whose addend, if any, has all the columns. */
typedef struct quant_float_gemm {
    const int8_t *staged;
    const quant_grid *grids;
    const int8_t *weights;
    const int8_t *next_weights; /* are fetched into the cache at the end */
    const int32_t *weight_sums;
    const float *scales;
    size_t rows, row_bytes, steps;
    int32_t offset;
    cpu_sink sink;
} quant_float_gemm;

/* Lanes that each hold a value from `depth` rows. `runs` runs of `count` lanes, whose values lie
 * `stride` bytes apart in the rows, come between lanes of `padding`. */
typedef struct quant_interleave {
    const int8_t *rows[4];
    int32_t *lanes;
    size_t before, runs, count, stride, after;
    int32_t padding, flip;
} quant_interleave;

/* A line is its pixels' channels, end to end. With c = i % channels,
 * sums[line][i] = starts[c] + the sum over each tap of the product of weights[tap][c] and
 * lanes[line * line_stride + tap_offsets[tap] + (i - c) * pixel_step + c].
 * What has a value for each channel goes on, from the first again, for four more vectors. */
typedef struct quant_depthwise {
    const int32_t *lanes, *weights, *starts;
    const uint32_t *tap_offsets;
    size_t taps, weight_stride;
    size_t lines, line_stride, length, channels;
    size_t pixel_step; /* 1, unless the channels are whole vectors */
    size_t period;     /* a common multiple of the channels and four vectors */
    quant_sink sink;
} quant_depthwise;

/* A single window of `taps` rows of `channels` bytes, which is read where it lies. Each `depth`
 * rows have weights as a tap of the above has, with zeros for the rows past the last. */
typedef struct quant_whole_window {
    const int8_t *rows;
    const int32_t *weights, *starts;
    size_t taps, weight_stride, channels;
    int32_t flip;
    quant_sink sink; /* with scales */
} quant_whole_window;

typedef struct quant_gemm_kernels {
    size_t lanes, depth;
    size_t value_bytes; /* of a staged value */
    int32_t offset;     /* a staged value is the int8 plus this */
    void (*stage)(int8_t *staged, const int8_t *from, const quant_row *row);
    void (*multiply)(const quant_gemm *gemm);
    /* For one row and whole bundles, [bundle][step][panel][lane][depth]. May be NULL. */
    void (*multiply_bundles)(const quant_gemm *gemm);
    /* In an unzipped bundle each staged value has a vector of weights to itself, which is not read
     * if the value is zero. `scratch` has five bytes for each value, and slack. Both may be NULL.
     */
    void (*unzip_bundles)(int8_t *weights, size_t bytes);
    void (*multiply_unzipped)(const quant_gemm *gemm, uint32_t *scratch);
    const struct quant_winograd_kernels *winograd; /* may be NULL */
    /* Computes the columns that fill whole tiles, and returns how many. May be NULL. */
    size_t (*multiply_floats)(const quant_float_gemm *gemm);
} quant_gemm_kernels;

typedef struct quant_depthwise_kernels {
    size_t lanes, depth;
    int32_t offset;
    void (*interleave)(const quant_interleave *rows);
    void (*interleave_int16)(const quant_interleave *rows); /* for pairs only */
    void (*multiply)(const quant_depthwise *depthwise);
    void (*multiply_window)(const quant_whole_window *window);
} quant_depthwise_kernels;

#endif
