/* The matrix product's micro-kernels: one template, for each panel width and tile height, and for
 * each type of factor. */
#include "common/simd/pipeline.h"
#include "cpu/gemm/gemm_tile.h"

#ifdef SIMD_PIPELINES
/* Returns the weights after those of the run. */
SIMD_INLINE const cpu_factor *add_run(int height, int vectors, bool fetches,
                                      const cpu_factor *const starts[TALLEST],
                                      const cpu_factor *weights, progress *at,
                                      vec sums[TALLEST][CPU_WIDEST_PANEL]) {
    pipeline p = pipeline_of_panel(weights, at->weight_step * sizeof *weights,
                                   at->left->depth_step * sizeof *weights, at->left->depth);
    p.rows.at = at->run * sizeof *weights;
    SIMD_UNROLL
    for (int r = 0; r < height; r++)
        p.rows.starts[r] = (uintptr_t)starts[r];
    p.fetches = fetches;
    p.ahead = (cpu_fetcher){at->ahead, at->ahead_step};
    pipeline_multiply(PIPELINE_FLOATS, height, vectors, &p, sums);
    at->ahead = p.ahead.at;
    return weights + at->run_floats;
}
#else
SIMD_INLINE const cpu_factor *add_run(int height, int vectors, bool fetches,
                                      const cpu_factor *const starts[TALLEST],
                                      const cpu_factor *weights, progress *at,
                                      vec sums[TALLEST][CPU_WIDEST_PANEL]) {
    uintptr_t ahead = at->ahead;
    const size_t depth_step = at->left->depth_step, step = at->weight_step;
    const cpu_factor *end = weights + at->run_floats;
    size_t k = at->run;
    do {
        factors w[WIDEST];
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            w[v] = factors_load(weights + v * VEC_LANES);
        if (fetches) {
            cpu_fetch_line(ahead);
            if (vectors * VEC_LANES > 32)
                cpu_fetch_line(ahead + CPU_LINE_BYTES);
            ahead += at->ahead_step;
        }
        SIMD_UNROLL
        for (int r = 0; r < height; r++) {
            factors x = factors_splat(starts[r] + k);
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = factors_add_products(w[v], x, sums[r][v]);
        }
        k += depth_step;
        weights += step;
    } while (weights != end);
    at->ahead = ahead;
    return weights;
}
#endif

SIMD_INLINE void multiply_tile(int height, int vectors, progress *at) {
    const cpu_factor *starts[TALLEST];
    SIMD_FORGET(at);
    if (at->fetches_addend) {
        const float *addend = at->addend;
        for (int r = 0; r < height; r++, addend += at->sink->addend_step) {
            SIMD_UNROLL
            for (int column = 0; column < vectors * VEC_LANES; column += 16)
                __builtin_prefetch(addend + column);
        }
    }
    const bool fetches = height > 2 && vectors > 1;
    look_ahead(height * vectors, fetches, at);
    find_rows(height, at, starts);
    vec sums[TALLEST][CPU_WIDEST_PANEL];
    SIMD_UNROLL
    for (int i = 0; i < height * vectors; i++)
        sums[i / vectors][i % vectors] = at->bias[i % vectors];
    first_run(at);
    const cpu_factor *weights = at->weights;
    for (;;) {
        SIMD_FORGET(at);
        weights = add_run(height, vectors, fetches, starts, weights, at, sums);
        SIMD_FORGET(at);
        if (weights == at->weights_end)
            break;
        next_run(at);
    }

    store_tile(height, vectors, sums, at);
}

SIMD_INLINE void multiply(int vectors, const cpu_walk *left, cpu_panel right,
                          const cpu_sink *sink) {
    progress at;
    begin(vectors, left, right, sink, &at);
    while (at.rows_left > 4)
        multiply_tile(TILE_ROWS(vectors), vectors, &at);
    if (at.rows_left > 2)
        multiply_tile(4, vectors, &at);
    else if (at.rows_left == 2)
        multiply_tile(2, vectors, &at);
    else if (at.rows_left == 1)
        multiply_tile(1, vectors, &at);
}

#if VEC_LANES == 16

SIMD_INLINE void add_pairs(int halves, bool odd_end, const cpu_factor *const starts[TALLEST],
                           size_t k, const cpu_factor *weights,
                           vec pairs[TALLEST][CPU_WIDEST_PANEL]) {
    factors w[WIDEST];
    SIMD_UNROLL
    for (int h = 0; h < halves; h++)
        w[h] = factors_load(weights + h * VEC_LANES);
    SIMD_UNROLL
    for (int r = 0; r < TALLEST; r++) {
        factors x = odd_end ? factors_splat(starts[r] + k) : factors_splat_pair(starts[r] + k);
        SIMD_UNROLL
        for (int h = 0; h < halves; h++)
            pairs[r][h] = factors_add_products(w[h], x, pairs[r][h]);
    }
}

