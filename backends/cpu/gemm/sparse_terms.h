/* Finds the terms of a sparse product that are not zero in all the rows of a tile. For vectors of
 * eight lanes or more. */
#ifndef FERRY_CPU_GEMM_SPARSE_TERMS_H
#define FERRY_CPU_GEMM_SPARSE_TERMS_H

#include "common/simd/simd.h"
#include "cpu/gemm/gemm.h"

enum { HEIGHT = 3, MOST_TILES = 24, LIST_BYTES = 24576 };

/* Some rows, and the terms that each tile of them needs. */
typedef struct block {
    const cpu_walk *left;
    size_t rows, tiles;
    size_t slice;      /* terms, in all but the last slice of a run */
    size_t list_bytes; /* of a tile */
    const float *starts[MOST_TILES * HEIGHT];
    /* For each tile and slice: a count, and as many positions in the slice. */
    uint8_t lists[LIST_BYTES];
} block;

#if VEC_LANES == 16

SIMD_INLINE unsigned nonzero_lanes(ivec bits) {
    return _mm512_test_epi32_mask((__m512i)bits, (__m512i)ivec_splat(INT32_MAX));
}

SIMD_INLINE void store_positions(uint8_t *to, unsigned lanes, size_t first) {
    ivec all = (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + (int32_t)first;
    ivec chosen = (ivec)_mm512_maskz_compress_epi32((vmask)lanes, (__m512i)all);
    typedef uint8_t byte_lanes __attribute__((vector_size(VEC_LANES)));
    byte_lanes positions = __builtin_convertvector(chosen, byte_lanes);
    memcpy(to, &positions, sizeof positions);
}

#else

SIMD_INLINE unsigned nonzero_lanes(ivec bits) {
    return (unsigned)_mm256_movemask_ps((__m256)((bits & INT32_MAX) > 0));
}

/* A table, because PEXT is very slow before Zen 3. An entry has a byte for each set bit. */
#define BITS_BELOW(m, bit) __builtin_popcount((m) & ((1U << (bit)) - 1))
#define PLACE(m, bit) ((uint64_t)((m) >> (bit)&1) * (bit) << 8 * BITS_BELOW(m, bit))
#define SET_BITS(m)                                                                                \
    (PLACE(m, 1) | PLACE(m, 2) | PLACE(m, 3) | PLACE(m, 4) | PLACE(m, 5) | PLACE(m, 6) |           \
     PLACE(m, 7))
#define TIMES_4(m) SET_BITS(m), SET_BITS((m) + 1), SET_BITS((m) + 2), SET_BITS((m) + 3)
#define TIMES_16(m) TIMES_4(m), TIMES_4((m) + 4), TIMES_4((m) + 8), TIMES_4((m) + 12)
#define TIMES_64(m) TIMES_16(m), TIMES_16((m) + 16), TIMES_16((m) + 32), TIMES_16((m) + 48)

SIMD_INLINE void store_positions(uint8_t *to, unsigned lanes, size_t first) {
    static const uint64_t set_bits[256] = {TIMES_64(0U), TIMES_64(64U), TIMES_64(128U),
                                           TIMES_64(192U)};
    uint64_t positions = set_bits[lanes] + first * 0x0101010101010101U;
    memcpy(to, &positions, sizeof positions);
}

#endif

SIMD_INLINE unsigned needed_terms(const float *const *starts, size_t k, size_t count) {
    ivec bits = {0};
    SIMD_UNROLL
    for (size_t r = 0; r < HEIGHT; r++)
        bits |= vec_bits(vec_load_up_to(starts[r] + k, count));
    return nonzero_lanes(bits);
}

/* Rows past the last repeat it. */
static void find_rows(const cpu_walk *left, size_t first, size_t count, size_t room,
                      const float **starts) {
    size_t in_line = left->first_row + first;
    const float *line = &left->data->f32;
    if (left->line_rows && in_line >= left->line_rows) {
        line += in_line / left->line_rows * left->line_step;
        in_line %= left->line_rows;
    }
    for (size_t r = 0; r < count; r++) {
        starts[r] = line + in_line * left->row_step;
        if (++in_line == left->line_rows)
            in_line = 0, line += left->line_step;
    }
    for (size_t r = count; r < room; r++)
        starts[r] = starts[count - 1];
}

/* The share of terms that are needed, judged by the middle run of a few tiles. */
static float sample_density(const cpu_walk *left) {
    enum { SAMPLES = 4, LONGEST = 64 };
    const size_t length = cpu_min(left->depth, LONGEST) / VEC_LANES * VEC_LANES;
    const size_t middle =
        left->runs_down / 2 * left->down_step + left->runs_across / 2 * left->across_step;
    size_t needed = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        const float *starts[HEIGHT];
        size_t odd = 2 * i + 1, k = middle + (left->depth - length) * i / (SAMPLES - 1);
        find_rows(left, (left->rows - HEIGHT) * odd / SAMPLES / 2, HEIGHT, HEIGHT, starts);
        for (size_t end = k + length; k < end; k += VEC_LANES)
            needed += (size_t)__builtin_popcount(needed_terms(starts, k, VEC_LANES));
        /* Most operands have no zeros at all. */
        if (needed == length && i == 0)
            return 1;
    }
    return (float)needed / (float)(SAMPLES * length);
}

/* Goes through the slices of a row. */
typedef struct slicer {
    size_t down, across, begin; /* in runs, and in the run */
    size_t offset, terms;       /* in the row; no terms are left at its end */
} slicer;

SIMD_INLINE slicer first_slice(const block *b) {
    return (slicer){.terms = cpu_min(b->slice, b->left->depth)};
}

SIMD_INLINE slicer next_slice(const block *b, slicer s) {
    const cpu_walk *left = b->left;
    if ((s.begin += s.terms) == left->depth) {
        s.begin = 0;
        if (++s.across == left->runs_across)
            s.across = 0, s.down++;
    }
    s.offset = s.down * left->down_step + s.across * left->across_step + s.begin;
    s.terms = s.down < left->runs_down ? cpu_min(b->slice, left->depth - s.begin) : 0;
    return s;
}

static void list_terms(block *b) {
    for (size_t tile = 0; tile < b->tiles; tile++) {
        uint8_t *to = b->lists + tile * b->list_bytes;
        for (slicer s = first_slice(b); s.terms; s = next_slice(b, s)) {
            const float *starts[HEIGHT];
            SIMD_UNROLL
            for (size_t r = 0; r < HEIGHT; r++)
                starts[r] = b->starts[tile * HEIGHT + r] + s.offset;
            uint8_t *count = to++;
            for (size_t k = 0; k < s.terms; k += VEC_LANES) {
                unsigned lanes = needed_terms(starts, k, s.terms - k);
                store_positions(to, lanes, k);
                to += __builtin_popcount(lanes);
            }
            *count = (uint8_t)(to - count - 1);
        }
    }
}

#endif
