#include "reference/rescale.h"

#include "reference/operand.h"

multiplier multiplier_of(double real) {
    multiplier result = {0};
    result.fraction = llround(frexp(clamp(real, 0, 0x1p60), &result.exponent) * 0x1p31);
    if (result.fraction == INT64_C(1) << 31) {
        result.fraction /= 2;
        result.exponent++;
    }
    return result.exponent < -31 ? (multiplier){0} : result;
}

int64_t divide_rounding(int64_t value, int64_t divisor) {
    return (value + (value < 0 ? -(divisor / 2) : divisor / 2)) / divisor;
}

/* Where LiteRT's integers would overflow, this is what they stand for. */
static int64_t rescale_in_real(int64_t value, multiplier by) {
    double product = ldexp((double)value * (double)by.fraction, by.exponent - 31);
    return llround(clamp(product, -0x1p60, 0x1p60));
}

int64_t rescale(int64_t value, multiplier by) {
    int left = by.exponent > 0 ? by.exponent : 0;
    if (left > 30 || fabs(ldexp((double)value, left)) > INT32_MAX)
        return rescale_in_real(value, by);
    int64_t high = (value * (INT64_C(1) << left) * by.fraction + (1 << 30)) >> 31;
    return divide_rounding(high, INT64_C(1) << (left - by.exponent));
}

int64_t rescale_wide(int64_t value, multiplier by) {
    int shift = 15 - by.exponent;
    if (shift < 1 || fabs((double)value) > 0x1p47)
        return rescale_in_real(value, by);
    int64_t fraction = clamp_integer((by.fraction + (1 << 15)) >> 16, 0, INT16_MAX);
    return (value * fraction + (INT64_C(1) << (shift - 1))) >> shift;
}