SIMD_INLINE void multiply_pairs(int halves, const cpu_walk *left, cpu_panel right,
                                const cpu_sink *sink) {
    const int vectors = (halves + 1) / 2;
    const size_t step = (size_t)halves * VEC_LANES;
    progress at;
    begin(vectors, left, (cpu_panel){right.data}, sink, &at);
    while (at.rows_left) {
        const cpu_factor *starts[TALLEST];
        SIMD_FORGET(&at);
        look_ahead(TALLEST * halves / 2, false, &at);
        find_rows(TALLEST, &at, starts);
        vec sums[TALLEST][CPU_WIDEST_PANEL];
        SIMD_UNROLL
        for (int i = 0; i < TALLEST * WIDEST; i++)
            sums[i / WIDEST][i % WIDEST] = vec_zero();
        const cpu_factor *weights = at.weights;
        size_t run = 0, runs = at.left->runs_down * at.left->runs_across;
        first_run(&at);
        do {
            size_t k = run, last = run + at.left->depth - 1;
            do
                add_pairs(halves, false, starts, k, weights, sums), weights += step;
            while ((k += 2) < last);
            if (k == last)
                add_pairs(halves, true, starts, k, weights, sums), weights += step;
            SIMD_FORGET(&at);
            if (at.left->runs_across == 1) {
                run += at.left->down_step;
            } else {
                next_run(&at);
                run = at.run;
            }
        } while (--runs);
        SIMD_UNROLL
        for (int i = 0; i < TALLEST * vectors; i++) {
            int r = i / vectors, v = i % vectors;
            sums[r][v] =
                vec_add_pairs(sums[r][2 * v], sums[r][2 * v + (2 * v + 1 < halves)]) + at.bias[v];
        }
        store_tile(TALLEST, vectors, sums, &at);
    }
}

#define DEFINE_PAIRS(halves)                                                                       \
    static void pairs_##halves(const cpu_walk *left, cpu_panel right, const cpu_sink *sink) {      \
        multiply_pairs(halves, left, right, sink);                                                 \
    }
DEFINE_PAIRS(1)
DEFINE_PAIRS(2)
DEFINE_PAIRS(3)

#endif

#ifdef FACTORS_ARE_NARROW
static void narrow(const float *from, size_t row_step, size_t rows, size_t count, cpu_factor *to) {
    if (row_step == count && count % 2 == 0)
        count *= rows, rows = 1;
    const size_t rest = count % (2 * VEC_LANES), whole = count - rest;
    const size_t first = cpu_min(rest, VEC_LANES), pairs = cpu_factor_count(FACTOR_TYPE, rest);
    for (; rows; rows--, from += row_step, to += pairs) {
        for (size_t k = 0; k < whole; k += 2 * VEC_LANES, to += VEC_LANES)
            vec_store(&to->f32,
                      (vec)factors_narrow(vec_load(from + k), vec_load(from + k + VEC_LANES)));
        if (rest) {
            vec second =
                rest > first ? vec_load_partial(from + whole + first, rest - first) : vec_zero();
            vec_store_partial(&to->f32,
                              (vec)factors_narrow(vec_load_partial(from + whole, first), second),
                              pairs);
        }
    }
}

static void narrow_down(const float *from, size_t row_step, size_t rows, size_t count,
                        cpu_factor *to) {
    for (size_t row = 0; row < rows; row += 2) {
        for (size_t i = 0; i < count; i += VEC_LANES, to += VEC_LANES) {
            const float *upper = from + row * row_step + i;
            vec lower = row + 1 < rows ? vec_load_up_to(upper + row_step, count - i) : vec_zero();
            vec_store(&to->f32, (vec)factors_zip(vec_load_up_to(upper, count - i), lower));
        }
    }
}

#else

