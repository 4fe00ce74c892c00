/* The kernels for unzipped bundles, on AVX-512 VNNI. Include product_kernels.h first. */
#ifndef FERRY_CPU_QUANT_UNZIPPED_KERNELS_H
#define FERRY_CPU_QUANT_UNZIPPED_KERNELS_H

/* Zipping rotates the six bits of a byte's place by two, so two more undo it. */
static void unzip_bundles(int8_t *weights, size_t bytes) {
    for (const int8_t *end = weights + bytes; weights < end; weights += DEPTH * VEC_BYTES) {
        ivec vectors[DEPTH], zipped[DEPTH];
        memcpy(vectors, weights, sizeof vectors);
        zip_rows(vectors, zipped);
        zip_rows(zipped, vectors);
        memcpy(weights, vectors, sizeof vectors);
    }
}

/* Lists the values that are not zero and where their weights lie, filled up to whole steps. */
SIMD_INLINE size_t list_values(const int8_t *staged, size_t length, uint32_t *offsets,
                               int8_t *values) {
    typedef int8_t byte_lanes __attribute__((vector_size(VEC_LANES)));
    ivec places = (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * (int)VEC_BYTES;
    size_t count = 0;
    for (size_t k = 0; k < length; k += VEC_LANES, places += (int)VEC_BYTES * VEC_LANES) {
        __m512i wide = (__m512i)piece_widen(staged + k, length - k);
        vmask set = _mm512_test_epi32_mask(wide, wide);
        ivec kept = (ivec)_mm512_maskz_compress_epi32(set, wide);
        byte_lanes bytes = __builtin_convertvector(kept, byte_lanes);
        memcpy(values + count, &bytes, sizeof bytes);
        _mm512_storeu_si512(offsets + count, _mm512_maskz_compress_epi32(set, (__m512i)places));
        count += (size_t)__builtin_popcount(set);
    }
    memset(values + count, 0, DEPTH);
    memset(offsets + count, 0, DEPTH * sizeof *offsets);
    return count;
}

static void multiply_unzipped(const quant_gemm *gemm, uint32_t *scratch) {
    const size_t length = gemm->steps * DEPTH;
    int8_t *values = (int8_t *)(scratch + length + VEC_LANES);
    const size_t count = list_values(gemm->staged, length, scratch, values);
    for (size_t panel = 0; panel * VEC_LANES < gemm->columns; panel += QUANT_BUNDLE_PANELS) {
        const int8_t *weights = gemm->weights + panel * gemm->panel_bytes;
        ivec sums[1][QUANT_BUNDLE_PANELS];
        SIMD_UNROLL
        for (size_t p = 0; p < QUANT_BUNDLE_PANELS; p++)
            sums[0][p] = ivec_load(gemm->starts + (panel + p) * VEC_LANES);
        for (size_t term = 0; term < count; term += DEPTH) {
            ivec rows[DEPTH], lanes[QUANT_BUNDLE_PANELS];
            int32_t quad;
            memcpy(&quad, values + term, sizeof quad);
            SIMD_UNROLL
            for (size_t i = 0; i < DEPTH; i++) {
                rows[i] = load_weights(weights + scratch[term + i]);
                SIMD_KEEP_IN_REGISTER(rows[i]);
            }
            zip_rows(rows, lanes);
            SIMD_UNROLL
            for (size_t p = 0; p < QUANT_BUNDLE_PANELS; p++)
                sums[0][p] = dot_splat(sums[0][p], ivec_splat(quad), lanes[p]);
        }
        store_tile(gemm, sums, 0, panel, 1, QUANT_BUNDLE_PANELS);
    }
}

#endif
