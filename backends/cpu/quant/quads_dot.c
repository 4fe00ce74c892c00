/* Products of four bytes at once: VNNI, and Arm's dot product. */
#include "cpu/quant/product.h"
#include "cpu/quant/simd/integer.h"

#ifdef QUADS_ARE_EXACT

#define DEPTH 4
#define dot dot_quads
#define dot_splat dot_quads
#define load_tap ivec_load

SIMD_INLINE ivec stage_vector(const int8_t *from, int32_t flip) {
    return bytes_load(from, VEC_BYTES) ^ bytes_splat(flip + QUAD_OFFSET);
}

SIMD_INLINE ivec stage_padding(int32_t value) {
    return bytes_splat(value + QUAD_OFFSET);
}

SIMD_INLINE ivec load_weights(const int8_t *from) {
    return bytes_load(from, VEC_BYTES);
}

SIMD_INLINE ivec interleave_vector(const int8_t *const rows[4], size_t count, int32_t flip) {
    return pieces_to_quads(rows, count) ^ bytes_splat(flip + QUAD_OFFSET);
}

#include "cpu/quant/product_kernels.h"

CPU_TABLE(quant_quad_kernels) = {
    .gemm = {VEC_LANES, DEPTH, TILE_PANELS, VALUE_BYTES, QUAD_OFFSET, stage, multiply_tiles},
    .depthwise = {VEC_LANES, DEPTH, QUAD_OFFSET, interleave, NULL, multiply_depthwise},
};

#else
CPU_TABLE(quant_quad_kernels) = {0};
#endif
