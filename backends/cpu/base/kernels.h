/* The micro-kernels that a context uses: a table for each family and element type. */
#ifndef FERRY_CPU_BASE_KERNELS_H
#define FERRY_CPU_BASE_KERNELS_H

#include "common/targets.h"

/* What a float product rounds its factors to. */
typedef enum cpu_factor_type { CPU_F32, CPU_BF16, CPU_F16, CPU_FACTOR_TYPES } cpu_factor_type;

typedef struct cpu_kernels {
    /* All NULL for a type that the processor cannot multiply. */
    struct {
        const struct cpu_gemm_kernels *gemm;
        const struct cpu_one_row_kernels *one_row; /* NULL for float16 */
        const struct cpu_sparse_kernels *sparse;   /* NULL where skipping zeros does not pay */
        const struct cpu_panel_kernels *attention; /* NULL for float16 */
    } products[CPU_FACTOR_TYPES];
    struct {
        const struct cpu_activation_kernels *activation;
        const struct cpu_depthwise_kernels *depthwise;
        const struct cpu_winograd_kernels *winograd;
        const struct cpu_outlier_kernels *outliers;
        const struct cpu_stored_kernels *stored;
        const struct cpu_tile_kernels *tile;
        const struct cpu_window_kernels *window;
        const struct cpu_attention_kernels *attention;
        const struct cpu_fourier_kernels *fourier;
    } f32;
    /* By the type of the activations. Without dot products of bytes, int8 is widened to int16. */
    struct {
        const struct quant_gemm_kernels *gemm;
        const struct quant_depthwise_kernels *depthwise;
    } int8, int16;
    struct {
        const struct quant_value_kernels *values;
        const struct quant_dynamic_kernels *dynamic;
        const struct quant_streamed_kernels *streamed;
        const struct quant_derivative_kernels *derivative;
    } quantized;
    const struct cpu_copy_kernels *copy;
} cpu_kernels;

FERRY_API cpu_kernels ferry_cpu_kernels_for(cpu_features features);

#endif
