/* Products that read their operands where they lie. In training both operands change at every
 * step, so packing one would cost about as much as a small batch's arithmetic. */
#ifndef FERRY_TRAIN_KERNELS_PRODUCT_H
#define FERRY_TRAIN_KERNELS_PRODUCT_H

#include "common/lookahead.h"
#include "common/targets.h"
#include "train/kernels/input_clamp.h"

/* Offsets into two arrays, in elements like all offsets and strides here. */
typedef struct train_term {
    int64_t a, b;
} train_term;

/* A sum of matrix products, one for each term:
 * c[row * c_row + column] = sum of a[term.a + row * a_row + k * a_step] *
 *                                  b[term.b + k * b_step + column] over the terms and k < depth. */
typedef struct train_product {
    size_t rows, columns, depth;
    const float *a, *b;
    float *c;
    size_t a_row, a_step, b_step, c_row;
    const train_term *terms;
    size_t term_count;
    bool accumulate;
    cpu_lookahead *lookahead; /* or NULL */
    train_input_clamp input_clamp;
    bool is_c_distant; /* it is not in the cache, so each full tile first fetches its part */
} train_product;

typedef struct train_block {
    size_t rows, columns; /* of `from` */
    const float *from;
    float *to;
    size_t from_row, to_row;
    bool accumulate;
} train_block;

enum { TRAIN_WINDOW_ROWS = 9 };

typedef struct train_product_kernels {
    size_t lanes;
    size_t panel; /* the columns that `multiply` works on at once */
    void (*multiply)(const train_product *product);
    /* The same with a's rows at `row_offsets`, of which there is a multiple of TRAIN_WINDOW_ROWS.
     */
    void (*multiply_windows)(const train_product *product, const size_t *row_offsets);
    void (*copy)(const train_block *block);
    void (*transpose)(const train_block *block);
} train_product_kernels;

#endif
