#include "train/kernels/product.h"

#include "train/kernels/lanes.h"

#define MOST_ROWS 8
#define TALLEST TRAIN_WINDOW_ROWS
#define MOST_VECTORS (VEC_REGISTERS == 32 ? 4 : 2)
/* The sums leave registers for a row of b and a value of a. */
#define ROWS_WITH(vectors) ((vectors) == MOST_VECTORS ? 6 : MOST_ROWS)

SIMD_INLINE void store_tile(const train_product *product, size_t row, size_t column, int rows,
                            int vectors, size_t lanes, vec sums[TALLEST][MOST_VECTORS]) {
    const size_t step = product->c_row, corner = row * step + column;
    float *c = product->c + corner;
    if (product->accumulate) {
        const float *earlier = c;
        SIMD_UNROLL
        for (int r = 0; r < rows; r++, earlier += step) {
            SIMD_KEEP_SCALAR(earlier);
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] += load_lanes(earlier + v * VEC_LANES, lanes);
        }
    }
    if (product->input_clamp.input) {
        const train_input_clamp input_clamp =
            train_input_clamp_part(product->input_clamp, corner, column);
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++) {
            const float *input = input_clamp.input + v * VEC_LANES;
            vec totals[2] = {0};
            SIMD_UNROLL
            for (int r = 0; r < rows; r++, input += step) {
                SIMD_KEEP_SCALAR(input);
                sums[r][v] = between(load_lanes(input, lanes), input_clamp.low, input_clamp.high,
                                     sums[r][v]);
                totals[r % 2] += sums[r][v];
            }
            put_lanes(input_clamp.sums + v * VEC_LANES, totals[0] + totals[1], lanes, true);
        }
    }
    SIMD_UNROLL
    for (int r = 0; r < rows; r++, c += step) {
        SIMD_KEEP_SCALAR(c);
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store_up_to(c + v * VEC_LANES, sums[r][v], lanes);
    }
}

SIMD_INLINE void multiply_tile(const train_product *product, size_t row, size_t column, int rows,
                               int vectors, size_t lanes, const size_t *row_offsets) {
    vec sums[TALLEST][MOST_VECTORS] = {0};
    size_t a_row = product->a_row, a_step = product->a_step, b_step = product->b_step;
    cpu_fetcher ahead = cpu_begin_fetching(product->lookahead, product->term_count * product->depth,
                                           (size_t)rows * (size_t)vectors, product->b);
    for (int r = 0; rows == 6 && vectors == MOST_VECTORS && product->is_c_distant && r < rows;
         r++) {
        SIMD_UNROLL
        for (size_t i = 0; i < (size_t)vectors * VEC_LANES; i += CPU_LINE_BYTES / sizeof(float))
            __builtin_prefetch(product->c + (row + (size_t)r) * product->c_row + column + i, 1);
    }
    for (size_t term = 0; term < product->term_count; term++) {
        const float *a = product->a + product->terms[term].a + row * a_row;
        const float *b = product->b + product->terms[term].b + column;
        for (size_t k = product->depth; k > 0; k--, a += a_step, b += b_step) {
            vec right[MOST_VECTORS];
            cpu_fetch(&ahead);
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
    store_tile(product, row, column, rows, vectors, lanes, sums);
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
    .copy = copy,
    .transpose = transpose,
};
