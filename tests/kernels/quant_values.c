/* Every target must give the same bits, also where the results are floats. */
#include "cpu/quant/dynamic.h"
#include "cpu/quant/product.h"
#include "kernels/trial.h"

#define VALUES (t->cpu.quantized.values)

static size_t whole_vectors(size_t count) {
    return cpu_round_up(count, MOST_LANES);
}

static quant_format random_format(trial *t, size_t bytes) {
    quant_format format = {
        .bytes = bytes, .low = bytes == 1 ? -120 : -30000, .high = bytes == 1 ? 110 : 32767};
    random_floats(&t->random, &format.scale, 1, 0.01F, 1);
    format.zero = (int32_t)pick(t, 0, 40) - 20;
    format.flip = bytes == 1 && flip_coin(t) ? INT8_MIN : 0;
    return format;
}

static quant_format format_of_variant(trial *t) {
    t->label = t->variant ? "int16" : "int8";
    return random_format(t, (size_t)t->variant + 1);
}

static int32_t *random_sums(trial *t, size_t count) {
    int32_t *sums = zeroed_output(count * sizeof *sums);
    for (size_t i = 0; i < count; i++)
        sums[i] = random_between(&t->random, -50000, 50000);
    return sums;
}

static double *random_totals(trial *t, size_t count) {
    double *totals = zeroed_output(count * sizeof *totals);
    for (size_t i = 0; i < count; i++)
        totals[i] = random_between(&t->random, -5000000, 5000000);
    return totals;
}

static quant_block random_block(trial *t, size_t output_bytes) {
    quant_block block = {.rows = pick_size(t, 1, 12)};
    block.columns = block.output_stride = pick_size(t, 1, 128);
    block.sum_stride = whole_vectors(block.columns);
    block.sums = random_sums(t, block.rows * block.sum_stride);
    block.scales = random_input(t, block.sum_stride, 0.001F, 0.01F);
    block.output = random_output_bytes(t, block.rows * block.columns * output_bytes);
    return block;
}

KERNEL_CHECK(quant_requantize, 1) {
    quant_block block = random_block(t, 1);
    quant_format format = random_format(t, 1);
    RUN(VALUES->requantize(&block, &format));
    record_bytes(block.output, block.rows * block.columns);
}

KERNEL_CHECK(quant_requantize_totals, 1) {
    quant_block block = random_block(t, 2);
    quant_format format = random_format(t, 2);
    const double *totals = random_totals(t, block.rows * block.sum_stride);
    const double *biases = random_totals(t, block.sum_stride);
    RUN(VALUES->requantize_totals(&block, totals, biases, &format));
    record_bytes(block.output, block.rows * block.columns * 2);
}

KERNEL_CHECK(quant_sums_to_floats, 1) {
    quant_block block = random_block(t, sizeof(float));
    quant_grid *grids = zeroed_input(block.rows * sizeof *grids);
    for (size_t row = 0; row < block.rows; row++)
        grids[row] = (quant_grid){0.01F * (float)(row + 1), (int32_t)pick(t, 0, 8) - 4};
    quant_to_float how = {random_sums(t, block.sum_stride), .grids = grids, .low = -40, .high = 90};
    how.biases = flip_coin(t) ? random_input(t, block.columns, -1, 1) : NULL;
    how.by_row = flip_coin(t), how.offset = (int32_t)pick(t, 0, 1);
    RUN(VALUES->sums_to_floats(&block, &how));
    record_floats(block.output, block.rows * block.columns, 0);
}

KERNEL_CHECK(quant_lower_rows, 1) {
    size_t rows = pick_size(t, 1, 12), stride = MOST_LANES * pick_size(t, 1, 4),
           lanes = t->cpu.int16.gemm->lanes;
    int32_t *sums = random_sums(t, rows * stride),
            *amounts = zeroed_input(rows * lanes * sizeof *amounts);
    for (size_t row = 0; row < rows; row++)
        amounts[row * lanes] = (int32_t)pick(t, 0, 9999);
    RUN(VALUES->lower_rows(sums, rows, stride, amounts));
    record_bytes(sums, rows * stride * sizeof *sums);
}

