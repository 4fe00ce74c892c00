#include "cpu/layers/attention_kernels.h"
#include "cpu/layers/copy.h"
#include "cpu/layers/fourier.h"
#include "cpu/layers/tile.h"
#include "cpu/layers/window.h"
#include "cpu/quant/values.h"
#include "ferry/graph.h"
#include "kernels/trial.h"

#include <float.h>

#define NAME(name, ...) [CPU_##name] = #name,

KERNEL_CHECK(tile_function, CPU_FUNCTION_COUNT) {
    static const char *const names[CPU_FUNCTION_COUNT] = {CPU_ELEMENT_FUNCTIONS(NAME)
                                                              CPU_ROW_FUNCTIONS(NAME)};
    const cpu_function function = t->variant;
    t->label = names[function];
    cpu_tile tile = {.rows = pick_size(t, 1, 24), .alpha = function == CPU_LOG_SOFTMAX ? 1 : 0.75F};
    tile.columns = pick_size(t, 1, 96);
    tile.bounds =
        cpu_activation_bounds(flip_coin(t) ? FERRY_ACTIVATION_RELU6 : FERRY_ACTIVATION_NONE);
    const bool whole_numbers = pick(t, 0, 3) == 0; /* for zeros and ties */
    for (int i = 0; i < 3; i++) {
        size_t step = function >= CPU_SOFTMAX ? i == 0 || function == CPU_STANDARDIZE
                                              : pick_size(t, 0, 3) > 0;
        size_t length = step ? tile.columns : 1;
        float *values = random_input(t, tile.rows * length, -3, 3);
        for (size_t at = 0; whole_numbers && at < tile.rows * length; at++)
            values[at] = roundf(values[at]);
        tile.in[i] = (cpu_operand){values, (ptrdiff_t)length, step};
    }
    size_t length = function >= CPU_ROW_SUM ? 1 : tile.columns + pick(t, 0, 1);
    tile.out_stride = (ptrdiff_t)length;
    tile.out = random_output(t, tile.rows * length);
    RUN(t->cpu.f32.tile->functions[function](&tile));
    record_floats(tile.out, tile.rows * length, ROUNDING);
}

KERNEL_CHECK(tile_to_floats, 5) {
    static const ferry_type types[] = {FERRY_BOOL, FERRY_UINT8, FERRY_INT8, FERRY_INT16,
                                       FERRY_INT32};
    ferry_type type = types[t->variant];
    t->label = ferry_type_name(type);
    size_t count = pick_size(t, 1, 512), stride = 3 - pick_size(t, 1, 2);
    const int8_t *from = random_bytes(t, ((count - 1) * stride + 1) * ferry_type_bits(type) / 8);
    float *to = random_output(t, count);
    RUN(t->cpu.f32.tile->to_floats(type, to, from, (ptrdiff_t)stride, count));
    record_floats(to, count, 0);
}

KERNEL_CHECK(tile_to_truths, 1) {
    size_t count = pick_size(t, 1, 512);
    float *from = random_input(t, count, -1, 1);
    for (size_t i = 0; i < count; i++)
        from[i] = roundf(from[i]);
    uint8_t *to = zeroed_output(count);
    RUN(t->cpu.f32.tile->to_truths(to, from, count));
    record_bytes(to, count);
}

KERNEL_CHECK(tile_find_largest, 1) {
    size_t count = pick_size(t, CPU_SHORTEST_SEARCH, 512), place = 0;
    float *values = random_input(t, count, -40, 40), sign = flip_coin(t) ? 1 : -1;
    for (size_t i = 0; i < count; i++)
        values[i] = pick(t, 0, 999) ? roundf(values[i]) : NAN;
    RUN(place = t->cpu.f32.tile->find_largest(values, count, sign));
    record_bytes(&place, sizeof place);
}

KERNEL_CHECK(window_fold, CPU_FOLD_COUNT) {
    static const char *const names[] = {"sum", "product", "maximum", "minimum"};
    t->label = names[t->variant];
    cpu_windows w = {.count = pick_size(t, 1, 8), .scale = 0.5F, .bounds = {-1, 2}};
    w.height = pick_size(t, 1, 3), w.width = pick_size(t, 1, 3);
    w.channels = w.pixel_step = pick_size(t, 1, 80);
    w.in_step = pick(t, 1, 2) * w.channels;
    w.out_step = w.channels + pick(t, 0, 1);
    w.row_step = (w.count - 1) * w.in_step + w.width * w.channels;
    const float *in = random_input(t, w.height * w.row_step, -2, 2);
    size_t count = (w.count - 1) * w.out_step + w.channels;
    float *out = random_output(t, count);
    RUN(t->cpu.f32.window->fold[t->variant](&w, out, in));
    record_floats(out, count, ROUNDING);
}

