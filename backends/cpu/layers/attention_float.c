/* The products and the softmax of a panel of queries, for each type of factor. */
#include "common/simd/math.h"
#include "common/simd/pipeline.h"
#include "cpu/gemm/factors.h"
#include "cpu/layers/attention_kernels.h"

enum { WIDEST = VEC_REGISTERS == 32 ? 4 : 2, TALLEST = 8 };

typedef struct tile_walk {
    size_t rows, row_step, depth, depth_step;
} tile_walk;

/* Rows past the last repeat it, and are not stored. */
SIMD_INLINE void multiply_tile(const cpu_panel_product *p, tile_walk walk, size_t first,
                               const size_t height, const size_t vectors) {
    const size_t columns = vectors * VEC_LANES, rows = walk.rows - first;
    const float *starts[TALLEST], *panel = p->panel;
    float *to = p->sums + first * columns;
    vec sums[TALLEST][4];
    SIMD_UNROLL
    for (size_t r = 0; r < height; r++) {
        size_t row = cpu_min(r, rows - 1);
        starts[r] = p->matrix.data + (first + row) * walk.row_step;
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = p->kept ? vec_load(to + row * columns + v * VEC_LANES) *
                                       vec_load(p->kept + v * VEC_LANES)
                                 : vec_zero();
    }
#ifdef SIMD_PIPELINES
    pipeline steps = pipeline_of_panel(panel, vectors * sizeof(vec),
                                       walk.depth_step * sizeof(float), walk.depth);
    SIMD_UNROLL
    for (size_t r = 0; r < height; r++)
        steps.rows.starts[r] = (uintptr_t)starts[r];
    pipeline_multiply(PIPELINE_FLOATS, (int)height, (int)vectors, &steps, sums);
#else
    const float *end = panel + walk.depth * columns;
    size_t k = 0;
    do {
        vec right[WIDEST];
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            right[v] = vec_load(panel + v * VEC_LANES);
            SIMD_KEEP_IN_REGISTER(right[v]);
        }
        SIMD_UNROLL
        for (size_t r = 0; r < height; r++) {
            factors left = factors_splat(cpu_f32_factors(starts[r] + k));
            SIMD_UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] = factors_add_products(left, (factors)right[v], sums[r][v]);
        }
        k += walk.depth_step;
    } while ((panel += columns) != end);
#endif
    SIMD_UNROLL
    for (size_t r = 0; r < height; r++) {
        if (r > 0 && r >= rows)
            break;
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++)
            vec_store(to + r * columns + v * VEC_LANES, sums[r][v]);
    }
}

/* Takes up to `count` lines off the front. */
static inline void fetch_lines(cpu_lines *lines, size_t count) {
    for (; count > 0 && lines->count > 0; count--) {
        for (size_t at = 0; at < lines->length * sizeof(float); at += CPU_LINE_BYTES)
            cpu_fetch_line((uintptr_t)lines->data + at);
        lines->data += --lines->count ? lines->step : 0;
    }
}

SIMD_INLINE void multiply_vectors(const cpu_panel_product *p, const size_t vectors) {
    enum { SHORT = 4 };
    const size_t height = vectors == WIDEST ? 6 : TALLEST;
    const cpu_lines *m = &p->matrix;
    tile_walk walk = p->transposed ? (tile_walk){m->length, 1, m->count, m->step}
                                   : (tile_walk){m->count, m->step, m->length, 1};
    cpu_lines ahead = p->ahead;
    size_t share = ahead.count ? cpu_divide_up(ahead.count, cpu_divide_up(walk.rows, height)) : 0;
    for (size_t first = 0; first < walk.rows;) {
        const size_t left = walk.rows - first;
        fetch_lines(&ahead, share);
        if (vectors == WIDEST && (left <= SHORT || (left > height && left <= 2 * (size_t)SHORT)))
            multiply_tile(p, walk, first, SHORT, vectors), first += SHORT;
        else
            multiply_tile(p, walk, first, height, vectors), first += height;
    }
}

static void multiply(const cpu_panel_product *product) {
    size_t vectors = product->columns / VEC_LANES;
    if (vectors == WIDEST)
        multiply_vectors(product, WIDEST);
    else if (vectors == 1 || WIDEST == 2)
        multiply_vectors(product, 1);
    else if (vectors == 2)
        multiply_vectors(product, 2);
    else
        multiply_vectors(product, WIDEST - 1);
}

/* The weights of one key for a vector of queries, which are added to their totals. */
SIMD_INLINE vec weigh(const float *scores, vec largest, float beta, vec *total) {
    vec weights = vec_exp2((vec_load(scores) - largest) * beta);
    *total += weights;
    return weights;
}

SIMD_INLINE void weigh_vectors(float *scores, size_t keys, size_t columns, float beta,
                               cpu_running_softmax *so_far, size_t column, const size_t vectors) {
    vec largest[WIDEST], totals[WIDEST];
    scores += column;
    SIMD_UNROLL
    for (size_t v = 0; v < vectors; v++)
        largest[v] = vec_load(so_far->largest + column + v * VEC_LANES), totals[v] = vec_zero();
    for (size_t key = 0; key < keys; key++) {
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++)
            largest[v] = vec_max(largest[v], vec_load(scores + key * columns + v * VEC_LANES));
    }
#ifdef FACTORS_ARE_NARROW
    for (size_t key = 0; key < keys; key += 2) {
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const float *from = scores + key * columns + v * VEC_LANES;
            vec first = weigh(from, largest[v], beta, &totals[v]);
            vec second =
                key + 1 < keys ? weigh(from + columns, largest[v], beta, &totals[v]) : vec_zero();
            vec_store(scores + key / 2 * columns + v * VEC_LANES, (vec)factors_zip(first, second));
        }
    }
#else
    for (size_t key = 0; key < keys; key++) {
        /* All are loaded before any is stored, so that an in-order core can overlap them. */
        vec weights[WIDEST];
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++)
            weights[v] =
                weigh(scores + key * columns + v * VEC_LANES, largest[v], beta, &totals[v]);
        SIMD_UNROLL
        for (size_t v = 0; v < vectors; v++)
            vec_store(scores + key * columns + v * VEC_LANES, weights[v]);
    }
#endif
    SIMD_UNROLL
    for (size_t v = 0; v < vectors; v++, column += VEC_LANES) {
        vec kept = vec_exp2((vec_load(so_far->largest + column) - largest[v]) * beta);
        vec_store(so_far->kept + column, kept);
        vec_store(so_far->largest + column, largest[v]);
        vec_store(so_far->total + column,
                  vec_fma(vec_load(so_far->total + column), kept, totals[v]));
    }
}

static void weigh_panel(float *scores, size_t keys, size_t columns, float beta,
                        cpu_running_softmax *so_far) {
    if (columns == (size_t)WIDEST * VEC_LANES)
        weigh_vectors(scores, keys, columns, beta * LOG2_E, so_far, 0, WIDEST);
    else
        for (size_t column = 0; column < columns; column += VEC_LANES)
            weigh_vectors(scores, keys, columns, beta * LOG2_E, so_far, column, 1);
}

CPU_TABLE(cpu_panel_kernels) = {(size_t)WIDEST * VEC_LANES, multiply, weigh_panel};