KERNEL_CHECK(quant_add_to_totals, 1) {
    size_t count = pick_size(t, 1, 512);
    double *totals = random_totals(t, whole_vectors(count));
    const int32_t *sums = random_sums(t, whole_vectors(count));
    RUN(VALUES->add_to_totals(totals, sums, count));
    record_bytes(totals, count * sizeof *totals);
}

KERNEL_CHECK(quant_multiply_words, 1) {
    size_t depth = pick_size(t, 1, 64), step = pick(t, 1, 3);
    const int16_t *row = (const int16_t *)random_bytes(t, ((depth - 1) * step + 1) * 2);
    const double *panel = random_totals(t, depth * QUANT_WORD_COLUMNS);
    double *totals = random_totals(t, QUANT_WORD_COLUMNS);
    RUN(VALUES->multiply_words(totals, row, step, panel, depth));
    record_bytes(totals, QUANT_WORD_COLUMNS * sizeof *totals);
}

KERNEL_CHECK(quant_quantize, 2) {
    quant_format format = format_of_variant(t);
    size_t count = pick_size(t, 1, 512);
    float *from = random_input(t, count, -400, 400);
    from[pick(t, 0, count - 1)] = __builtin_nanf("");
    int8_t *to = random_output_bytes(t, count * format.bytes);
    RUN(VALUES->quantize(to, from, count, &format));
    record_bytes(to, count * format.bytes);
}

KERNEL_CHECK(quant_dequantize, 2) {
    quant_format format = format_of_variant(t);
    size_t count = pick_size(t, 1, 512);
    const int8_t *from = random_bytes(t, count * format.bytes);
    float *to = random_output(t, count);
    RUN(VALUES->dequantize(to, from, count, &format));
    record_floats(to, count, 0);
}

KERNEL_CHECK(quant_add_or_multiply, 2) {
    t->label = t->variant ? "multiply" : "add";
    quant_arithmetic how = {random_format(t, 1), .multiplies = t->variant};
    how.second = random_format(t, 1), how.output = random_format(t, 1);
    how.first.flip = how.second.flip = how.output.flip;
    if (how.multiplies)
        how.second.scale = how.first.scale /= 32;
    size_t count = pick_size(t, 1, 512);
    const int8_t *first = random_bytes(t, count), *second = random_bytes(t, count);
    int8_t *to = random_output_bytes(t, count);
    RUN(VALUES->add_or_multiply(to, first, second, count, &how));
    record_bytes(to, count);
}

KERNEL_CHECK(quant_combine, QUANT_PRELU + 1) {
    static const char *const names[] = {"add",     "multiply", "divide", "squared_difference",
                                        "maximum", "minimum",  "prelu"};
    t->label = names[t->variant];
    size_t count = pick_size(t, 1, 512);
    float *first = random_output(t, whole_vectors(count));
    const float *second = random_input(t, whole_vectors(count), 0.95F, 1.05F);
    RUN(VALUES->combine(first, second, count, t->variant));
    record_floats(first, count, 0);
}

static quant_window random_window(trial *t, size_t bytes) {
    quant_window w = {.rows = pick_size(t, 1, 3)};
    w.columns = pick_size(t, 1, 3), w.channels = pick_size(t, 1, 128);
    w.column_stride = w.channels * bytes;
    w.row_stride = w.columns * w.column_stride;
    w.first = random_bytes(t, w.rows * w.row_stride);
    return w;
}

KERNEL_CHECK(quant_sum_window, 2) {
    quant_format format = format_of_variant(t);
    quant_window window = random_window(t, format.bytes);
    int32_t *sums = random_sums(t, whole_vectors(window.channels));
    RUN(VALUES->sum_window(sums, &window, &format, -77));
    record_bytes(sums, window.channels * sizeof *sums);
}

