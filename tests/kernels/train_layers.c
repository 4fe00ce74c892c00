#include "kernels/trial.h"
#include "train/kernels/depthwise.h"
#include "train/kernels/formula.h"
#include "train/kernels/sparse.h"
#include "train/kernels/winograd.h"

/* There or not. */
static train_input_clamp random_clamp(trial *t, const float *input, size_t channels) {
    float *sums = random_output(t, channels);
    return (train_input_clamp){flip_coin(t) ? input : NULL, sums, -0.5F, 0.75F};
}

static train_product random_product(trial *t, size_t rows, size_t columns, size_t depth,
                                    size_t terms) {
    train_product p = {
        rows, columns, depth, .b_step = columns, .c_row = columns, .term_count = terms};
    bool by_rows = flip_coin(t);
    p.a_row = by_rows ? depth : 1, p.a_step = by_rows ? 1 : rows;
    train_term *list = zeroed_input(terms * sizeof *list);
    for (size_t i = 0; i < terms; i++)
        list[i] =
            (train_term){(int64_t)(i * rows * depth), (int64_t)((terms - 1 - i) * depth * columns)};
    p.terms = list;
    p.a = random_input(t, terms * rows * depth, -1, 1);
    p.b = random_input(t, terms * depth * columns, -1, 1);
    p.c = random_output(t, rows * columns);
    p.accumulate = flip_coin(t);
    p.input_clamp = random_clamp(t, random_input(t, rows * columns, -1, 1), columns);
    return p;
}

static void record_product(const train_product *p) {
    record_floats(p->c, p->rows * p->columns, ROUNDING);
    record_floats(p->input_clamp.sums, p->columns, ROUNDING);
}

KERNEL_CHECK(train_multiply, 1) {
    size_t rows = pick_size(t, 1, 24), columns = pick_size(t, 1, 128), depth = pick_size(t, 1, 32);
    train_product p = random_product(t, rows, columns, depth, pick_size(t, 1, 3));
    RUN(t->train.product->multiply(&p));
    record_product(&p);
}

KERNEL_CHECK(train_multiply_windows, 1) {
    size_t rows = TRAIN_WINDOW_ROWS * pick_size(t, 1, 3), columns = pick_size(t, 1, 64);
    train_product p = random_product(t, rows, columns, pick_size(t, 1, 32), 2);
    size_t *offsets = zeroed_input(rows * sizeof *offsets);
    for (size_t row = 0; row < rows; row++)
        offsets[row] = pick(t, 0, rows - 1) * p.a_row;
    p.a_row = 0;
    RUN(t->train.product->multiply_windows(&p, offsets));
    record_product(&p);
}

/* Portable C has no such kernel, so its dense product is the reference. */
KERNEL_CHECK(train_multiply_sparse, 1) {
    if (!t->train.sparse && !t->is_reference)
        return;
    size_t rows = pick_size(t, 24, 64), columns = 8 * pick_size(t, 4, 16),
           depth = pick_size(t, 24, 128);
    train_product p = random_product(t, rows, columns, depth, 1);
    for (size_t i = 0; i < rows * depth; i++)
        ((float *)p.a)[i] *= (float)(pick(t, 0, 2) == 0);
    float *panel = zeroed_output(sizeof(float) * 64 * 8 * 8);
    size_t done = columns;
    if (t->is_reference)
        RUN(t->train.product->multiply(&p));
    else
        RUN(done = t->train.sparse->multiply(&p, panel, NULL));
    ck_assert_uint_eq(done, columns);
    record_product(&p);
}

KERNEL_CHECK(train_move_block, 2) {
    t->label = t->variant ? "transpose" : "copy";
    train_block b = {.rows = pick_size(t, 1, 48)};
    b.columns = b.from_row = pick_size(t, 1, 48);
    b.to_row = t->variant ? b.rows : b.columns;
    b.from = random_input(t, b.rows * b.columns, -1, 1);
    b.to = random_output(t, b.rows * b.columns);
    b.accumulate = flip_coin(t);
    RUN((t->variant ? t->train.product->transpose : t->train.product->copy)(&b));
    record_floats(b.to, b.rows * b.columns, 0);
}

