/* Puts a register tile's sums into a quant_gemm's sink. */
#ifndef FERRY_CPU_QUANT_GEMM_STORE_H
#define FERRY_CPU_QUANT_GEMM_STORE_H

#include "cpu/quant/product.h"
#include "cpu/quant/simd/integer.h"

/* The tile's vectors are narrowed four at a time, whichever rows they belong to. */
SIMD_INLINE void store_bytes(const quant_sink *sink, ivec sums[][4], size_t row, size_t column,
                             int rows, int panels, size_t last_count) {
    int8_t *to = (int8_t *)sink->data + row * sink->stride + column;
    vec scales[4];
    SIMD_UNROLL
    for (int p = 0; p < panels; p++)
        scales[p] = vec_load(sink->scales + column + p * VEC_LANES);
    SIMD_UNROLL
    for (int first = 0; first < rows * panels; first += 4) {
        vec steps[4];
        SIMD_UNROLL
        for (int i = 0; i < 4; i++) {
            int at = first + i < rows * panels ? first + i : first;
            steps[i] = vec_from_int(sums[at / panels][at % panels]) * scales[at % panels];
        }
        ivec bytes = round_to_bytes(steps, &sink->rounding);
        if (panels < 3 && first + 4 <= rows * panels && last_count == VEC_LANES &&
            sink->stride == (size_t)panels * VEC_LANES) {
            bytes_store(to + first * VEC_LANES, bytes, VEC_BYTES);
            continue;
        }
        if (panels == 4) {
            bytes_store(to + first / 4 * sink->stride, bytes, 3 * VEC_LANES + last_count);
            continue;
        }
        SIMD_UNROLL
        for (int i = 0; i < 4; i++) {
            int r = (first + i) / panels, p = (first + i) % panels;
            if (r < rows)
                piece_store(to + r * sink->stride + p * VEC_LANES, bytes, i,
                            p == panels - 1 ? last_count : VEC_LANES);
        }
    }
}

SIMD_INLINE void store_tile(const quant_gemm *gemm, ivec sums[][4], size_t row, size_t panel,
                            int rows, int panels) {
    quant_sink sink = gemm->sink;
    size_t column = panel * VEC_LANES,
           last_count = gemm->columns - column - (panels - 1) * VEC_LANES;
    if (!sink.scales) {
        int32_t *to = (int32_t *)sink.data + row * sink.stride + column;
        SIMD_UNROLL
        for (int r = 0; r < rows; r++, to += sink.stride) {
            SIMD_UNROLL
            for (int p = 0; p < panels; p++)
                ivec_store(to + p * VEC_LANES, sums[r][p]);
        }
    } else if (last_count < VEC_LANES && (VEC_FREE_MASKS || panels == 1)) {
        store_bytes(&sink, sums, row, column, rows, panels, last_count);
    } else {
        store_bytes(&sink, sums, row, column, rows, panels, VEC_LANES);
    }
}

#endif