KERNEL_CHECK(quant_scale_sums, 2) {
    quant_format format = format_of_variant(t);
    size_t count = pick_size(t, 1, 512);
    int32_t *sums = random_sums(t, whole_vectors(count));
    int8_t *to = random_output_bytes(t, count * format.bytes);
    RUN(VALUES->scale_sums(to, sums, count, 0.003F, &format));
    record_bytes(to, count * format.bytes);
}

KERNEL_CHECK(quant_max_window, 1) {
    quant_format format = random_format(t, 1);
    quant_window window = random_window(t, 1);
    int32_t invert = -(int32_t)flip_coin(t);
    int8_t *to = random_output_bytes(t, window.channels);
    RUN(VALUES->max_window(to, &window, &format, invert));
    record_bytes(to, window.channels);
}

KERNEL_CHECK(quant_sum_rows, 1) {
    quant_format format = random_format(t, 1);
    size_t rows = pick_size(t, 1, 8), length = pick_size(t, 1, 256);
    const int8_t *from = random_bytes(t, rows * length);
    int32_t *sums = random_sums(t, rows);
    RUN(VALUES->sum_rows(sums, from, rows, length, &format, 77));
    record_bytes(sums, rows * sizeof *sums);
}

KERNEL_CHECK(quant_max_rows, 1) {
    quant_format format = random_format(t, 1);
    format.low = INT8_MIN, format.high = INT8_MAX;
    size_t rows = pick_size(t, 1, 8), length = pick_size(t, 1, 256);
    int32_t invert = -(int32_t)flip_coin(t);
    const int8_t *from = random_bytes(t, rows * length);
    int8_t *to = random_output_bytes(t, rows);
    RUN(VALUES->max_rows(to, from, rows, length, &format, invert));
    record_bytes(to, rows);
}

KERNEL_CHECK(quant_look_up, 1) {
    size_t count = pick_size(t, 1, 512);
    const int8_t *from = random_bytes(t, count), *table = random_bytes(t, 256);
    int8_t *to = random_output_bytes(t, count);
    RUN(VALUES->look_up(to, from, count, table));
    record_bytes(to, count);
}

KERNEL_CHECK(quant_expand_nibbles, 1) {
    size_t count = 64 * pick_size(t, 1, 8);
    const uint8_t *from = (const uint8_t *)random_bytes(t, count);
    int8_t *to = random_output_bytes(t, 2 * count);
    RUN(VALUES->expand_nibbles(to, from, count));
    record_bytes(to, 2 * count);
}

KERNEL_CHECK(quant_squash, 2) {
    t->label = t->variant ? "tanh" : "logistic";
    size_t count = pick_size(t, 1, 512);
    const float *from = random_input(t, whole_vectors(count), -10, 10);
    float *to = random_output(t, whole_vectors(count));
    RUN(VALUES->squash(to, from, count, 8, t->variant));
    record_floats(to, count, 0);
}

KERNEL_CHECK(quant_blend_cell, 1) {
    size_t count = pick_size(t, 1, 512), room = whole_vectors(count);
    float *cell = random_output(t, room);
    const float *kept = random_input(t, room, 0, 1), *fresh = random_input(t, room, -1, 1);
    const float *taken = flip_coin(t) ? random_input(t, room, 0, 1) : NULL;
    RUN(VALUES->blend_cell(cell, kept, taken, fresh, count, 0.75F));
    record_floats(cell, count, 0);
}

KERNEL_CHECK(quant_round_rows, 1) {
    size_t rows = pick_size(t, 1, 40), length = pick_size(t, 1, 160);
    const float *from = random_input(t, rows * length, flip_coin(t) ? -3 : 1, 5);
    int8_t *to = random_output_bytes(t, rows * length);
    quant_grid *grids = zeroed_output(rows * sizeof *grids);
    RUN(t->cpu.quantized.dynamic->round_rows(to, grids, from, rows, length));
    record_bytes(to, rows * length);
    record_bytes(grids, rows * sizeof *grids);
}