/* The quantised resize has a kernel of its own, which rounds alike on every target. */
KERNEL_CHECK(blend, 2) {
    t->label = t->variant ? "quantized" : "f32";
    enum { PIXELS = 5 };
    size_t count = pick_size(t, 1, 16), channels = pick_size(t, 1, 64);
    cpu_blend *blends = zeroed_input(count * sizeof *blends);
    for (size_t i = 0; i < count; i++) {
        blends[i].first = (int32_t)pick(t, 0, PIXELS - 1);
        blends[i].second = (int32_t)pick(t, 0, PIXELS - 1);
        random_floats(&t->random, &blends[i].share, 1, 0, 1);
    }
    const float *in = random_input(t, PIXELS * channels, -1, 1);
    float *out = random_output(t, count * channels);
    RUN((t->variant ? t->cpu.quantized.values->blend
                    : t->cpu.f32.window->blend)(blends, count, channels, out, in));
    record_floats(out, count * channels, t->variant ? 0 : ROUNDING);
}

KERNEL_CHECK(moments, 1) {
    size_t pixels = pick_size(t, 1, 32), channels = pick_size(t, 1, 64);
    const float *in = random_input(t, pixels * channels, -0.5F, 0.5F);
    float *out = random_output(t, 2 * channels);
    RUN(t->cpu.f32.window->moments(pixels, channels, in, out, out + channels));
    record_floats(out, 2 * channels, ROUNDING);
}

KERNEL_CHECK(standardize, 1) {
    size_t pixels = pick_size(t, 1, 32), channels = pick_size(t, 1, 64);
    const float *in = random_input(t, pixels * channels, -1, 1);
    const float *rows = random_input(t, 3 * channels, -1, 1);
    cpu_channel_affine affine = {rows, rows + channels, rows + 2 * channels, {-1, 1.5F}};
    float *out = random_output(t, pixels * channels);
    RUN(t->cpu.f32.window->standardize(&affine, pixels, channels, out, in));
    record_floats(out, pixels * channels, ROUNDING);
}

static cpu_lines random_lines(trial *t, size_t count, size_t length) {
    size_t step = length + pick_size(t, 0, 9);
    return (cpu_lines){random_input(t, (count - 1) * step + length, -1, 1), count, length, step};
}

/* One chunk of keys and then another, since a panel's layout depends on the instruction set. */
KERNEL_CHECK(attention_block, 1) {
    enum { QUERIES = CPU_WIDEST_BLOCK, LONGEST = 96 };
    static float panel[QUERIES * LONGEST], scores[QUERIES * LONGEST], results[QUERIES * LONGEST];
    const cpu_attention_kernels *kernels = t->cpu.f32.attention;
    const cpu_panel_kernels *panels = t->cpu.products[CPU_F32].attention;
    const size_t count = pick_size(t, 1, QUERIES), keys = pick_size(t, 1, LONGEST);
    const size_t depth = pick_size(t, 1, 64), width = pick_size(t, 1, 64);
    const bool turned_keys = flip_coin(t), turned_values = flip_coin(t);
    const float *queries = random_input(t, count * depth, -1, 1);
    float *outputs = random_output(t, count * width);
    cpu_lines k[2], v[2];
    for (size_t i = 0; i < 2; i++) {
        k[i] = turned_keys ? random_lines(t, depth, keys) : random_lines(t, keys, depth);
        v[i] = turned_values ? random_lines(t, keys, width) : random_lines(t, width, keys);
    }
    for (size_t first = 0; first < count; first += panels->widest) {
        size_t taken = cpu_min(count - first, panels->widest);
        size_t columns = cpu_round_up(taken, kernels->lanes);
        const float *from[QUERIES];
        float *to[QUERIES];
        cpu_running_softmax softmax = {0};
        for (size_t i = 0; i < columns; i++) {
            from[i] = queries + (first + cpu_min(i, taken - 1)) * depth;
            to[i] = outputs + (first + cpu_min(i, taken - 1)) * width;
            softmax.largest[i] = -FLT_MAX;
        }
        kernels->gather(panel, from, columns, depth, 0.25F, false);
        kernels->gather(panel, from, columns, depth, 0.25F, true);
        for (size_t i = 0; i < 2; i++) {
            RUN(panels->multiply(
                &(cpu_panel_product){k[i], turned_keys, panel, scores, columns, NULL, v[i]}));
            panels->weigh(scores, keys, columns, 1.5F, &softmax);
            panels->multiply(&(cpu_panel_product){v[i], turned_values, scores, results, columns,
                                                  i ? softmax.kept : NULL});
        }
        kernels->scatter(to, taken, results, columns, width, softmax.total);
    }
    record_floats(outputs, count * width, ROUNDING);
}

