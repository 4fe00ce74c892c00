/* Single instructions of 64-bit Arm that stay in the order in which they are written, for loops
 * that a little core must run without waiting. The compiler picks the registers, and no more. */
#ifndef FERRY_COMMON_SIMD_IN_ORDER_H
#define FERRY_COMMON_SIMD_IN_ORDER_H

#include "common/simd/simd.h"

#ifdef FERRY_COMMON_SIMD_NEON_64_H

/* Define `name(a, b)`, and `name(sum, a, b)` for an instruction that adds to its first operand. */
// NOLINTBEGIN(bugprone-macro-parentheses): an instruction must be a bare string
#define DEFINE_IN_ORDER(type, name, instruction)                                                   \
    SIMD_INLINE type name(type a, type b) {                                                        \
        type result;                                                                               \
        __asm__ volatile(instruction : "=w"(result) : "w"(a), "w"(b));                             \
        return result;                                                                             \
    }
#define DEFINE_SUM_IN_ORDER(type, name, instruction)                                               \
    SIMD_INLINE type name(type sum, type a, type b) {                                              \
        __asm__ volatile(instruction : "+w"(sum) : "w"(a), "w"(b));                                \
        return sum;                                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

#ifdef __ARM_FEATURE_DOTPROD
/* The last place of this float is 1. Where an integer under 2^22 has been added to its bits, a
 * subtraction converts that exactly, and big cores subtract much faster than they convert. */
static const vec sum_origin = {0x1.8p23F, 0x1.8p23F, 0x1.8p23F, 0x1.8p23F};

DEFINE_IN_ORDER(vec, subtract_in_order, "fsub %0.4s, %1.4s, %2.4s")
DEFINE_SUM_IN_ORDER(ivec, dot_quads_in_order, "sdot %0.4s, %1.16b, %2.16b")
#endif

SIMD_INLINE vec vec_copy_in_order(vec v) {
    vec copy;
    __asm__ volatile("mov %0.16b, %1.16b" : "=w"(copy) : "w"(v));
    return copy;
}

SIMD_INLINE uintptr_t add_in_order(uintptr_t at, uintptr_t step) {
    __asm__ volatile("add %0, %0, %1" : "+r"(at) : "rI"(step));
    return at;
}

SIMD_INLINE vec vec_load_in_order(const void *from) {
    return *(const volatile unaligned_vec *)from;
}

SIMD_INLINE ivec ivec_load_in_order(const void *from) {
    return *(const volatile unaligned_ivec *)from;
}

/* GCC makes those loads into moves if it sees that they are of a local variable. */
SIMD_INLINE const void *hidden_address(const void *local) {
    __asm__ volatile("" : "+r"(local) : : "memory");
    return local;
}

/* These three leave the result in the register of `v`. With few to spare, GCC would otherwise
 * choose another one, and move the result back at the end of the loop. */
SIMD_INLINE vec vec_reload_in_order(vec v, const float *from) {
    __asm__ volatile("ldr %q0, %1" : "+w"(v) : "Q"(*(const unaligned_vec *)from));
    return v;
}

SIMD_INLINE vec vec_min_in_order(vec v, vec high) {
    __asm__ volatile("fmin %0.4s, %0.4s, %1.4s" : "+w"(v) : "w"(high));
    return v;
}

SIMD_INLINE vec vec_max_in_order(vec v, vec low) {
    __asm__ volatile("fmax %0.4s, %0.4s, %1.4s" : "+w"(v) : "w"(low));
    return v;
}

#endif

#endif
