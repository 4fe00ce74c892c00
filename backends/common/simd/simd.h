/* One vector type and its operations, for whichever instruction set this file is compiled for.
 *
 * `vec` holds VEC_LANES floats and `ivec` as many int32; C's operators (+ - * / & | ^ << >>) work
 * on both, lane by lane. A `vmask` is the result of a comparison. There are VEC_REGISTERS
 * registers. No address needs more alignment than its element's. Each instruction set's header has:
 *
 *   vec_splat(x)
 *   vec_load_partial(p, n), vec_store_partial(p, v, n)   the first n <= VEC_LANES lanes; the others
 *                                load as zero, and no memory is touched for them
 *   vec_fma(a, b, c)             a * b + c, rounded once or twice
 *   vec_min(a, b), vec_max(a, b) NaN if b is; unspecified if only a is
 *   vec_sqrt, vec_floor, vec_ceil, vec_round (ties to even)
 *   vec_less, vec_less_equal, vec_equal, vec_select(mask, if_set, if_clear)
 *   vec_round_to_int(v)          ties to even; unspecified beyond int32
 *   ivec_min, ivec_max
 *   vec_sum(v), vec_largest(v)   across the lanes
 *   vec_sums_reach_zero(four)    whether each of four vectors has a sum of 0 or more
 *   vec_transpose(rows)          of VEC_LANES vectors, in place */
#ifndef FERRY_COMMON_SIMD_SIMD_H
#define FERRY_COMMON_SIMD_SIMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SIMD_INLINE static inline __attribute__((always_inline))
/* Goes before a loop whose count is a constant, so that arrays of vectors become registers. Code
 * that is instrumented or emulated would only take minutes longer to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(CPU_EMULATED)
#define SIMD_UNROLL
#elif defined(__clang__)
#define SIMD_UNROLL _Pragma("clang loop unroll(full)")
#else
#define SIMD_UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(CPU_PORTABLE)
#include "common/simd/portable.h"
#elif defined(__AVX512F__) || defined(CPU_EMULATED)
#include "common/simd/avx512.h"
#elif defined(__AVX2__)
#include "common/simd/avx2.h"
#elif defined(__ARM_NEON)
#include "common/simd/neon.h"
#else
#include "common/simd/portable.h"
#endif

/* Whether a partial load or store costs no more than a whole one. */
#define VEC_FREE_MASKS (VEC_LANES == 16)

/* Keep the compiler from loading a vector again for each use, and from hoisting what it can work
 * out from an integer into more registers than there are. */
#if defined(__AVX2__) && !defined(CPU_PORTABLE)
#define SIMD_KEEP_IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define SIMD_KEEP_IN_REGISTER(v) (void)(v)
#endif
/* Little Arm cores run in order, so there a long formula takes this many vectors side by side. */
#ifdef FERRY_COMMON_SIMD_NEON_64_H
#define VEC_ABREAST 4
#else
#define VEC_ABREAST 1
#define vec_fma_in_order vec_fma
#endif
#define SIMD_KEEP_SCALAR(x) __asm__ volatile("" : "+r"(x))
/* Makes the compiler store what lies at a pointer, and read it again when it is next needed. */
#define SIMD_FORGET(pointer) __asm__ volatile("" : : "m"(*(pointer)), "X"(pointer) : "memory")

typedef int32_t unaligned_ivec __attribute__((vector_size(sizeof(vec)), aligned(4), may_alias));
typedef float unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(4), may_alias));

SIMD_INLINE vec vec_zero(void) {
    return (vec){0};
}

SIMD_INLINE vec vec_load(const float *from) {
    return *(const unaligned_vec *)from;
}

SIMD_INLINE void vec_store(float *to, vec v) {
    *(unaligned_vec *)to = v;
}

/* The first `count` lanes, or all if there are fewer. */
SIMD_INLINE vec vec_load_up_to(const float *from, size_t count) {
    return count >= VEC_LANES ? vec_load(from) : vec_load_partial(from, count);
}

SIMD_INLINE void vec_store_up_to(float *to, vec v, size_t count) {
    if (count >= VEC_LANES)
        vec_store(to, v);
    else
        vec_store_partial(to, v, count);
}

/* Keeps a NaN. */
SIMD_INLINE vec vec_clamp(vec v, vec low, vec high) {
    return vec_min(high, vec_max(low, v));
}

SIMD_INLINE ivec vec_bits(vec v) {
    return (ivec)v;
}

SIMD_INLINE vec vec_from_bits(ivec bits) {
    return (vec)bits;
}

SIMD_INLINE vec vec_abs(vec v) {
    return vec_from_bits(vec_bits(v) & INT32_MAX);
}

SIMD_INLINE vec vec_from_int(ivec v) {
    return __builtin_convertvector(v, vec);
}

SIMD_INLINE ivec vec_truncate_to_int(vec v) {
    return __builtin_convertvector(v, ivec);
}

/* Maps VEC_ABREAST vectors, which lie `step` floats apart, by a formula in `x`. */
#define VEC_MAP_ABREAST(to, from, step, x, formula)                                                \
    do {                                                                                           \
        vec abreast[VEC_ABREAST];                                                                  \
        SIMD_UNROLL                                                                                \
        for (size_t nth = 0; nth < VEC_ABREAST; nth++) {                                           \
            const vec x = vec_load((from) + nth * (step));                                         \
            abreast[nth] = (formula);                                                              \
        }                                                                                          \
        SIMD_UNROLL                                                                                \
        for (size_t nth = 0; nth < VEC_ABREAST; nth++)                                             \
            vec_store((to) + nth * (step), abreast[nth]);                                          \
    } while (0)

#ifndef VEC_HAS_NO_DIVISION
/* a / b within a few units in the last place, where 1 / b is not subnormal. */
SIMD_INLINE vec vec_divide_roughly(vec a, vec b) {
    return a / b;
}
#endif

SIMD_INLINE float vec_smallest(vec v) {
    return -vec_largest(-v);
}

SIMD_INLINE ivec ivec_splat(int32_t x) {
    return (ivec){0} + x;
}

SIMD_INLINE ivec ivec_load(const int32_t *from) {
    return *(const unaligned_ivec *)from;
}

SIMD_INLINE void ivec_store(int32_t *to, ivec v) {
    *(unaligned_ivec *)to = v;
}

SIMD_INLINE ivec ivec_load_partial(const int32_t *from, size_t count) {
    return vec_bits(vec_load_partial((const float *)from, count));
}

SIMD_INLINE void ivec_store_partial(int32_t *to, ivec v, size_t count) {
    vec_store_partial((float *)to, vec_from_bits(v), count);
}

#endif
