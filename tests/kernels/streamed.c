/* Products that read int8 and int4 weights where the file has them. */
#include "cpu/quant/streamed.h"
#include "kernels/trial.h"

static const ferry_type scale_types[] = {FERRY_FLOAT32, FERRY_BFLOAT16, FERRY_FLOAT16};
static const char *const form_names[] = {"int8", "int4", "int8 blocks", "int4 blocks"};

static streamed_strip random_strip(trial *t) {
    t->label = form_names[t->variant];
    streamed_strip strip = {.form = {.nibbles = t->variant % 2, .blockwise = t->variant / 2},
                            .channels = pick_size(t, 1, STREAMED_STRIP),
                            .scale_type = scale_types[pick_size(t, 0, 2)],
                            .block_shift = 8 - (int)pick_size(t, 0, 3)};
    strip.form.depth = cpu_max(STREAMED_GROUP, (size_t)1 << strip.block_shift) * pick_size(t, 1, 9);
    const size_t count = strip.channels * strip.form.depth, blocks = count >> strip.block_shift;
    strip.data = (const uint8_t *)random_bytes(t, count >> strip.form.nibbles);
    if (strip.scale_type == FERRY_FLOAT32) {
        strip.block_scales = random_input(t, blocks, -1, 1);
        return strip;
    }
    uint16_t *halves = (uint16_t *)random_bytes(t, blocks * sizeof *halves);
    for (size_t i = 0; i < blocks; i++)
        halves[i] &= 0xBFFFU; /* below 2 */
    strip.block_scales = halves;
    return strip;
}

static streamed_result random_result(trial *t, size_t rows, size_t channels, const float *shifts) {
    streamed_result result = {.rows = rows, .shifts = shifts};
    result.sink = random_sink(t, rows, channels);
    result.scales = flip_coin(t) ? random_input(t, channels, 0.0005F, 0.001F) : NULL;
    result.weight_sums = random_input(t, STREAMED_STRIP, -9, 9);
    result.multiplies = flip_coin(t);
    if (!result.scales)
        result.sink.low = -__builtin_inff(), result.sink.high = __builtin_inff();
    return result;
}

KERNEL_CHECK(streamed_row, 4) {
    const quant_streamed_kernels *k = t->cpu.quantized.streamed;
    const streamed_strip strip = random_strip(t);
    const streamed_sizes sizes = k->sizes(strip.form);
    const float *input = random_input(t, strip.form.depth, flip_coin(t) ? 0 : -1, 1);
    void *row = zeroed_output(sizes.row), *listed = zeroed_output(sizes.listed_row);
    void *scratch = zeroed_output(sizes.scratch);
    float *sums = zeroed_output(STREAMED_STRIP * sizeof *sums);
    const float shift = k->round_row(strip.form, input, row);
    const streamed_result result = random_result(t, 1, strip.channels, &shift);
    k->list_row(strip.form, row, listed);
    RUN(k->multiply_row(&strip, listed, sums, scratch));
    k->store_row(sums, &result);
    record_sink(&result.sink, 1);
}

KERNEL_CHECK(streamed_panels, 4) {
    enum { MOST_ROWS = 3 * MOST_LANES };
    const quant_streamed_kernels *k = t->cpu.quantized.streamed;
    const streamed_strip strip = random_strip(t);
    const streamed_sizes sizes = k->sizes(strip.form);
    const size_t rows = pick_size(t, 1, MOST_ROWS), depth = strip.form.depth;
    const size_t count = cpu_round_up(cpu_divide_up(rows, k->lanes), k->panel_unit);
    const float *input = random_input(t, rows * depth, flip_coin(t) ? 0 : -1, 1);
    char *rounded = zeroed_output(rows * sizes.row), *panels = zeroed_output(count * sizes.panel);
    void *scratch = zeroed_output(sizes.scratch);
    float *sums = zeroed_output(count * k->lanes * STREAMED_STRIP * sizeof *sums);
    float shifts[MOST_ROWS];
    for (size_t row = 0; row < rows; row++)
        shifts[row] = k->round_row(strip.form, input + row * depth, rounded + row * sizes.row);
    for (size_t row = 0; row < rows; row += k->lanes)
        k->make_panel(strip.form, rounded + row * sizes.row, cpu_min(k->lanes, rows - row),
                      panels + row / k->lanes * sizes.panel);
    const streamed_result result = random_result(t, rows, strip.channels, shifts);
    RUN(k->multiply_panels(&strip, panels, count, &result, sums, scratch));
    k->store_panels(sums, &result);
    record_sink(&result.sink, rows);
}
