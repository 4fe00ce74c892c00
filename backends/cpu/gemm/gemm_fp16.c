/* The matrix product's micro-kernels in float16, within the bounds that scaled.h sets. A panel has
 * a row of halves for each term, so a vector holds eight columns. */
#include "common/simd/pipeline.h"
#include "cpu/gemm/gemm_tile.h"
#include "cpu/gemm/scaled.h"

typedef struct tile {
    progress at;
    const float *column_scales, *row_scales;
    size_t row_scale_step;
    vec bias[2 * WIDEST];
    /* The last terms' sums, as halves; and if there are others, their totals. */
    vec last[TALLEST * WIDEST], totals[2 * TALLEST * WIDEST];
    bool has_totals;
} tile;

SIMD_INLINE void widen(vec halves, vec floats[2]) {
    floats[0] = vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
    floats[1] = vcvt_high_f32_f16((float16x8_t)halves);
}

SIMD_INLINE void store_row(int vectors, bool ragged, const cpu_sink *sink, vec sums[2 * WIDEST]) {
    SIMD_UNROLL
    for (size_t v = 0, column = 0; v < 2 * (size_t)vectors; v++, column += VEC_LANES) {
        if (!ragged && sink->addend)
            sums[v] += vec_load(sink->addend + column);
        else if (ragged && sink->addend && column < sink->addend_columns)
            sums[v] += vec_load_up_to(sink->addend + column, sink->addend_columns - column);
    }
    if (sink->low > -INFINITY || sink->high < INFINITY) {
        SIMD_UNROLL
        for (int v = 0; v < 2 * vectors; v++)
            sums[v] = vec_clamp(sums[v], vec_splat(sink->low), vec_splat(sink->high));
    }
    SIMD_UNROLL
    for (size_t v = 0, column = 0; v < 2 * (size_t)vectors; v++, column += VEC_LANES) {
        if (!ragged)
            vec_store(sink->data + column, sums[v]);
        else if (column < sink->columns)
            vec_store_up_to(sink->data + column, sums[v], sink->columns - column);
    }
}

SIMD_INLINE void finish_rows(int vectors, bool ragged, size_t rows, tile *t) {
    cpu_sink sink = *t->at.sink;
    sink.data = t->at.output, sink.addend = t->at.addend;
    const bool has_totals = t->has_totals;
    const float *row_scale = t->row_scales;
    vec scales[2 * WIDEST];
    SIMD_UNROLL
    for (int v = 0; v < 2 * vectors; v++)
        scales[v] = vec_load(t->column_scales + v * VEC_LANES);
    for (size_t r = 0; r < rows; r++, row_scale += t->row_scale_step) {
        vec sums[2 * WIDEST];
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            widen(t->last[r * vectors + v], sums + 2 * v);
        if (has_totals) {
            SIMD_UNROLL
            for (int v = 0; v < 2 * vectors; v++)
                sums[v] += t->totals[2 * r * vectors + v];
        }
        if (__builtin_expect(*row_scale != 1, 0)) {
            SIMD_UNROLL
            for (int v = 0; v < 2 * vectors; v++)
                sums[v] = vec_fma(sums[v] * scales[v], vec_splat(*row_scale), t->bias[v]);
        } else {
            SIMD_UNROLL
            for (int v = 0; v < 2 * vectors; v++)
                sums[v] = vec_fma(sums[v], scales[v], t->bias[v]);
        }
        store_row(vectors, ragged, &sink, sums);
        sink.data += sink.row_step;
        sink.addend = sink.addend ? sink.addend + sink.addend_step : NULL;
    }
    t->at.output = sink.data, t->at.addend = sink.addend, t->row_scales = row_scale;
}

SIMD_INLINE void add_to_totals(int height, int vectors, vec sums[TALLEST][WIDEST], tile *t) {
    vec *total = t->totals;
    SIMD_UNROLL
    for (int i = 0; i < height * vectors; i += 2) {
        vec floats[4];
        const int count = i + 1 < height * vectors ? 2 : 1;
        SIMD_UNROLL
        for (int j = 0; j < count; j++)
            widen(sums[(i + j) / vectors][(i + j) % vectors], floats + 2 * j);
        SIMD_UNROLL
        for (int j = 0; j < 2 * count; j++)
            total[2 * i + j] += floats[j];
        SIMD_FORGET(total);
    }
}

