/* IEEE 754 binary16 and bfloat16, without relying on the processor or on subnormal arithmetic. */
#ifndef FERRY_BASE_HALF_H
#define FERRY_BASE_HALF_H

#include <stddef.h>
#include <stdint.h>

typedef union float_bits {
    float real;
    uint32_t bits;
} float_bits;

static inline float half_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7FFFU;
    float_bits small = {.real = (float)(int32_t)magnitude * 0x1p-24F};
    uint32_t rebased = (magnitude << 13U) + (magnitude >= 0x7C00U ? 224U << 23U : 112U << 23U);
    float_bits result = {.bits = (magnitude < 0x400U ? small.bits : rebased) |
                                 (uint32_t)(half & 0x8000U) << 16U};
    return result.real;
}

/* Rounds to nearest, ties to even. */
static inline uint16_t half_from_float(float real) {
    float_bits from = {.real = real};
    uint32_t sign = from.bits >> 16U & 0x8000U;
    from.bits &= 0x7FFFFFFFU;
    if (from.bits >= 0x47800000U)
        return (uint16_t)(sign | (from.bits > 0x7F800000U ? 0x7E00U : 0x7C00U));
    if (from.bits < 0x38800000U) {
        /* At 0.5 a float's last place is the smallest half, so this addition does the rounding. */
        from.real += 0.5F;
        return (uint16_t)(sign | (from.bits - 0x3F000000U));
    }
    return (uint16_t)(sign | (from.bits - (112U << 23U) + 0xFFFU + (from.bits >> 13U & 1U)) >> 13U);
}

static inline float bfloat_to_float(uint16_t bfloat) {
    return (float_bits){.bits = (uint32_t)bfloat << 16U}.real;
}

static inline uint16_t bfloat_from_float(float real) {
    uint32_t bits = (float_bits){.real = real}.bits;
    if ((bits & 0x7FFFFFFFU) > 0x7F800000U)
        return (uint16_t)(bits >> 16U | 0x40U);
    return (uint16_t)((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

void halves_to_floats(float *restrict to, const uint16_t *restrict from, size_t count);

#endif
