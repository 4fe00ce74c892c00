/* The micro-kernels that train uses: a table for each family. All are float32. */
#ifndef FERRY_TRAIN_KERNELS_KERNELS_H
#define FERRY_TRAIN_KERNELS_KERNELS_H

#include "common/targets.h"

typedef struct train_kernels {
    const struct train_product_kernels *product;
    const struct train_sparse_kernels *sparse; /* NULL where skipping zeros does not pay */
    const struct train_depthwise_kernels *depthwise;
    const struct train_winograd_kernels *winograd;
    const struct train_formula_kernels *formula;
    const struct train_descent_kernels *descent;
    const struct train_attention_kernels *attention;
    const struct train_norm_kernels *norm;
} train_kernels;

/* Exported for the tests. */
FERRY_API train_kernels ferry_train_kernels_for(cpu_features features);

#endif
