/* Micro-kernels that sum products of small integers into int32.
 *
 * Each lane multiplies `depth` neighbouring values at once: a pair of int16, or four or eight
 * bytes. Activations are first staged in that form, with their padding, so that the inner loops
 * know nothing of types, edges and windows. An 8-bit value is read as int8, after its top bit is
 * flipped if it is uint8: `flip` is then -128, and otherwise 0. */
#ifndef FERRY_CPU_QUANT_PRODUCT_H
#define FERRY_CPU_QUANT_PRODUCT_H

#include "cpu/isa.h"

/* Staging may write, and kernels may read, this many bytes past what they need. */
enum { QUANT_SLACK = 64 };

/* A row to stage: `count` values between runs of `padding`. */
typedef struct quant_row {
    size_t before, count, after;
    int32_t padding, flip;
} quant_row;

/* sums[row][column] = starts[column] + the sum over each step of the product of the staged values
 * at row_offsets[row] + step_offsets[step] and that step's weights. */
typedef struct quant_gemm {
    const int8_t *staged;
    const uint32_t *row_offsets, *step_offsets; /* in bytes */
    const int8_t *weights;                      /* [panel][step][lane][depth] */
    const int32_t *starts;                      /* NULL for zeros */
    int32_t *sums;                              /* a row has panels * lanes */
    size_t rows, steps, panels;
    size_t panel_bytes;
} quant_gemm;

/* Lanes that each hold a value from `depth` rows: `runs` runs of `count` lanes, whose values lie
 * `stride` bytes apart in the rows. */
typedef struct quant_interleave {
    const int8_t *rows[4];
    int32_t *lanes;
    size_t runs, count, stride;
    int32_t flip;
} quant_interleave;

/* sums[pixel][channel] = starts[channel] + the sum over each tap of the product of
 * taps[tap][pixel * pixel_stride + channel] and weights[channel / lanes][tap][channel % lanes]. */
typedef struct quant_depthwise {
    const int32_t *const *taps;
    const int32_t *weights, *starts;
    int32_t *sums; /* a row has panels * lanes */
    size_t tap_count, pixels, pixel_stride, panels;
} quant_depthwise;

typedef struct quant_gemm_kernels {
    size_t lanes, depth, tile_panels;
    size_t value_bytes; /* of a staged value */
    int32_t offset;     /* a staged value is the int8 plus this */
    void (*stage)(int8_t *staged, const int8_t *from, const quant_row *row);
    void (*multiply)(const quant_gemm *gemm);
} quant_gemm_kernels;

typedef struct quant_depthwise_kernels {
    size_t lanes, depth;
    int32_t offset;
    void (*interleave)(const quant_interleave *rows);
    void (*interleave_int16)(const quant_interleave *rows); /* for pairs only */
    void (*multiply)(const quant_depthwise *depthwise);
} quant_depthwise_kernels;

/* Every level has pairs. Where there are no dot products of bytes, the quads' table is zeros. */
typedef struct quant_pair_kernels {
    quant_gemm_kernels gemm;
    quant_depthwise_kernels depthwise;
} quant_pair_kernels, quant_quad_kernels;

CPU_FAMILY(quant_pair_kernels)
CPU_DOT_FAMILY(quant_quad_kernels)

void quant_multiply_i8mm(const quant_gemm *gemm);

#endif
