#include "train/kernels/product.h"

#include "cpu/simd/simd.h"

#define MOST_ROWS 8
#define MOST_VECTORS (VEC_REGISTERS == 32 ? 4 : 2)
/* The sums leave registers for a row of b and a value of a. */
#define ROWS_WITH(vectors) ((vectors) == MOST_VECTORS ? 6 : MOST_ROWS)

SIMD_INLINE vec load_lanes(const float *from, size_t lanes) {
    return lanes == VEC_LANES ? vec_load(from) : vec_load_partial(from, lanes);
}

SIMD_INLINE void put_lanes(float *to, vec sum, size_t lanes, bool accumulate) {
    if (accumulate)
        sum += load_lanes(to, lanes);
    vec_store_up_to(to, sum, lanes);
}

typedef struct fetcher {
    uintptr_t at, step;
} fetcher;

/* Takes what a loop of so many turns will fetch. With nothing left, it stays on `idle`. */
SIMD_INLINE fetcher begin_fetching(train_lookahead *lookahead, size_t turns, size_t step,
                                   const void *idle) {
    if (!lookahead || lookahead->count == 0 || turns == 0)
        return (fetcher){(uintptr_t)idle, 0};
    size_t last = lookahead->count - 1;
    fetcher made = {lookahead->ranges[last].at, step};
    size_t left = lookahead->ranges[last].end - made.at;
    lookahead->ranges[last].at += turns * step;
    if (turns * step >= left) {
        made.step = left / turns;
        lookahead->count--;
    }
    return made;
}

SIMD_INLINE void fetch(fetcher *f) {
    __builtin_prefetch((const void *)f->at, 0, 2); // NOLINT(performance-no-int-to-ptr)
    f->at += f->step;
}

SIMD_INLINE void multiply_tile(const train_product *product, size_t row, size_t column, int rows,
                               int vectors, size_t lanes, const size_t *row_offsets) {
    vec sums[TRAIN_WINDOW_ROWS][MOST_VECTORS] = {0};
    size_t a_row = product->a_row, a_step = product->a_step, b_step = product->b_step;
    fetcher ahead = begin_fetching(product->lookahead, product->term_count * product->depth,
                                   rows * vectors >= 16 ? 64 : 32, product->b);
    for (size_t term = 0; term < product->term_count; term++) {
        const float *a = product->a + product->terms[term].a + row * a_row;
        const float *b = product->b + product->terms[term].b + column;
        for (size_t k = product->depth; k > 0; k--, a += a_step, b += b_step) {
            vec right[MOST_VECTORS];
            fetch(&ahead);
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++)
                right[v] = load_lanes(b + v * VEC_LANES, lanes);
            SIMD_UNROLL
            for (int r = 0; r < rows; r++) {
                vec left = vec_splat(a[row_offsets ? row_offsets[row + r] : r * a_row]);
                SIMD_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = vec_fma(left, right[v], sums[r][v]);
            }
        }
    }
    size_t c_row = product->c_row;
    float *c = product->c + row * c_row + column;
    bool accumulate = product->accumulate;
    SIMD_UNROLL
    for (int r = 0; r < rows; r++) {
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            put_lanes(c + r * c_row + v * VEC_LANES, sums[r][v], lanes, accumulate);
    }
}

typedef void tile_kernel(const train_product *product, size_t row, size_t column);

/* No whole vector stands for the last few columns. */
#define DEFINE_TILE(rows, vectors)                                                                 \
    static void tile_##rows##x##vectors(const train_product *product, size_t row, size_t column) { \
        multiply_tile(product, row, column, rows, (vectors) ? (vectors) : 1,                       \
                      (vectors) ? VEC_LANES : product->columns - column, NULL);                    \
    }
#define LIST_TILE(rows, vectors) [vectors][rows] = tile_##rows##x##vectors,
#define UP_TO_6(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#define UP_TO_8(X, v) UP_TO_6(X, v) X(7, v) X(8, v)
#if MOST_VECTORS == 4
#define TILES(X) UP_TO_8(X, 0) UP_TO_8(X, 1) UP_TO_8(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4)
#else
#define TILES(X) UP_TO_8(X, 0) UP_TO_8(X, 1) UP_TO_6(X, 2)
#endif

TILES(DEFINE_TILE)

static void multiply(const train_product *product) {
    static tile_kernel *const tiles[MOST_VECTORS + 1][MOST_ROWS + 1] = {TILES(LIST_TILE)};
    for (size_t column = 0; column < product->columns;) {
        size_t vectors = (product->columns - column) / VEC_LANES;
        /* A lone vector at the end would be slow. */
        if (vectors > MOST_VECTORS)
            vectors = MOST_VECTORS > 2 && vectors <= MOST_VECTORS + 2 ? 3 : MOST_VECTORS;
        size_t most = ROWS_WITH(vectors);
        for (size_t row = 0; row < product->rows;) {
            size_t left = product->rows - row;
            size_t rows = left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
            tiles[vectors][rows](product, row, column);
            row += rows;
        }
        column += (vectors ? vectors : 1) * VEC_LANES;
    }
}

static void multiply_windows(const train_product *product, const size_t *row_offsets) {
    const int rows = TRAIN_WINDOW_ROWS;
    for (size_t row = 0; row < product->rows; row += TRAIN_WINDOW_ROWS) {
        size_t column = 0;
        for (; VEC_REGISTERS == 32 && column + 2 * VEC_LANES <= product->columns;
             column += 2 * VEC_LANES)
            multiply_tile(product, row, column, rows, 2, VEC_LANES, row_offsets);
        for (; column + VEC_LANES <= product->columns; column += VEC_LANES)
            multiply_tile(product, row, column, rows, 1, VEC_LANES, row_offsets);
        if (column < product->columns)
            multiply_tile(product, row, column, rows, 1, product->columns % VEC_LANES, row_offsets);
    }
}