SIMD_INLINE void sum_tile(int height, int vectors, tile *t) {
    progress *at = &t->at;
    const cpu_factor *starts[TALLEST], *weights = at->weights;
    const bool fetches = height > 2 && vectors > 1;
    SIMD_FORGET(at);
    look_ahead(height * vectors, fetches, at);
    find_rows(height, at, starts);
    first_run(at);
    if (t->has_totals) {
        SIMD_UNROLL
        for (int i = 0; i < 2 * height * vectors; i++)
            t->totals[i] = vec_zero();
    }
    for (size_t done = 0;;) {
        vec sums[TALLEST][WIDEST] = {0};
        size_t room = CPU_HALF_TERMS / 2;
        do {
            const size_t count = cpu_min(at->left->depth - done, room);
            pipeline p =
                pipeline_of_panel(weights, vectors * sizeof(vec), sizeof(float16_t), 2 * count);
            p.rows.at = (at->run + done) * sizeof *weights;
            SIMD_UNROLL
            for (int r = 0; r < height; r++)
                p.rows.starts[r] = (uintptr_t)starts[r];
            p.fetches = fetches;
            p.ahead = (cpu_fetcher){at->ahead, at->ahead_step / 2};
            pipeline_multiply(PIPELINE_HALVES, height, vectors, &p, sums);
            at->ahead = p.ahead.at;
            weights += count * vectors * CPU_HALF_LANES;
            room -= count;
            if ((done += count) == at->left->depth)
                done = 0, next_run(at);
        } while (room && weights != at->weights_end);
        if (weights == at->weights_end) {
            SIMD_UNROLL
            for (int i = 0; i < height * vectors; i++)
                t->last[i] = sums[i / vectors][i % vectors];
            return;
        }
        add_to_totals(height, vectors, sums, t);
    }
}

SIMD_INLINE void multiply(int vectors, const cpu_walk *left, cpu_panel right,
                          const cpu_sink *sink) {
    const size_t width = (size_t)vectors * CPU_HALF_LANES;
    tile t;
    begin(1, left, right, sink, &t.at);
    t.at.ahead_step *= 2 * (size_t)vectors;
    t.column_scales = right.scales;
    t.row_scale_step = !left->line_rows;
    t.row_scales = left->scales + left->first_row * t.row_scale_step;
    t.has_totals = 2 * left->depth * left->runs_across * left->runs_down > CPU_HALF_TERMS;
    for (size_t v = 0, column = 0; column < width; v++, column += VEC_LANES)
        t.bias[v] = sink->bias && column < sink->columns
                        ? vec_load_up_to(sink->bias + column, sink->columns - column)
                        : vec_zero();
    const bool ragged = sink->columns < width || (sink->addend && sink->addend_columns < width);
    while (t.at.rows_left) {
        const size_t rows = cpu_min(t.at.rows_left, TILE_ROWS(vectors));
        if (rows > 4)
            sum_tile(TILE_ROWS(vectors), vectors, &t);
        else if (rows > 1)
            sum_tile(4, vectors, &t);
        else
            sum_tile(1, vectors, &t);
        t.at.rows_left -= rows;
        SIMD_FORGET(&t);
        if (ragged)
            finish_rows(vectors, true, rows, &t);
        else
            finish_rows(vectors, false, rows, &t);
    }
}

#define DEFINE_MULTIPLY(vectors)                                                                   \
    static void multiply_##vectors(const cpu_walk *left, cpu_panel right, const cpu_sink *sink) {  \
        multiply(vectors, left, right, sink);                                                      \
    }
DEFINE_MULTIPLY(1)
DEFINE_MULTIPLY(2)
DEFINE_MULTIPLY(3)
DEFINE_MULTIPLY(4)

CPU_TABLE(cpu_gemm_kernels) = {
    .type = CPU_F16,
    .lanes = CPU_HALF_LANES,
    .widest = WIDEST,
    .tile_rows = {TILE_ROWS(1), TILE_ROWS(2), TILE_ROWS(3), TILE_ROWS(4)},
    .multiply = {multiply_1, multiply_2, multiply_3, multiply_4},
    .pack_scaled = cpu_pack_scaled,
    .narrow_scaled = cpu_narrow_scaled,
};
