/* The one place where cpu's micro-kernels are chosen. */
#include "cpu/base/kernels.h"

#include "cpu/base/kept.h"

#define USE_PRODUCTS(type, target)                                                                 \
    (CPU_USE(k.products[type].gemm, cpu_gemm_kernels, target),                                     \
     CPU_USE(k.products[type].attention, cpu_panel_kernels, target),                               \
     CPU_USE(k.products[type].one_row, cpu_one_row_kernels, target))

#define USE_INTEGERS(type, target)                                                                 \
    (CPU_USE(k.type.gemm, quant_gemm_kernels, target),                                             \
     CPU_USE(k.type.depthwise, quant_depthwise_kernels, target),                                   \
     CPU_USE(k.quantized.streamed, quant_streamed_kernels, target),                                \
     CPU_USE(k.quantized.derivative, quant_derivative_kernels, target))

#define USE_IF(is_kept, ...) ((is_kept) ? (void)CPU_USE(__VA_ARGS__) : (void)0)

/* The families that are written once for any vector. Their buffers are padded to one another's
 * vectors, so they change together. */
#define USE_VECTORS(target)                                                                        \
    (USE_PRODUCTS(CPU_F32, target), USE_INTEGERS(int16, target), k.int8 = k.int16,                 \
     CPU_USE(k.f32.activation, cpu_activation_kernels, target),                                    \
     USE_IF(CPU_KEEPS(DEPTHWISE_CONV_2D), k.f32.depthwise, cpu_depthwise_kernels, target),         \
     USE_IF(CPU_KEEPS(CONV_2D), k.f32.winograd, cpu_winograd_kernels, target),                     \
     USE_IF(CPU_KEEPS(CONV_2D), k.f32.outliers, cpu_outlier_kernels, target),                      \
     CPU_USE(k.f32.stored, cpu_stored_kernels, target),                                            \
     CPU_USE(k.f32.tile, cpu_tile_kernels, target),                                                \
     CPU_USE(k.f32.window, cpu_window_kernels, target),                                            \
     CPU_USE(k.f32.attention, cpu_attention_kernels, target),                                      \
     USE_IF(CPU_KEEPS(RFFT2D), k.f32.fourier, cpu_fourier_kernels, target),                        \
     CPU_USE(k.quantized.values, quant_value_kernels, target),                                     \
     CPU_USE(k.quantized.dynamic, quant_dynamic_kernels, target),                                  \
     CPU_USE(k.copy, cpu_copy_kernels, target))

cpu_kernels ferry_cpu_kernels_for(cpu_features features) {
    cpu_kernels k = {0};
    USE_VECTORS(CPU_BASELINE);
#if defined(__x86_64__)
    if (CPU_HAS(features, CPU_AVX2)) {
        USE_VECTORS(avx2);
        CPU_USE(k.products[CPU_F32].sparse, cpu_sparse_kernels, avx2);
    }
    if (CPU_HAS(features, CPU_AVX_VNNI))
        USE_INTEGERS(int8, avxvnni);
    if (CPU_HAS(features, CPU_AVX512)) {
        USE_VECTORS(avx512);
        CPU_USE(k.products[CPU_F32].sparse, cpu_sparse_kernels, avx512);
    }
    if (CPU_HAS(features, CPU_AVX512_VNNI))
        USE_INTEGERS(int8, avx512vnni);
    if (CPU_HAS(features, CPU_AVX512_BF16))
        USE_PRODUCTS(CPU_BF16, avx512bf16);
#elif defined(__aarch64__)
    if (CPU_HAS(features, CPU_NEON))
        USE_VECTORS(neon);
    if (CPU_HAS(features, CPU_NEON_FP16))
        CPU_USE(k.products[CPU_F16].gemm, cpu_gemm_kernels, neonfp16);
    if (CPU_HAS(features, CPU_NEON_DOT))
        USE_INTEGERS(int8, neondot);
    if (CPU_HAS(features, CPU_NEON_I8MM)) {
        CPU_USE(k.int8.gemm, quant_gemm_kernels, i8mm);
        CPU_USE(k.quantized.streamed, quant_streamed_kernels, i8mm);
    }
#elif defined(__arm__)
    if (CPU_HAS(features, CPU_NEON))
        USE_VECTORS(neon);
#else
    (void)features;
#endif
    return k;
}