KERNEL_CHECK(attention_rows, 2) {
    t->label = t->variant ? "add_lines" : "dot_lines";
    size_t lines = pick_size(t, 1, 128), length = pick_size(t, 1, 128);
    size_t count = pick_size(t, 1, CPU_FEW_QUERIES), results = t->variant ? length : lines;
    cpu_lines matrix = random_lines(t, lines, length);
    const float *vectors = random_input(t, count * (lines + length - results), -1, 1);
    float *outputs = random_output(t, count * results);
    const float *from[CPU_FEW_QUERIES];
    float *to[CPU_FEW_QUERIES];
    for (size_t i = 0; i < count; i++)
        from[i] = vectors + i * (lines + length - results), to[i] = outputs + i * results;
    const cpu_attention_kernels *kernels = t->cpu.f32.attention;
    RUN((t->variant ? kernels->add_lines : kernels->dot_lines)(to, from, count, matrix, count % 2));
    record_floats(outputs, count * results, ROUNDING);
}

KERNEL_CHECK(attention_weigh_row, 1) {
    size_t keys = pick_size(t, 1, 128);
    float *scores = random_output(t, keys), *found = random_output(t, 3);
    const cpu_attention_kernels *kernels = t->cpu.f32.attention;
    found[2] = kernels->largest_magnitude(random_lines(t, 3, keys));
    RUN(found[0] = kernels->weigh_row(scores, keys, 1.5F, &found[1]));
    record_floats(scores, keys, ROUNDING);
    record_floats(found, 3, ROUNDING);
}

KERNEL_CHECK(attention_rotate, 1) {
    size_t half = pick_size(t, 1, 64);
    const float *from = random_input(t, 2 * half, -3, 3), *sines = random_input(t, 2 * half, -1, 1);
    const float *cosines = random_input(t, 2 * half, -1, 1);
    float *to = random_output(t, 2 * half);
    RUN(t->cpu.f32.attention->rotate(to, from, sines, cosines, half));
    record_floats(to, 2 * half, ROUNDING);
}

KERNEL_CHECK(fourier_transform, 1) {
    enum { LONGEST = 512 };
    static double roots[LONGEST];
    static uint32_t mirrors[LONGEST / 2];
    static _Alignas(64) float scratch[2 * (LONGEST + 2) * MOST_LANES];
    const size_t length = (size_t)2 << pick(t, 0, 8), rows = pick(t, 1, 4),
                 kept = pick(t, 1, length);
    for (size_t k = 0; k < length / 2; k++) {
        roots[2 * k] = cos(2 * M_PI * (double)k / (double)length);
        roots[2 * k + 1] = -sin(2 * M_PI * (double)k / (double)length);
        mirrors[k] = k ? mirrors[k / 2] / 2 + (uint32_t)(k % 2 * length / 4) : 0;
    }
    const cpu_fourier f = {length, kept, kept, roots, mirrors};
    const float *from = random_input(t, rows * kept, -1, 1);
    float *to = random_output(t, rows * (length + 2));
    RUN(t->cpu.f32.fourier->transform(&f, to, from, rows, scratch));
    record_floats(to, rows * (length + 2), ROUNDING);
}

KERNEL_CHECK(copy_move, 5) {
    enum { STRIDED, FILL, TRANSPOSE, INTERLEAVE, SEPARATE };
    static const char *const names[] = {"strided", "fill", "transpose", "interleave", "separate"};
    t->label = names[t->variant];
    cpu_plane p = {.unit = t->variant == STRIDED ? pick(t, 1, 70) : (size_t)1 << pick(t, 0, 3)};
    p.rows = t->variant == SEPARATE ? 3 : pick_size(t, 1, 64);
    p.columns = t->variant == INTERLEAVE ? 3 : pick_size(t, 1, 64);
    const ptrdiff_t unit = (ptrdiff_t)p.unit, rows = (ptrdiff_t)p.rows,
                    columns = (ptrdiff_t)p.columns;
    p.to_column = unit, p.to_row = columns * unit;
    p.from_column = t->variant == STRIDED ? 2 * unit : t->variant == FILL ? 0 : rows * unit;
    p.from_row = t->variant == STRIDED ? 2 * p.to_row : unit;
    const int8_t *from =
        random_bytes(t, (size_t)((rows - 1) * p.from_row + (columns - 1) * p.from_column + unit));
    char *to = zeroed_output(p.rows * p.columns * p.unit);
    RUN(t->cpu.copy->move(&p, to, (const char *)from));
    record_bytes(to, p.rows * p.columns * p.unit);
}