SIMD_INLINE void multiply_series(int vectors, const cpu_series *series) {
    const int height = TILE_ROWS(vectors);
    const float *starts[TALLEST], *weights = series->right;
    SIMD_UNROLL
    for (size_t r = 0; r < TALLEST; r++)
        starts[r] = series->left + cpu_min(r, series->rows - 1) * series->row_step;
    float *to = series->products;
    for (size_t k = 0; k < series->count * series->left_step;) {
        cpu_fetch_for(series->lookahead, (size_t)(height * vectors) * series->depth);
        vec sums[TALLEST][CPU_WIDEST_PANEL] = {0};
#ifdef SIMD_PIPELINES
        pipeline p =
            pipeline_of_panel(weights, vectors * sizeof(vec), sizeof(float), series->depth);
        p.rows.at = k * sizeof(float);
        SIMD_UNROLL
        for (int r = 0; r < height; r++)
            p.rows.starts[r] = (uintptr_t)starts[r];
        pipeline_multiply(PIPELINE_FLOATS, height, vectors, &p, sums);
        k += series->depth, weights += series->depth * vectors * VEC_LANES;
#else
        size_t end = k + series->depth;
        do {
            vec w[WIDEST];
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++, weights += VEC_LANES)
                w[v] = vec_load(weights);
            SIMD_UNROLL
            for (int r = 0; r < height; r++) {
                vec x = vec_splat(starts[r][k]);
                SIMD_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = vec_fma(w[v], x, sums[r][v]);
            }
        } while (++k != end);
#endif
        SIMD_UNROLL
        for (int i = 0; i < height * vectors; i++)
            vec_store(to + i * VEC_LANES, sums[i / vectors][i % vectors]);
        SIMD_FORGET(series);
        k += series->left_step - series->depth;
        to += series->product_step;
    }
}

#define DEFINE_SERIES(vectors)                                                                     \
    static void series_##vectors(const cpu_series *series) {                                       \
        multiply_series(vectors, series);                                                          \
    }
DEFINE_SERIES(1)
DEFINE_SERIES(2)
#if WIDEST == 4
DEFINE_SERIES(3)
DEFINE_SERIES(4)
#endif

#endif

#define DEFINE_MULTIPLY(vectors)                                                                   \
    static void multiply_##vectors(const cpu_walk *left, cpu_panel right, const cpu_sink *sink) {  \
        multiply(vectors, left, right, sink);                                                      \
    }
DEFINE_MULTIPLY(1)
DEFINE_MULTIPLY(2)
#if WIDEST == 4
DEFINE_MULTIPLY(3)
DEFINE_MULTIPLY(4)
#endif

SIMD_INLINE void transpose_square(const float *from, size_t from_step, size_t depth, size_t columns,
                                  float *to, size_t to_step) {
    vec square[VEC_LANES];
    SIMD_UNROLL
    for (size_t i = 0; i < VEC_LANES; i++)
        square[i] = i < columns ? vec_load_up_to(from + i * from_step, depth) : vec_zero();
    vec_transpose(square);
    SIMD_UNROLL
    for (size_t i = 0; i < VEC_LANES; i++)
        if (i < depth)
            vec_store(to + i * to_step, square[i]);
}

static void pack(cpu_matrix from, size_t depth, size_t columns, float *panel, size_t step) {
    if (from.column_step == 1) {
        for (size_t k = 0; k < depth; k++)
            for (size_t n = 0; n < columns; n += VEC_LANES)
                vec_store(panel + k * step + n,
                          vec_load_up_to(from.data + k * from.row_step + n, columns - n));
        return;
    }
    for (size_t n = 0; n < columns; n += VEC_LANES) {
        for (size_t k = 0; k < depth; k += VEC_LANES) {
            const float *corner = from.data + n * from.column_step + k;
            float *to = panel + k * step + n;
            if (k + VEC_LANES <= depth && n + VEC_LANES <= columns)
                transpose_square(corner, from.column_step, VEC_LANES, VEC_LANES, to, step);
            else
                transpose_square(corner, from.column_step, depth - k, columns - n, to, step);
        }
    }
}

CPU_TABLE(cpu_gemm_kernels) = {
    .type = FACTOR_TYPE,
    .lanes = VEC_LANES,
    .widest = WIDEST,
    .tile_rows = {TILE_ROWS(1), TILE_ROWS(2), TILE_ROWS(3), TILE_ROWS(4)},
#if WIDEST == 4
    .multiply = {multiply_1, multiply_2, multiply_3, multiply_4},
#else
    .multiply = {multiply_1, multiply_2},
#endif
#if defined(FACTORS_ARE_NARROW)
    .narrow = narrow,
    .narrow_down = narrow_down,
#elif WIDEST == 4
    .series = {series_1, series_2, series_3, series_4},
#else
    .series = {series_1, series_2},
#endif
#if VEC_LANES == 16
    .multiply_pairs = {pairs_1, pairs_2, pairs_3},
#endif
    .pack = pack,
};
