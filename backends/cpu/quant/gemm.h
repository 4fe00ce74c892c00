/* A layer as matrix products. Each worker stages a tile of the input, with its padding, and the
 * kernel reads every window in place through two tables of offsets. */
#ifndef FERRY_CPU_QUANT_GEMM_H
#define FERRY_CPU_QUANT_GEMM_H

#include "cpu/quant/matrix.h"

/* Sums that a kernel cannot finish itself pass through a block of this size. */
enum { QUANT_BLOCK_ROWS = 48, QUANT_BLOCK_COLUMNS = 64 };
#define QUANT_SUM_BYTES                                                                            \
    ((sizeof(int32_t) + sizeof(double)) * QUANT_BLOCK_ROWS * QUANT_BLOCK_COLUMNS)

/* One product: a group of a convolution, or those outputs of a transposed one that lie at the same
 * place between its strides. Packed, it is the channels' entries and then the panels. */
typedef struct quant_part {
    quant_matrix matrix;
    size_t channel, down_phase, across_phase;
    size_t steps, packed_offset;
    uint32_t *step_offsets;
} quant_part;

/* What one worker computes, and where its first pixel lies. */
typedef struct quant_share {
    cpu_range pixels, columns;
    size_t image, line, pixel;
} quant_share;

typedef struct quant_gemm_layer {
    quant_layer layer;
    quant_gemm_kernels kernels;
    /* The convolution that is computed. A transposed one is that of stride 1 over its input. */
    size_t images;
    cpu_axis down, across;
    bool transposed;
    size_t part_count, columns, padded_columns;
    quant_part *parts;
    size_t matrices, matrix_bytes; /* a batched product's second operand has several */
    uint32_t (*sources)[2];        /* the input image and the matrix of each of its results */
    size_t tile_lines, tile_pixels, staged_line_bytes;
    uint32_t *row_offsets;
    size_t share_count;
    quant_share *shares;
    bool unzipped; /* the bundles of a single row are */
    /* If not 0, the weights keep 4 bits, a panel takes this much, and a worker expands a block of
     * them at a time. */
    size_t half_panel_bytes;
    size_t block_bytes, worker_bytes;
} quant_gemm_layer;

/* Given only `layer`, a product of rows and one constant matrix, chooses the kernels and
 * packs the filter as quant_lower_gemm() would. */
ferry_status quant_pack_for_rows(cpu_lowering *lowering, quant_gemm_layer *g);

ferry_status quant_gemm_run(void *state, const ferry_call *call);
/* For one row of 8-bit results on one worker, where cutting tiles would take a fifth of the time.
 */
ferry_status quant_gemm_run_row(void *state, const ferry_call *call);

#endif
