/* IEEE float16 on the host, for which not every compiler has a type. */
#ifndef FERRY_OPENCL_STEPS_HALF_H
#define FERRY_OPENCL_STEPS_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Rounds to the nearest, and ties to even. What is finite stays so. */
static inline uint16_t to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    if (isnan(value))
        return sign | 0x7e00;
    if (fabsf(value) >= 65520.0F)
        return sign | (isinf(value) ? 0x7c00 : 0x7bff);
    if (fabsf(value) < 0x1p-14F)
        return sign | (uint32_t)lrintf(fabsf(value) * 0x1p24F);
    uint32_t rebased = magnitude - ((127U - 15U) << 23);
    return sign | (rebased + 0xfff + (rebased >> 13 & 1)) >> 13;
}

static inline float from_half(uint16_t bits) {
    uint32_t exponent = bits >> 10 & 31U, fraction = bits & 1023U;
    uint32_t wide = (exponent == 31 ? 255 : exponent + 127 - 15) << 23 | fraction << 13;
    float magnitude = (float)fraction * 0x1p-24F;
    if (exponent > 0)
        memcpy(&magnitude, &wide, sizeof wide);
    return bits >> 15 ? -magnitude : magnitude;
}

#endif
