/* How bytes are staged for the instructions that multiply four or eight of them at once. */
#ifndef FERRY_CPU_QUANT_QUADS_H
#define FERRY_CPU_QUANT_QUADS_H

#include "cpu/quant/product.h"
#include "cpu/quant/simd/integer.h"

#define DEPTH 4

SIMD_INLINE ivec stage_vector(const int8_t *from, int32_t flip) {
    return bytes_load(from, VEC_BYTES) ^ bytes_splat(flip + QUAD_OFFSET);
}

SIMD_INLINE ivec stage_padding(int32_t value) {
    return bytes_splat(value + QUAD_OFFSET);
}

#endif
