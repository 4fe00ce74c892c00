#include "cpu/gemm/factors.h"
#include "cpu/gemm/one_row.h"

static size_t list(const cpu_factor *values, size_t depth, uint32_t *positions) {
    size_t count = 0, k = 0;
#if VEC_LANES == 16
    ivec ahead = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (; k + VEC_LANES <= depth; k += VEC_LANES, ahead += VEC_LANES) {
        /* By its bits, as a pair of bfloat16 can look like a denormal. */
        vmask set = _mm512_test_epi32_mask((__m512i)factors_load(values + k),
                                           (__m512i)ivec_splat(INT32_MAX));
        _mm512_storeu_si512(positions + count, _mm512_maskz_compress_epi32(set, (__m512i)ahead));
        count += (size_t)__builtin_popcount(set);
    }
#endif
    for (; k < depth; k++) {
        uint32_t bits;
        memcpy(&bits, values + k, sizeof bits);
        positions[count] = (uint32_t)k;
        count += bits << 1 != 0;
    }
    return count;
}

SIMD_INLINE void add_term(int vectors, const cpu_sparse_row *row, size_t term,
                          const cpu_factor *panel, vec *sums) {
    size_t k = row->positions[term];
    factors x = factors_splat(row->values + k);
    const cpu_factor *weights = panel + k * (size_t)vectors * VEC_LANES;
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = factors_add_products(x, factors_load(weights + v * VEC_LANES), sums[v]);
}

/* Several sets of sums hide the latency of an addition. In a deep panel each has a part to itself,
 * as main memory serves a few streams faster than one. */
SIMD_INLINE void multiply(int vectors, const cpu_sparse_row *row, const cpu_factor *panel,
                          float *to) {
    enum { SETS = 4, SHORTEST_STREAM = 128 };
    vec sums[SETS][CPU_WIDEST_PANEL] = {0};
    const size_t turns = row->count / SETS;
    const size_t apart = turns < SHORTEST_STREAM ? 1 : turns, step = apart == 1 ? SETS : 1;
    for (size_t term = 0; term < turns * step; term += step) {
        SIMD_UNROLL
        for (size_t set = 0; set < SETS; set++)
            add_term(vectors, row, term + set * apart, panel, sums[set]);
    }
    for (size_t term = turns * SETS; term < row->count; term++)
        add_term(vectors, row, term, panel, sums[0]);
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store(to + v * VEC_LANES, (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]));
}

#define DEFINE_MULTIPLY(vectors)                                                                   \
    static void multiply_##vectors(const cpu_sparse_row *row, const cpu_factor *panel,             \
                                   float *sums) {                                                  \
        multiply(vectors, row, panel, sums);                                                       \
    }
DEFINE_MULTIPLY(1)
DEFINE_MULTIPLY(2)
DEFINE_MULTIPLY(3)
DEFINE_MULTIPLY(4)

CPU_TABLE(cpu_one_row_kernels) = {list, {multiply_1, multiply_2, multiply_3, multiply_4}};