enum { MOST_TAPS = 9 };

SIMD_INLINE void depthwise_vector(const train_depthwise *job, int taps, size_t channel,
                                  size_t lanes) {
    const train_depthwise j = *job;
    vec weights[MOST_TAPS], sums[MOST_TAPS] = {0};
    int64_t offsets[MOST_TAPS];
    SIMD_UNROLL
    for (int t = 0; t < taps; t++) {
        offsets[t] = j.terms[t].a;
        weights[t] = j.result ? load_lanes(j.filter + j.terms[t].b + channel, lanes) : vec_zero();
    }
    fetcher ahead = begin_fetching(j.lookahead, j.counts[0] * j.counts[1] * j.counts[2],
                                   sizeof(vec), j.derivative);
    for (size_t image = 0; image < j.counts[0]; image++) {
        for (size_t line = 0; line < j.counts[1]; line++) {
            size_t at = image * j.input_steps[0] + line * j.input_steps[1] + channel;
            const float *d = j.derivative + image * j.derivative_steps[0] +
                             line * j.derivative_steps[1] + channel;
            for (size_t left = j.counts[2]; left > 0;
                 left--, at += j.input_steps[2], d += j.derivative_steps[2]) {
                vec x = j.input ? load_lanes(j.input + at, lanes) : vec_zero(), total[2] = {0};
                const vec *weight = weights;
                /* With few registers, the sums must have them rather than the weights. */
                if (VEC_REGISTERS < 32 && taps == MOST_TAPS)
                    SIMD_KEEP_SCALAR(weight);
                fetch(&ahead);
                SIMD_UNROLL
                for (int t = 0; t < taps; t++) {
                    vec value = load_lanes(d + offsets[t], lanes);
                    SIMD_KEEP_IN_REGISTER(value);
                    sums[t] = vec_fma(value, x, sums[t]);
                    total[t % 2] = vec_fma(value, weight[t], total[t % 2]);
                }
                if (j.result)
                    put_lanes(j.result + at, total[0] + total[1], lanes, j.accumulate);
            }
        }
    }
    SIMD_UNROLL
    for (int t = 0; t < taps; t++)
        if (j.gradient)
            put_lanes(j.gradient + j.terms[t].b + channel, sums[t], lanes, true);
}

SIMD_INLINE void depthwise_taps(train_depthwise *job, int taps) {
    size_t channel = 0;
    for (; channel + VEC_LANES <= job->channels; channel += VEC_LANES)
        depthwise_vector(job, taps, channel, VEC_LANES);
    if (channel < job->channels)
        depthwise_vector(job, taps, channel, job->channels % VEC_LANES);
    job->terms += taps;
    job->term_count -= (size_t)taps;
    job->accumulate = true;
}

static void depthwise(const train_depthwise *whole) {
    train_depthwise job = *whole;
    do {
        if (job.term_count >= MOST_TAPS)
            depthwise_taps(&job, MOST_TAPS);
        else if (job.term_count >= 4)
            depthwise_taps(&job, 4);
        else if (job.term_count >= 2)
            depthwise_taps(&job, 2);
        else if (job.term_count == 1)
            depthwise_taps(&job, 1);
        else
            depthwise_taps(&job, 0);
    } while (job.term_count > 0);
}

static void copy(const train_block *block) {
    const train_block job = *block;
    size_t whole = job.columns / VEC_LANES * VEC_LANES;
    for (size_t row = 0; row < job.rows; row++) {
        const float *from = job.from + row * job.from_row;
        float *to = job.to + row * job.to_row;
        for (size_t column = 0; column < whole; column += VEC_LANES)
            put_lanes(to + column, vec_load(from + column), VEC_LANES, job.accumulate);
        if (whole < job.columns)
            put_lanes(to + whole, vec_load_partial(from + whole, job.columns % VEC_LANES),
                      job.columns % VEC_LANES, job.accumulate);
    }
}

SIMD_INLINE void transpose_block(const train_block *job, size_t row, size_t column, size_t rows,
                                 size_t columns) {
    const float *from = job->from + row * job->from_row + column;
    float *to = job->to + column * job->to_row + row;
    vec block[VEC_LANES];
    SIMD_UNROLL
    for (size_t r = 0; r < VEC_LANES; r++)
        block[r] = r < rows ? load_lanes(from + r * job->from_row, columns) : vec_zero();
    vec_transpose(block);
    SIMD_UNROLL
    for (size_t c = 0; c < VEC_LANES; c++)
        if (c < columns)
            put_lanes(to + c * job->to_row, block[c], rows, job->accumulate);
}

static void transpose(const train_block *block) {
    const train_block job = *block;
    for (size_t row = 0; row < job.rows; row += VEC_LANES) {
        for (size_t column = 0; column < job.columns; column += VEC_LANES) {
            size_t rows = job.rows - row, columns = job.columns - column;
            if (rows >= VEC_LANES && columns >= VEC_LANES)
                transpose_block(&job, row, column, VEC_LANES, VEC_LANES);
            else
                transpose_block(&job, row, column, rows < VEC_LANES ? rows : VEC_LANES,
                                columns < VEC_LANES ? columns : VEC_LANES);
        }
    }
}

CPU_TABLE(train_product_kernels) = {
    .lanes = VEC_LANES,
    .panel = (size_t)MOST_VECTORS * VEC_LANES,
    .multiply = multiply,
    .multiply_windows = multiply_windows,
    .depthwise = depthwise,
    .copy = copy,
    .transpose = transpose,
};