KERNEL_CHECK(train_depthwise_any, 1) {
    const size_t channels = pick_size(t, 1, 48), taps = pick_size(t, 1, 16);
    const size_t lines = pick_size(t, 1, 4), pixels = pick_size(t, 1, 12);
    const size_t line = pixels * channels, wide_line = line + (taps - 1) * channels;
    train_term *terms = zeroed_input(taps * sizeof *terms);
    for (size_t i = 0; i < taps; i++)
        terms[i] = (train_term){(int64_t)((taps - 1 - i) * channels), (int64_t)(i * channels)};
    train_depthwise job = {{1, lines, pixels}, {0, line, channels}, {0, wide_line, channels},
                           channels,           .terms = terms,      .term_count = taps};
    job.derivative = random_input(t, lines * wide_line, -1, 1);
    job.accumulate = flip_coin(t);
    float *gradient = random_output(t, taps * channels), *result = random_output(t, lines * line);
    size_t wanted = pick_size(t, 1, 3);
    if (wanted & 1U)
        job.gradient = gradient, job.input = random_input(t, lines * line, -1, 1);
    if (wanted & 2U)
        job.result = result, job.filter = random_input(t, taps * channels, -1, 1);
    RUN(t->train.depthwise->any(&job));
    record_floats(gradient, taps * channels, ROUNDING);
    record_floats(result, lines * line, ROUNDING);
}

KERNEL_CHECK(train_depthwise_by_three, 2) {
    t->label = t->variant ? "stride 2" : "stride 1";
    train_depthwise_band b = {.lines = pick_size(t, 1, 4)};
    b.channels = b.pixel_step = pick_size(t, 1, 48);
    b.input_width = pick_size(t, 3, 16), b.before = pick(t, 0, 1);
    b.output_width = (b.input_width + 2 * b.before - 3) / ((size_t)t->variant + 1) + 1;
    const float *rows[3 * 4];
    for (size_t i = 0; i < 3 * b.lines; i++)
        rows[i] = pick(t, 0, 4) ? random_input(t, b.output_width * b.channels, -1, 1) : NULL;
    const size_t count = b.lines * b.input_width * b.channels;
    b.rows = rows;
    b.input = random_input(t, count, -1, 1), b.filter = random_input(t, 9 * b.channels, -1, 1);
    b.result = random_output(t, count), b.gradient = random_output(t, 9 * b.channels);
    b.input_clamp = random_clamp(t, b.input, b.channels);
    b.accumulate = flip_coin(t);
    RUN(t->train.depthwise->by_three[t->variant](&b));
    record_floats(b.result, count, ROUNDING);
    record_floats(b.gradient, 9 * b.channels, ROUNDING);
    record_floats(b.input_clamp.sums, b.channels, ROUNDING);
}

KERNEL_CHECK(train_pool_route, 2) {
    t->label = t->variant ? "maximum" : "average";
    train_windows w = {.count = pick_size(t, 1, 8)};
    w.rows = pick(t, 2, 3), w.columns = pick(t, 2, 3), w.channels = pick_size(t, 1, 48);
    w.step = w.columns * w.channels, w.row_stride = w.count * w.step;
    w.input = t->variant ? random_input(t, w.rows * w.row_stride, -1, 1) : NULL;
    w.derivative = random_input(t, w.count * w.channels, -1, 1);
    w.result = random_output(t, w.rows * w.row_stride);
    w.input_clamp = random_clamp(t, w.input, w.channels);
    w.accumulate = flip_coin(t);
    RUN(t->train.formula->route(&w));
    record_floats(w.result, w.rows * w.row_stride, ROUNDING);
    record_floats(w.input_clamp.sums, w.channels, ROUNDING);
}

static const train_winograd_transforms *transforms_of_variant(trial *t) {
    t->label = t->variant ? "4x4" : "2x2";
    return t->variant ? &t->train.winograd->by_4 : &t->train.winograd->by_2;
}

KERNEL_CHECK(train_winograd_spread, 2) {
    const train_winograd_transforms *transforms = transforms_of_variant(t);
    const size_t side = t->variant ? 4 : 2, count = (side + 2) * (side + 2);
    train_tile tile = {.lines = pick_size(t, 1, side)};
    tile.pixels = pick_size(t, 1, side), tile.channels = tile.pixel_step = 8 * pick_size(t, 1, 8);
    tile.line_step = tile.pixels * tile.channels;
    tile.left_out = flip_coin(t) ? pick(t, 0, 0xFFFF) : 0;
    tile.corner = random_input(t, tile.lines * tile.line_step, -1, 1);
    size_t step = cpu_round_up(tile.channels, MOST_LANES);
    float *points = random_output(t, count * step);
    RUN(transforms->spread(&tile, points, step));
    record_rows(points, count, step, tile.channels, ROUNDING);
}

KERNEL_CHECK(train_winograd_collect, 2) {
    const train_winograd_transforms *transforms = transforms_of_variant(t);
    const size_t channels = 8 * pick_size(t, 1, 8), step = cpu_round_up(channels, MOST_LANES);
    const float *points = random_input(t, (t->variant ? 36 : 16) * step, -1, 1);
    float *taps = random_output(t, 9 * channels);
    bool accumulate = flip_coin(t);
    RUN(transforms->collect(points, step, channels, taps, channels, accumulate));
    record_floats(taps, 9 * channels, ROUNDING);
}
