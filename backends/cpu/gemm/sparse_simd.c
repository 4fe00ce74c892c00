#include "common/simd/simd.h"
#include "cpu/gemm/sparse.h"

#include <math.h>

#if VEC_LANES >= 8

#include "cpu/gemm/sparse_terms.h"

enum {
    WIDEST = 4,
    PANEL = VEC_REGISTERS == 32 ? 4 : 2, /* vectors; a tile spans panels that are narrower */
    NARROWEST = PANEL == 4 ? 2 : 3,
    /* So many terms' weights fill half of the first-level cache, where the tiles share them. */
    SLICE = 16384 / (WIDEST * sizeof(vec)),
    FEWEST_TILES = 3,
};

/* A column of tiles in progress. */
typedef struct progress {
    vec bias[WIDEST], sums[MOST_TILES][HEIGHT * WIDEST]; /* between slices */
    const uint8_t *lists[MOST_TILES];
    const block *block;
    const cpu_sink *sink;
    const float *weights[2]; /* of the slice, in each panel */
    uintptr_t ahead[2];
    size_t ahead_lines; /* what each tile fetches of the next slice */
    bool plain;         /* the sink and its addend have whole vectors */
} progress;

static __attribute__((noinline)) void store_ragged(const vec *sums, size_t vectors,
                                                   const cpu_sink *sink, cpu_range rows) {
    vec low = vec_splat(sink->low), high = vec_splat(sink->high);
    for (size_t row = rows.begin; row < rows.end; row++) {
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

SIMD_INLINE void store_tile(size_t vectors, vec *sums, const cpu_sink *sink, size_t row) {
    if (sink->addend) {
        const float *addend = sink->addend + row * sink->addend_step;
        SIMD_UNROLL
        for (size_t i = 0; i < HEIGHT * vectors; i++)
            sums[i] += vec_load(addend + i / vectors * sink->addend_step + i % vectors * VEC_LANES);
    }
    if (sink->low > -INFINITY) {
        SIMD_UNROLL
        for (size_t i = 0; i < HEIGHT * vectors; i++)
            sums[i] = vec_max(vec_splat(sink->low), sums[i]);
    }
    if (sink->high < INFINITY) {
        SIMD_UNROLL
        for (size_t i = 0; i < HEIGHT * vectors; i++)
            sums[i] = vec_min(vec_splat(sink->high), sums[i]);
    }
    const size_t step = sink->row_step;
    float *to = sink->data + row * step;
    SIMD_UNROLL
    for (size_t i = 0; i < HEIGHT * vectors; i++)
        vec_store(to + i / vectors * step + i % vectors * VEC_LANES, sums[i]);
}

SIMD_INLINE void fetch_ahead(size_t vectors, progress *at, size_t tile, bool last) {
    const cpu_sink *sink = at->sink;
    for (size_t i = 0; i < at->ahead_lines; i++) {
        SIMD_UNROLL
        for (size_t panel = 0; panel * PANEL < vectors; panel++)
            cpu_fetch_line(at->ahead[panel] + (tile * at->ahead_lines + i) * CPU_LINE_BYTES);
    }
    if (last && sink->addend) {
        SIMD_UNROLL
        for (size_t r = 0; r < HEIGHT; r++) {
            SIMD_UNROLL
            for (size_t column = 0; column < vectors * VEC_LANES; column += 16)
                __builtin_prefetch(sink->addend + (tile * HEIGHT + r) * sink->addend_step + column);
        }
    }
}

SIMD_INLINE void multiply_slice(size_t vectors, progress *at, size_t offset, bool first,
                                bool last) {
    const size_t near = cpu_min(vectors, PANEL), far = vectors - near;
    for (size_t tile = 0; tile < at->block->tiles; tile++) {
        fetch_ahead(vectors, at, tile, last);
        const uint8_t *term = at->lists[tile] + 1, *end = term + term[-1];
        at->lists[tile] = end;
        cpu_fetch_for(at->sink->lookahead, (size_t)(end - term) * HEIGHT * vectors);
        const float *starts[HEIGHT], *weights[2] = {at->weights[0], at->weights[1]};
        SIMD_UNROLL
        for (size_t r = 0; r < HEIGHT; r++) {
            starts[r] = at->block->starts[tile * HEIGHT + r] + offset;
            SIMD_KEEP_SCALAR(starts[r]);
        }
        vec sums[HEIGHT * WIDEST];
        SIMD_UNROLL
        for (size_t i = 0; i < HEIGHT * vectors; i++)
            sums[i] = first ? at->bias[i % vectors] : at->sums[tile][i];
        for (; term != end; term++) {
            const size_t k = *term;
            vec x[HEIGHT];
            SIMD_UNROLL
            for (size_t r = 0; r < HEIGHT; r++)
                x[r] = vec_splat(starts[r][k]);
            SIMD_UNROLL
            for (size_t v = 0; v < vectors; v++) {
                vec w = vec_load(v < near ? weights[0] + (k * near + v) * VEC_LANES
                                          : weights[1] + (k * far + v - near) * VEC_LANES);
                SIMD_KEEP_IN_REGISTER(w);
                SIMD_UNROLL
                for (size_t r = 0; r < HEIGHT; r++)
                    sums[r * vectors + v] = vec_fma(w, x[r], sums[r * vectors + v]);
            }
        }
        SIMD_FORGET(at);
        cpu_range rows = {tile * HEIGHT, cpu_min((tile + 1) * HEIGHT, at->block->rows)};
        if (last && at->plain && rows.end - rows.begin == HEIGHT) {
            store_tile(vectors, sums, at->sink, rows.begin);
            continue;
        }
        SIMD_UNROLL
        for (size_t i = 0; i < HEIGHT * vectors; i++)
            at->sums[tile][i] = sums[i];
        if (last)
            store_ragged(at->sums[tile], vectors, at->sink, rows);
    }
}

/* `panels` is where the columns' weights begin. */
SIMD_INLINE void multiply_columns(size_t vectors, const block *b, const cpu_packing *packing,
                                  const float *panels, size_t first_depth, const cpu_sink *sink) {
    const size_t near = cpu_min(vectors, PANEL) * VEC_LANES, width = vectors * VEC_LANES;
    const size_t steps[2] = {near, width - near}, panel_floats = near * packing->depth;
    progress at;
    at.block = b;
    at.sink = sink;
    at.plain = sink->columns == width && (!sink->addend || sink->addend_columns == width);
    at.ahead_lines =
        (uint32_t)(b->slice * near / 16 + b->tiles - 1) / (uint32_t)cpu_max(b->tiles, 1);
    for (size_t v = 0, column = 0; v < vectors; v++, column += VEC_LANES)
        at.bias[v] =
            sink->bias ? vec_load_up_to(sink->bias + column, sink->columns - column) : vec_zero();
    for (size_t tile = 0; tile < b->tiles; tile++)
        at.lists[tile] = b->lists + tile * b->list_bytes;
    size_t depth = first_depth;
    for (slicer s = first_slice(b), next; s.terms; depth += s.terms, s = next) {
        next = next_slice(b, s);
        for (size_t i = 0; i * PANEL < vectors; i++) {
            const float *panel = panels + i * panel_floats;
            size_t ahead = next.terms ? (depth + s.terms) * steps[i]
                                      : width * packing->depth + first_depth * steps[i];
            at.weights[i] = panel + depth * steps[i];
            at.ahead[i] = (uintptr_t)panel + ahead * sizeof(float);
        }
        multiply_slice(vectors, &at, s.offset, depth == first_depth, !next.terms);
    }
}

#define DEFINE_COLUMNS(vectors)                                                                    \
    static __attribute__((noinline)) void columns_##vectors(                                       \
        const block *b, const cpu_packing *packing, const float *panels, size_t first_depth,       \
        const cpu_sink *sink) {                                                                    \
        multiply_columns(vectors, b, packing, panels, first_depth, sink);                          \
    }
DEFINE_COLUMNS(2)
DEFINE_COLUMNS(3)
DEFINE_COLUMNS(4)

/* The end of the columns that make tiles wide enough. */
static size_t end_of_tiles(const cpu_packing *packing, cpu_range columns, size_t width) {
    size_t end = columns.end;
    if (packing->paired_run && end == packing->columns)
        end = cpu_max(columns.begin, (cpu_panel_count(packing) - 1) * packing->width);
    size_t rest = (uint32_t)(end - columns.begin) % (uint32_t)width;
    return cpu_vectors_in(packing, rest) < NARROWEST ? end - rest : end;
}

static __attribute__((noinline)) bool multiply_blocks(const cpu_packing *packing,
                                                      const cpu_walk *left, const float *packed,
                                                      size_t first_depth, cpu_range columns,
                                                      size_t width, const cpu_sink *sink) {
    block b;
    b.left = left;
    const size_t longest =
        SLICE * WIDEST / cpu_vectors_in(packing, cpu_min(width, columns.end - columns.begin));
    const size_t slices = cpu_divide_up(left->depth, cpu_min(longest, 240));
    b.slice = cpu_round_up(cpu_divide_up(left->depth, slices), VEC_LANES);
    b.list_bytes = (left->depth + slices) * left->runs_across * left->runs_down + VEC_LANES;
    const size_t most_tiles = cpu_min(LIST_BYTES / b.list_bytes, MOST_TILES);
    if (most_tiles < FEWEST_TILES)
        return false;
    const size_t blocks = cpu_divide_up(left->rows, most_tiles * HEIGHT);
    const size_t block_rows = cpu_round_up(cpu_divide_up(left->rows, blocks), HEIGHT);
    for (size_t row = 0; row < left->rows && !ferry_cancel_flag_is_set(packing->cancel);
         row += block_rows) {
        b.rows = cpu_min(block_rows, left->rows - row);
        b.tiles = cpu_divide_up(b.rows, HEIGHT);
        find_rows(left, row, b.rows, b.tiles * HEIGHT, b.starts);
        list_terms(&b);
        for (size_t column = columns.begin; column < columns.end; column += width) {
            cpu_sink part = cpu_sink_part(sink, row, column, cpu_min(width, columns.end - column));
            size_t vectors = cpu_vectors_in(packing, part.columns);
            (vectors == 4 ? columns_4
             : vectors == 3
                 ? columns_3
                 : columns_2)(&b, packing, packed + column * packing->depth, first_depth, &part);
        }
    }
    return true;
}

static size_t multiply(const cpu_packing *packing, const cpu_walk *left, const float *packed,
                       size_t first_depth, cpu_range columns, const cpu_sink *sink) {
    /* Above this share of terms, listing them and the shorter tiles cost more than they save. */
    const float densest = 0.8F;
    if (left->depth_step != 1 || left->depth < 32 || left->rows < FEWEST_TILES * HEIGHT ||
        cpu_vectors_in(packing, columns.end - columns.begin) < NARROWEST)
        return columns.begin;
    if (sample_density(left) > densest)
        return columns.begin;
    const size_t width = packing->width * (WIDEST / PANEL);
    columns.end = end_of_tiles(packing, columns, width);
    bool done = columns.end > columns.begin &&
                multiply_blocks(packing, left, packed, first_depth, columns, width, sink);
    return done ? columns.end : columns.begin;
}

CPU_TABLE(cpu_sparse_kernels) = {multiply};

#endif
