/* The matrix product's micro-kernels: one template, for each panel width and tile height. */
#include "cpu/conv/gemm.h"
#include "cpu/simd/simd.h"

#if VEC_REGISTERS == 32
#define WIDEST 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 6 : 8)
#else
#define WIDEST 2
#define TILE_ROWS(vectors) ((vectors) == 2 ? 6 : 8)
#endif

enum { TALLEST = 8, LINE_FLOATS = 16 };

/* Where a column of tiles has got to. */
typedef struct progress {
    const float *row, *line;
    size_t rows_left_in_line, done;
    size_t ahead, ahead_end;
} progress;

static inline size_t lanes_from(size_t column, size_t columns) {
    return column < columns ? cpu_min(columns - column, VEC_LANES) : 0;
}

/* For a ragged tile, where partial loads and stores are too long to inline. */
static __attribute__((noinline, unused)) void
store_ragged(const vec *sums, size_t rows, size_t vectors, const cpu_sink *sink, size_t first_row) {
    vec low = vec_splat(sink->low), high = vec_splat(sink->high);
    for (size_t row = first_row; row < first_row + rows; row++) {
        for (size_t column = 0; column < vectors * VEC_LANES; column += VEC_LANES) {
            vec sum = *sums++;
            if (sink->addend && column < sink->addend_columns)
                sum += vec_load_up_to(sink->addend + row * sink->addend_step + column,
                                      sink->addend_columns - column);
            vec_store_up_to(sink->data + row * sink->row_step + column, vec_clamp(sum, low, high),
                            sink->columns - column);
        }
    }
}

SIMD_INLINE void store_tile(int height, int vectors, vec sums[TALLEST][WIDEST], size_t rows,
                            const cpu_sink *sink, size_t first_row) {
    const size_t width = (size_t)vectors * VEC_LANES;
    if (!VEC_FREE_MASKS &&
        (sink->columns < width || (sink->addend && sink->addend_columns < width))) {
        vec spilled[TALLEST * WIDEST];
        SIMD_UNROLL
        for (int i = 0; i < height * vectors; i++)
            spilled[i] = sums[i / vectors][i % vectors];
        store_ragged(spilled, rows, (size_t)vectors, sink, first_row);
        return;
    }
    if (sink->addend) {
        const float *addend = sink->addend + first_row * sink->addend_step;
        SIMD_UNROLL
        for (int r = 0; r < height; r++) {
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++) {
                size_t column = (size_t)v * VEC_LANES;
                sums[r][v] += VEC_FREE_MASKS
                                  ? vec_load_partial(addend + column,
                                                     lanes_from(column, sink->addend_columns))
                                  : vec_load(addend + column);
            }
            addend += (size_t)r + 1 < rows ? sink->addend_step : 0;
        }
    }
    const size_t step = sink->row_step, last_lanes = sink->columns + VEC_LANES - width;
    const vec low = vec_splat(sink->low), high = vec_splat(sink->high);
    float *to = sink->data + first_row * step;
    SIMD_UNROLL
    for (int r = 0; r < height; r++, to += step) {
        if ((size_t)r >= rows)
            break;
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec result = vec_clamp(sums[r][v], low, high);
            if (VEC_FREE_MASKS && v == vectors - 1)
                vec_store_partial(to + v * VEC_LANES, result, last_lanes);
            else
                vec_store(to + v * VEC_LANES, result);
        }
    }
}

/* Rows past the last repeat it, and are not stored. */
SIMD_INLINE void find_rows(int height, const cpu_walk *left, size_t rows, progress *at,
                           const float *starts[TALLEST]) {
    if (at->rows_left_in_line > (size_t)height && rows == (size_t)height) {
        SIMD_UNROLL
        for (int r = 0; r < height; r++, at->row += left->row_step)
            starts[r] = at->row;
        at->rows_left_in_line -= (size_t)height;
        return;
    }
    SIMD_UNROLL
    for (int r = 0; r < height; r++) {
        if (r > 0 && (size_t)r >= rows) {
            starts[r] = starts[r - 1];
            continue;
        }
        starts[r] = at->row;
        at->row += left->row_step;
        if (--at->rows_left_in_line == 0) {
            at->row = at->line += left->line_step;
            at->rows_left_in_line = left->line_rows;
        }
    }
}

SIMD_INLINE void multiply_tile(int height, int vectors, const cpu_walk *left, cpu_panel right,
                               const vec *bias, const cpu_sink *sink, progress *at) {
    const size_t rows = cpu_min((size_t)height, left->rows - at->done);
    const float *starts[TALLEST];
    find_rows(height, left, rows, at, starts);
    vec sums[TALLEST][WIDEST];
    SIMD_UNROLL
    for (int i = 0; i < height * vectors; i++)
        sums[i / vectors][i % vectors] = bias[i % vectors];

    /* Each of the first tiles fetches one cache line of every row of the next panel. */
    const size_t ahead = at->ahead < at->ahead_end ? at->ahead : 0;
    at->ahead += LINE_FLOATS;
    const float *weights = right.data;
    size_t down = 0, across = 0;
    do {
        size_t k = down * left->down_step + across * left->across_step;
        const float *end = weights + left->depth * right.step;
        do {
            vec w[WIDEST];
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++)
                w[v] = vec_load(weights + v * VEC_LANES);
            if (height > 1)
                __builtin_prefetch(weights + ahead, 0, 2);
            SIMD_UNROLL
            for (int r = 0; r < height; r++) {
                vec x = vec_splat(starts[r][k]);
                SIMD_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = vec_fma(w[v], x, sums[r][v]);
            }
            k += left->depth_step;
            weights += right.step;
        } while (weights != end);
        if (++across == left->runs_across)
            across = 0, down++;
    } while (down < left->runs_down);
    store_tile(height, vectors, sums, rows, sink, at->done);
    at->done += rows;
}

SIMD_INLINE void multiply(int vectors, const cpu_walk *left, cpu_panel right,
                          const cpu_sink *sink) {
    vec bias[WIDEST];
    for (size_t v = 0; v < (size_t)vectors; v++)
        bias[v] = sink->bias
                      ? vec_load_up_to(sink->bias + v * VEC_LANES, sink->columns - v * VEC_LANES)
                      : vec_zero();
    progress at = {.row = left->data + left->first_row * left->row_step,
                   .line = left->data,
                   .rows_left_in_line =
                       left->line_rows ? left->line_rows - left->first_row : SIZE_MAX,
                   .ahead = right.ahead,
                   .ahead_end = right.ahead ? right.ahead + (size_t)vectors * VEC_LANES : 0};
    while (at.done + 4 < left->rows)
        multiply_tile(TILE_ROWS(vectors), vectors, left, right, bias, sink, &at);
    if (at.done + 2 < left->rows)
        multiply_tile(4, vectors, left, right, bias, sink, &at);
    else if (at.done + 1 < left->rows)
        multiply_tile(2, vectors, left, right, bias, sink, &at);
    else if (at.done < left->rows)
        multiply_tile(1, vectors, left, right, bias, sink, &at);
}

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
    .lanes = VEC_LANES,
    .widest = WIDEST,
    .tile_rows = {TILE_ROWS(1), TILE_ROWS(2), TILE_ROWS(3), TILE_ROWS(4)},
#if WIDEST == 4
    .multiply = {multiply_1, multiply_2, multiply_3, multiply_4},
#else
    .multiply = {multiply_1, multiply_2},
#endif
    .pack = pack,
};
