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

SIMD_INLINE factors factors_zip(vec first, vec second) {
    typedef uint16_t halves __attribute__((vector_size(sizeof(vec))));
    halves both = (halves)factors_narrow(first, second);
    return (factors)__builtin_shufflevector(both, both, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                                            22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                            14, 30, 15, 31);
}

#endif
