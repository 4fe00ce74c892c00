/* Products of pairs of int16, which cannot saturate. Weights stay 8-bit until they are loaded. */
#include "cpu/quant/product.h"
#include "cpu/quant/simd/integer.h"

#define DEPTH 2
#define DEPTHWISE_OFFSET 128
#define dot dot_pairs
#define dot_splat dot_pairs_splat

SIMD_INLINE ivec stage_vector(const int8_t *from, int32_t flip) {
    return bytes_to_words(from) ^ words_splat(flip);
}

SIMD_INLINE ivec stage_padding(int32_t value) {
    return words_splat(value);
}

SIMD_INLINE ivec load_weights(const int8_t *from) {
    return pairs_arrange(bytes_to_words(from));
}

SIMD_INLINE ivec load_tap(const int32_t *from) {
    return pairs_arrange(ivec_load(from));
}

SIMD_INLINE void zip_rows(const ivec rows[2], ivec lanes[4]) {
    ivec first[2], second[2];
    bytes_zip(rows[0], (ivec){0}, first);
    bytes_zip(rows[1], (ivec){0}, second);
    words_zip(first[0], second[0], lanes);
    words_zip(first[1], second[1], lanes + 2);
}

#include "cpu/quant/product_kernels.h"
#include "cpu/quant/winograd_kernels.h"

static void interleave_int16(const quant_interleave *rows) {
    int32_t *lanes = fill_lanes(rows->lanes, (ivec){0}, rows->before);
    for (size_t run = 0; run < rows->runs; run++, lanes += rows->count) {
        for (size_t i = 0; i < rows->count; i += VEC_LANES) {
            size_t at = run * rows->stride + i * sizeof(int16_t);
            uvec first = (uvec)words_widen(rows->rows[0] + at, rows->count - i);
            uvec second = (uvec)words_widen(rows->rows[1] + at, rows->count - i);
            ivec_store(lanes + i, (ivec)((first & 0xffff) | second << 16));
        }
    }
    fill_lanes(lanes, (ivec){0}, rows->after);
}

CPU_TABLE(quant_gemm_kernels) = {
    VEC_LANES,      DEPTH,          VALUE_BYTES,      0,
    stage,          multiply_tiles, multiply_bundles, .winograd = WINOGRAD_KERNELS,
    multiply_floats};
CPU_TABLE(quant_depthwise_kernels) = {
    VEC_LANES,          DEPTH,          DEPTHWISE_OFFSET, interleave, interleave_int16,
    multiply_depthwise, multiply_window};
