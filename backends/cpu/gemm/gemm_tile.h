/* What comes before and after the sums of a product's tile: finding its rows, and storing it. */
#ifndef FERRY_CPU_GEMM_GEMM_TILE_H
#define FERRY_CPU_GEMM_GEMM_TILE_H

#include "cpu/gemm/factors.h"

#include <math.h>

#if VEC_REGISTERS == 32
#define WIDEST 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 6 : 8)
#else
#define WIDEST 2
#define TILE_ROWS(vectors) ((vectors) == 2 ? 6 : 8)
#endif

enum { TALLEST = 8 };

/* A column of tiles in progress. It is kept in memory and read afresh by each stage of a tile,
 * as the rows' addresses leave no registers for it; a compiler would take vector registers. */
typedef struct progress {
    vec bias[WIDEST];
    const cpu_walk *left;
    const cpu_sink *sink;
    const cpu_factor *row, *line;
    size_t rows_left, rows_left_in_line;
    const cpu_factor *weights, *weights_end;
    size_t weight_step, run_floats;
    size_t run, runs_left_across, down_run;
    uintptr_t ahead; /* in the next panel, which the tiles fetch between them */
    size_t ahead_step;
    float *output;
    const float *addend;
    size_t last_lanes, addend_lanes[WIDEST];
    bool ragged, fetches_addend;
} progress;

/* Where partial loads and stores are too long to inline. */
static __attribute__((noinline)) void store_ragged(const vec *sums, size_t rows, size_t vectors,
                                                   progress *at) {
    const cpu_sink *sink = at->sink;
    vec low = vec_splat(sink->low), high = vec_splat(sink->high);
    for (size_t row = 0; row < rows; row++, at->output += sink->row_step) {
        for (size_t v = 0; v < vectors; v++) {
            vec sum = *sums++;
            if (at->addend && at->addend_lanes[v])
                sum += vec_load_up_to(at->addend + v * VEC_LANES, at->addend_lanes[v]);
            vec_store_up_to(at->output + v * VEC_LANES, vec_clamp(sum, low, high),
                            sink->columns - v * VEC_LANES);
        }
        if (at->addend)
            at->addend += sink->addend_step;
    }
}

SIMD_INLINE void add_addend(int height, int vectors, vec sums[TALLEST][CPU_WIDEST_PANEL],
                            size_t rows, progress *at) {
    const size_t step = at->sink->addend_step;
    const float *addend = at->addend;
    at->addend += rows * step;
    SIMD_UNROLL
    for (int r = 0; r < height; r++) {
        SIMD_KEEP_SCALAR(addend);
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] += VEC_FREE_MASKS
                              ? vec_load_partial(addend + v * VEC_LANES, at->addend_lanes[v])
                              : vec_load(addend + v * VEC_LANES);
        addend += (size_t)r + 1 < rows ? step : 0;
    }
}

SIMD_INLINE void store_tile(int height, int vectors, vec sums[TALLEST][CPU_WIDEST_PANEL],
                            progress *at) {
    const size_t rows = cpu_min((size_t)height, at->rows_left);
    at->rows_left -= rows;
    if (!VEC_FREE_MASKS && at->ragged) {
        vec spilled[TALLEST * WIDEST];
        SIMD_UNROLL
        for (int i = 0; i < height * vectors; i++)
            spilled[i] = sums[i / vectors][i % vectors];
        store_ragged(spilled, rows, (size_t)vectors, at);
        return;
    }
    if (at->addend)
        add_addend(height, vectors, sums, rows, at);
    const size_t step = at->sink->row_step, last_lanes = at->last_lanes;
    (void)last_lanes; /* unread without free masks */
    if (at->sink->low > -INFINITY) {
        SIMD_UNROLL
        for (int i = 0; i < height * vectors; i++)
            sums[i / vectors][i % vectors] =
                vec_max(vec_splat(at->sink->low), sums[i / vectors][i % vectors]);
    }
    if (at->sink->high < INFINITY) {
        SIMD_UNROLL
        for (int i = 0; i < height * vectors; i++)
            sums[i / vectors][i % vectors] =
                vec_min(vec_splat(at->sink->high), sums[i / vectors][i % vectors]);
    }
    float *to = at->output;
    at->output += rows * step;
    SIMD_UNROLL
    for (int r = 0; r < height; r++, to += step) {
        if (r > 0 && (size_t)r >= rows)
            break;
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec result = sums[r][v];
            if (VEC_FREE_MASKS && v == vectors - 1)
                vec_store_partial(to + v * VEC_LANES, result, last_lanes);
            else
                vec_store(to + v * VEC_LANES, result);
        }
    }
}

