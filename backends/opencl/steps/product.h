/* Launches of the product kernels, which do every convolution and matrix multiplication. */
#ifndef FERRY_OPENCL_STEPS_PRODUCT_H
#define FERRY_OPENCL_STEPS_PRODUCT_H

#include "opencl/steps/view.h"

typedef struct product {
    /* Up to `after`. A height of 0 means that b is not an image. */
    product_params params;
    region a, b, bias, residual, c;
    bool repeatable; /* tuning may not change the order of the sums, as it could not in training */
    chain then;
} product;

void launch_product(draft *self, product work);

#endif
