/* What round_to_bytes() needs to know of an output. */
#ifndef FERRY_CPU_QUANT_SIMD_ROUNDING_H
#define FERRY_CPU_QUANT_SIMD_ROUNDING_H

#include <stdint.h>

/* An 8-bit format's numbers, repeated to fill a lane: `zero` as int16, and the others as int8. */
typedef struct quant_rounding {
    int32_t zero, low, high, flip;
} quant_rounding;

#endif
