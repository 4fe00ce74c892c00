/* Products of four bytes at once: VNNI, and Arm's dot product. */
#include "cpu/quant/quads.h"

#define DEPTHWISE_OFFSET QUAD_OFFSET
#define dot dot_quads
#define dot_splat dot_quads
#define load_tap ivec_load

SIMD_INLINE ivec load_weights(const int8_t *from) {
    return bytes_load(from, VEC_BYTES);
}

SIMD_INLINE void zip_rows(const ivec rows[4], ivec lanes[4]) {
    ivec first[2], second[2];
    bytes_zip(rows[0], rows[1], first);
    bytes_zip(rows[2], rows[3], second);
    words_zip(first[0], second[0], lanes);
    words_zip(first[1], second[1], lanes + 2);
}

#include "cpu/quant/product_kernels.h"
#include "cpu/quant/winograd_kernels.h"

#if VEC_LANES == 16
#include "cpu/quant/unzipped_kernels.h"
#else
#define unzip_bundles NULL
#define multiply_unzipped NULL
#endif

CPU_TABLE(quant_gemm_kernels) = {VEC_LANES,        DEPTH,          VALUE_BYTES,
                                 QUAD_OFFSET,      stage,          multiply_tiles,
                                 multiply_bundles, unzip_bundles,  multiply_unzipped,
                                 WINOGRAD_KERNELS, multiply_floats};
CPU_TABLE(quant_depthwise_kernels) = {
    VEC_LANES, DEPTH, QUAD_OFFSET, interleave, NULL, multiply_depthwise, multiply_window};
