/* Multiplying an integer by a real number as LiteRT's reference kernels do, in fixed point. */
#ifndef FERRY_REFERENCE_RESCALE_H
#define FERRY_REFERENCE_RESCALE_H

#include <stdint.h>

/* The number fraction * 2^(exponent - 31), where the fraction is 0 or in [2^30, 2^31). */
typedef struct multiplier {
    int64_t fraction;
    int exponent;
} multiplier;

multiplier multiplier_of(double real);
/* Rounds twice: the product's high half, and then the shift. */
int64_t rescale(int64_t value, multiplier by);
/* For the 64-bit sums of int16 inputs: rounds once, with a fraction cut to 16 bits. */
int64_t rescale_wide(int64_t value, multiplier by);
/* Rounds halves away from zero. */
int64_t divide_rounding(int64_t value, int64_t divisor);

#endif
