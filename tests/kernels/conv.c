#include "cpu/conv/depthwise.h"
#include "cpu/interface/winograd.h"
#include "kernels/trial.h"

KERNEL_CHECK(activation_apply, CPU_ACTIVATION_LEAKY) {
    static const char *const names[] = {"logistic", "tanh",      "swish", "hard_swish",
                                        "gelu",     "gelu_tanh", "leaky"};
    t->label = names[t->variant];
    size_t rows = pick_size(t, 1, 8), columns = pick_size(t, 1, 128);
    cpu_sink sink = random_sink(t, rows, columns);
    random_floats(&t->random, sink.data, columns, -8, 8);
    const float *slopes = flip_coin(t) ? random_input(t, columns, 0.9F, 1.1F) : NULL;
    RUN(t->cpu.f32.activation->apply(t->variant + 1, &sink, rows, slopes, 0.9F));
    record_sink(&sink, rows);
}

KERNEL_CHECK(activation_store, 1) {
    size_t rows = pick_size(t, 1, 8), columns = pick_size(t, 1, 128);
    const float *from = random_input(t, rows * columns, -3, 3);
    cpu_sink sink = random_sink(t, rows, columns);
    sink.addend_columns = pick_size(t, 1, columns);
    RUN(t->cpu.f32.activation->store(from, columns, rows, &sink));
    record_sink(&sink, rows);
}

KERNEL_CHECK(depthwise, 6) {
    static const char *const names[] = {"3x3", "3x3/2", "5x5", "5x5/2", "7x7", "any"};
    t->label = names[t->variant];
    const bool square = t->variant < 5;
    cpu_depthwise_strip s = {.lines = pick_size(t, 1, CPU_DEPTHWISE_LINES), .low = -2, .high = 3};
    cpu_axis *x = &s.across;
    x->taps = square ? 3 + (size_t)t->variant / 2 * 2 : pick_size(t, 1, 7);
    x->stride = square ? 1 + (size_t)t->variant % 2 : pick(t, 1, 3);
    x->dilation = square ? 1 : pick(t, 1, 2);
    x->output = pick_size(t, 1, 20);
    x->before = pick(t, 0, x->taps / 2);
    x->input = cpu_axis_span(x, x->output) - x->before - pick(t, 0, (x->taps - 1) / 2);
    s.filter_rows = square ? x->taps : pick_size(t, 1, 3);
    s.channels = s.input_step = s.output_step = pick_size(t, 1, 48);
    s.filter_step = cpu_round_up(s.channels, MOST_LANES);
    s.output_line_step = x->output * s.channels;
    const float *lines[2 * CPU_DEPTHWISE_LINES + CPU_WIDEST_SQUARE +
                       2] = {0},
                       *rows[CPU_DEPTHWISE_LINES * CPU_WIDEST_SQUARE];
    for (size_t i = 0; i < (s.lines - 1) * x->stride + s.filter_rows; i++)
        lines[i] = pick(t, 0, 5) ? random_input(t, x->input * s.channels, -1, 1) : NULL;
    for (size_t i = 0; i < s.lines * s.filter_rows; i++)
        rows[i] = lines[i / s.filter_rows * x->stride + i % s.filter_rows];
    s.rows = rows;
    s.filter = random_input(t, s.filter_rows * x->taps * s.filter_step, -1, 1);
    s.bias = flip_coin(t) ? random_input(t, s.channels, -1, 1) : NULL;
    s.output = random_output(t, s.lines * s.output_line_step);
    const cpu_depthwise_kernels *kernels = t->cpu.f32.depthwise;
    cpu_depthwise_kernel *other = square ? kernels->seven : kernels->any;
    RUN((t->variant < 4 ? kernels->square[t->variant / 2][t->variant % 2] : other)(&s));
    record_floats(s.output, s.lines * s.output_line_step, ROUNDING);
}

/* The variant is the size of the tiles. */
typedef struct winograd {
    const cpu_winograd_transforms *transforms;
    size_t side, points, channels, step;
} winograd;

