/* Pairs of bfloat16, on AVX512-BF16. Include factors.h. */
#ifndef FERRY_CPU_GEMM_FACTORS_BF16_H
#define FERRY_CPU_GEMM_FACTORS_BF16_H

#define FACTOR_TYPE CPU_BF16
#define FACTORS_ARE_NARROW

typedef __m512bh factors;

/* The float loads and broadcasts move bits unchanged. */
SIMD_INLINE factors factors_load(const cpu_factor *from) {
    return (factors)vec_load(&from->f32);
}

SIMD_INLINE factors factors_splat(const cpu_factor *from) {
    return (factors)vec_splat(from->f32);
}

SIMD_INLINE factors factors_splat_pair(const cpu_factor *from) {
    return (factors)vec_splat_pair(&from->f32);
}

SIMD_INLINE vec factors_add_products(factors a, factors b, vec sum) {
    return _mm512_dpbf16_ps(sum, a, b);
}

SIMD_INLINE factors factors_narrow(vec first, vec second) {
    return _mm512_cvtne2ps_pbh(second, first);
}

#endif
