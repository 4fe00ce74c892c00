/* Products that skip each zero of the left operand, as a ReLU leaves them in a derivative. */
#ifndef FERRY_TRAIN_KERNELS_SPARSE_H
#define FERRY_TRAIN_KERNELS_SPARSE_H

#include "ferry/operators.h"
#include "train/kernels/product.h"

typedef struct train_sparse_kernels {
    /* For a product without terms, where one of a's steps is 1. Returns how many of the first
     * columns it computed, which is none unless a sample of a has enough zeros. `panel` has room
     * for 64 rows of eight vectors. */
    size_t (*multiply)(const train_product *product, float *panel, const ferry_cancel_flag *cancel);
} train_sparse_kernels;

#endif