static winograd begin_winograd(trial *t) {
    t->label = t->variant ? "4x4" : "2x2";
    size_t side = t->variant ? 4 : 2, channels = 8 * pick_size(t, 1, 8);
    return (winograd){t->variant ? &t->cpu.f32.winograd->by_4 : &t->cpu.f32.winograd->by_2, side,
                      (side + 2) * (side + 2), channels, cpu_round_up(channels, MOST_LANES)};
}

static cpu_tile_source random_tile(trial *t, const winograd *w, bool has_outlier) {
    cpu_tile_source tile = {.channels = w->channels};
    tile.height = pick_size(t, 2, 8), tile.width = pick_size(t, 2, 8);
    tile.top = pick(t, 0, 1) - 1, tile.left = pick(t, 0, 1) - 1;
    size_t count = tile.height * tile.width * tile.channels;
    float *image = random_input(t, count, -1, 1);
    if (has_outlier)
        image[pick(t, 0, count - 1)] = flip_coin(t) ? 1e9F : __builtin_nanf("");
    tile.image = image;
    return tile;
}

KERNEL_CHECK(winograd_filter, 2) {
    winograd w = begin_winograd(t);
    float *planes = random_output(t, w.points * w.step);
    RUN(w.transforms->filter(planes, w.step, planes, w.step, w.step));
    record_floats(planes, w.points * w.step, ROUNDING);
}

KERNEL_CHECK(winograd_input, 2) {
    winograd w = begin_winograd(t);
    cpu_tile_source tile = random_tile(t, &w, false);
    float *points = random_output(t, w.points * w.step);
    RUN(w.transforms->input(&tile, points, w.step));
    record_rows(points, w.points, w.step, w.channels, ROUNDING);
}

KERNEL_CHECK(winograd_output, 2) {
    winograd w = begin_winograd(t);
    size_t lines = pick_size(t, 1, w.side), pixels = pick_size(t, 1, w.side);
    const float *points = random_input(t, w.points * w.step, -0.1F, 0.1F);
    cpu_sink sink = random_sink(t, lines * pixels, w.channels);
    RUN(w.transforms->output(points, w.step, &sink, pixels, lines, pixels));
    record_sink(&sink, lines * pixels);
}

KERNEL_CHECK(outlier_inspect, 2) {
    winograd w = begin_winograd(t);
    cpu_tile_source tile = random_tile(t, &w, pick(t, 0, 3));
    float *points = zeroed_output(w.points * w.step * sizeof *points);
    w.transforms->input(&tile, points, w.step);
    cpu_tile_outliers found = {0};
    RUN(found = t->cpu.f32.outliers->inspect(w.side, &tile, points, w.step));
    record_bytes(&found.inexact, sizeof found.inexact);
}

KERNEL_CHECK(outlier_recompute, 2) {
    winograd w = begin_winograd(t);
    size_t lines = pick_size(t, 1, w.side), pixels = pick_size(t, 1, w.side),
           depth = pick_size(t, 1, 16);
    cpu_inexact_tile tile = {w.transforms, w.side, .weight_plane = depth * w.step,
                             .weight_row = w.step, .has_taps = flip_coin(t)};
    tile.source =
        (cpu_tile_source){random_input(t, w.points * depth, -1, 1), w.side + 2, w.side + 2, depth};
    tile.outliers = (cpu_tile_outliers){pick(t, 1, 0xFFFF), UINT64_MAX};
    tile.weights = random_input(t, w.points * tile.weight_plane, -0.05F, 0.05F);
    const float *points = random_input(t, w.points * w.step, -0.1F, 0.1F);
    cpu_sink sink = random_sink(t, lines * pixels, w.channels);
    RUN(t->cpu.f32.outliers->recompute(&tile, points, w.step, &sink, pixels, lines, pixels));
    record_sink(&sink, lines * pixels);
}

KERNEL_CHECK(outlier_magnitude, 1) {
    size_t count = pick_size(t, 1, 256);
    float *values = random_input(t, count, -9, 9), largest = 0;
    if (pick(t, 0, 3) == 0)
        values[pick(t, 0, count - 1)] = __builtin_nanf("");
    RUN(largest = t->cpu.f32.outliers->magnitude(values, count));
    record_floats(&largest, 1, 0);
}
