/* The one place where train's micro-kernels are chosen. */
#include "train/kernels/kernels.h"

#define USE_VECTORS(target)                                                                        \
    (CPU_USE(k.product, train_product_kernels, target),                                            \
     CPU_USE(k.depthwise, train_depthwise_kernels, target),                                        \
     CPU_USE(k.winograd, train_winograd_kernels, target),                                          \
     CPU_USE(k.formula, train_formula_kernels, target),                                            \
     CPU_USE(k.attention, train_attention_kernels, target),                                        \
     CPU_USE(k.norm, train_norm_kernels, target),                                                  \
     CPU_USE(k.descent, train_descent_kernels, target))

train_kernels ferry_train_kernels_for(cpu_features features) {
    train_kernels k = {0};
    USE_VECTORS(CPU_BASELINE);
#if defined(__x86_64__)
    if (CPU_HAS(features, CPU_AVX2)) {
        USE_VECTORS(avx2);
        CPU_USE(k.sparse, train_sparse_kernels, avx2);
    }
    if (CPU_HAS(features, CPU_AVX512)) {
        USE_VECTORS(avx512);
        k.sparse = NULL;
    }
#elif defined(__aarch64__) || defined(__arm__)
    if (CPU_HAS(features, CPU_NEON))
        USE_VECTORS(neon);
#else
    (void)features;
#endif
    return k;
}
