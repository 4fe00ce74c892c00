/* A tile is one row of the result, so every multiplication loads its operand from the panel. That
 * is slower than a dense tile, and pays while the panel stays in the first-level cache. */
#include "train/kernels/sparse.h"

#include "common/sizes.h"
#include "train/kernels/lanes.h"
#include "train/kernels/nonzero.h"

#if VEC_LANES == 8

enum { NARROWEST = 4, WIDEST = 8, DEEPEST = 64, MOST_ROWS = 256 };

/* Some rows and terms of a product, and which of the terms each row needs. */
typedef struct block {
    train_product product;
    uint64_t needed[MOST_ROWS];
} block;

SIMD_INLINE unsigned nonzero_lanes(const float *values, size_t count) {
    return (unsigned)_mm256_movemask_ps((__m256)nonzero(values, count));
}

static float sample_density(const train_product *p) {
    enum { SAMPLES = 16 };
    const bool by_rows = p->a_step == 1;
    const size_t lines = by_rows ? p->rows : p->depth, length = by_rows ? p->depth : p->rows;
    int needed = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t line = lines * i / SAMPLES;
        size_t along = (length - VEC_LANES) * (i * 7 % SAMPLES) / (SAMPLES - 1);
        const float *values = p->a + line * (by_rows ? p->a_row : p->a_step) + along;
        needed += __builtin_popcount(nonzero_lanes(values, VEC_LANES));
    }
    return (float)needed / (float)(SAMPLES * VEC_LANES);
}

static void mark_rows(block *b) {
    const train_product *p = &b->product;
    const size_t depth = p->depth;
    for (size_t row = 0; row < p->rows; row++) {
        const float *a = p->a + row * p->a_row;
        uint64_t needed = 0;
        if (depth == DEEPEST) {
            SIMD_UNROLL
            for (size_t k = 0; k < DEEPEST; k += VEC_LANES)
                needed |= (uint64_t)nonzero_lanes(a + k, VEC_LANES) << k;
        } else {
            for (size_t k = 0; k < depth; k += VEC_LANES)
                needed |= (uint64_t)nonzero_lanes(a + k, depth - k) << k;
        }
        b->needed[row] = needed;
    }
}

SIMD_INLINE void store_row(int vectors, const train_product *p, size_t at, size_t column,
                           vec sums[WIDEST]) {
    float *c = p->c + at;
    if (p->accumulate) {
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] += vec_load(c + v * VEC_LANES);
    }
    if (p->input_clamp.input) {
        const train_input_clamp input_clamp = train_input_clamp_part(p->input_clamp, at, column);
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec input = vec_load(input_clamp.input + v * VEC_LANES);
            sums[v] = between(input, input_clamp.low, input_clamp.high, sums[v]);
            put_lanes(input_clamp.sums + v * VEC_LANES, sums[v], VEC_LANES, true);
        }
    }
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store(c + v * VEC_LANES, sums[v]);
}

SIMD_INLINE void multiply_strip(int vectors, const block *b, size_t column, float *panel) {
    const train_product p = b->product;
    const size_t width = (size_t)vectors * VEC_LANES;
    for (size_t k = 0; k < p.depth; k++) {
        SIMD_UNROLL
        for (size_t i = 0; i < width; i += VEC_LANES)
            vec_store(panel + k * width + i, vec_load(p.b + k * p.b_step + column + i));
    }
    for (size_t row = 0; row < p.rows; row++) {
        const float *a = p.a + row * p.a_row;
        vec sums[WIDEST] = {0};
        cpu_fetch_for(p.lookahead, p.depth * (size_t)vectors);
        for (uint64_t left = b->needed[row]; left; left &= left - 1) {
            const size_t k = (size_t)__builtin_ctzll(left);
            const vec factor = vec_splat(a[k * p.a_step]);
            const float *right = panel + k * width;
            SIMD_KEEP_SCALAR(right);
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[v] = vec_fma(factor, vec_load(right + v * VEC_LANES), sums[v]);
        }
        store_row(vectors, &p, row * p.c_row + column, column, sums);
    }
}

#define DEFINE_STRIP(vectors)                                                                      \
    static void strip_##vectors(const block *b, size_t column, float *panel) {                     \
        multiply_strip(vectors, b, column, panel);                                                 \
    }
DEFINE_STRIP(4)
DEFINE_STRIP(5)
DEFINE_STRIP(6)
DEFINE_STRIP(7)
DEFINE_STRIP(8)

static void multiply_block(block *b, size_t vectors, float *panel) {
    static void (*const strips[])(const block *, size_t, float *) = {strip_4, strip_5, strip_6,
                                                                     strip_7, strip_8};
    const train_product *p = &b->product;
    if (p->a_step == 1)
        mark_rows(b);
    else
        mark_columns(p->a, p->a_step, p->depth, p->rows, b->needed);
    for (size_t done = 0, left = cpu_divide_up(vectors, WIDEST); left > 0; left--) {
        size_t count = cpu_divide_up(vectors - done, left);
        strips[count - NARROWEST](b, done * VEC_LANES, panel);
        done += count;
    }
}

static size_t multiply(const train_product *p, float *panel, const ferry_cancel_flag *cancel) {
    enum { FEWEST = 24 };
    const size_t vectors = p->columns / VEC_LANES;
    const float densest = 0.65F;
    if (vectors < NARROWEST || p->rows < FEWEST || p->depth < FEWEST || sample_density(p) > densest)
        return 0;
    const size_t depth = cpu_divide_up(p->depth, cpu_divide_up(p->depth, DEEPEST));
    const size_t rows = cpu_divide_up(p->rows, cpu_divide_up(p->rows, MOST_ROWS));
    block b;
    b.product = *p;
    for (size_t row = 0; row < p->rows; row += rows) {
        b.product.rows = cpu_min(rows, p->rows - row);
        b.product.c = p->c + row * p->c_row;
        for (size_t k = 0; k < p->depth && !ferry_cancel_flag_is_set(cancel); k += depth) {
            b.product.depth = cpu_min(depth, p->depth - k);
            b.product.a = p->a + row * p->a_row + k * p->a_step;
            b.product.b = p->b + k * p->b_step;
            b.product.accumulate = p->accumulate || k > 0;
            b.product.input_clamp = train_input_clamp_part(
                k + depth < p->depth ? (train_input_clamp){0} : p->input_clamp, row * p->c_row, 0);
            multiply_block(&b, vectors, panel);
        }
    }
    return vectors * VEC_LANES;
}

CPU_TABLE(train_sparse_kernels) = {multiply};

#endif
