/* float32 factors, on any vector. Include factors.h. */
#ifndef FERRY_CPU_GEMM_FACTORS_F32_H
#define FERRY_CPU_GEMM_FACTORS_F32_H

#define FACTOR_TYPE CPU_F32

typedef vec factors;

SIMD_INLINE factors factors_load(const cpu_factor *from) {
    return vec_load(&from->f32);
}

SIMD_INLINE factors factors_splat(const cpu_factor *from) {
    return vec_splat(from->f32);
}

#if VEC_LANES == 16
SIMD_INLINE factors factors_splat_pair(const cpu_factor *from) {
    return vec_splat_pair(&from->f32);
}
#endif

SIMD_INLINE vec factors_add_products(factors a, factors b, vec sum) {
    return vec_fma(a, b, sum);
}

#endif