/* Rows past the last repeat it, and are not stored. */
SIMD_INLINE void find_rows(int height, progress *at, const cpu_factor *starts[TALLEST]) {
    const cpu_walk *left = at->left;
    const size_t step = left->row_step, rows = at->rows_left;
    size_t in_line = at->rows_left_in_line;
    const cpu_factor *row = at->row;
    if (__builtin_expect(in_line >= (size_t)height && rows >= (size_t)height, 1)) {
        SIMD_UNROLL
        for (int r = 0; r < height; r++, row += step)
            starts[r] = row;
        in_line -= (size_t)height;
    } else {
        SIMD_UNROLL
        for (int r = 0; r < height; r++) {
            starts[r] = row;
            if ((size_t)r + 1 >= rows)
                continue;
            row += step;
            if (--in_line == 0)
                row = at->line += left->line_step, in_line = left->line_rows;
        }
    }
    if (in_line == 0)
        row = at->line += left->line_step, in_line = left->line_rows;
    at->row = row;
    at->rows_left_in_line = in_line;
}

SIMD_INLINE void look_ahead(int multiplications, bool in_loop, progress *at) {
    cpu_lookahead *lookahead = at->sink->lookahead;
    if (__builtin_expect(!lookahead, 1))
        return;
    size_t turns = at->left->depth * at->left->runs_across * at->left->runs_down;
    if (in_loop) {
        cpu_fetcher ahead = cpu_begin_fetching(lookahead, turns, (size_t)multiplications, at);
        at->ahead = ahead.at, at->ahead_step = ahead.step;
    } else {
        cpu_fetch_for(lookahead, turns * (size_t)multiplications);
    }
}

SIMD_INLINE void first_run(progress *at) {
    at->run = at->down_run = 0;
    at->runs_left_across = at->left->runs_across;
}

SIMD_INLINE void next_run(progress *at) {
    at->run += at->left->across_step;
    if (--at->runs_left_across == 0) {
        at->run = at->down_run += at->left->down_step;
        at->runs_left_across = at->left->runs_across;
    }
}

SIMD_INLINE void begin(int vectors, const cpu_walk *left, cpu_panel right, const cpu_sink *sink,
                       progress *at) {
    const size_t width = (size_t)vectors * VEC_LANES;
    at->left = left;
    at->sink = sink;
    at->row = left->data + left->first_row * left->row_step;
    at->line = left->data;
    at->rows_left = left->rows;
    at->rows_left_in_line = left->line_rows ? left->line_rows - left->first_row : SIZE_MAX;
    at->weights = right.data;
    at->weight_step = right.step;
    at->run_floats = left->depth * right.step;
    at->weights_end = right.data + at->run_floats * left->runs_across * left->runs_down;
    at->ahead = (uintptr_t)(right.data + right.ahead);
    size_t tiles =
        cpu_min(left->rows / TILE_ROWS(vectors) + (left->rows % TILE_ROWS(vectors) > 2), 255);
    at->ahead_step =
        right.ahead ? (uint32_t)(width * sizeof(float)) / (uint32_t)cpu_max(tiles, 2) + 1 : 0;
    at->output = sink->data;
    at->addend = sink->addend;
    /* The processor does not foresee a narrow column of a wide tensor. */
    at->fetches_addend = sink->addend && sink->addend_step > 2 * width;
    at->last_lanes = sink->columns + VEC_LANES - width;
    at->ragged = sink->columns < width || (sink->addend && sink->addend_columns < width);
    SIMD_UNROLL
    for (size_t v = 0, column = 0; v < (size_t)vectors; v++, column += VEC_LANES) {
        at->bias[v] =
            sink->bias ? vec_load_up_to(sink->bias + column, sink->columns - column) : vec_zero();
        if (sink->addend)
            at->addend_lanes[v] =
                cpu_min(cpu_max(sink->addend_columns, column) - column, VEC_LANES);
    }
}

#endif
