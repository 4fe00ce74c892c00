/* Weights that stay as they are stored. */
#include "cpu/gemm/stored.h"
#include "cpu/quant/values.h"
#include "kernels/trial.h"

static const ferry_type types[] = {FERRY_FLOAT16, FERRY_INT8, FERRY_UINT8, FERRY_INT4};
static const char *const type_names[] = {"float16", "int8", "uint8", "int4"};

/* Subnormal ones too, but none of 2 or more. */
static uint16_t *random_halves(trial *t, size_t count) {
    uint16_t *halves = (uint16_t *)random_bytes(t, count * sizeof *halves);
    for (size_t i = 0; i < count; i++)
        halves[i] &= 0xBFFFU;
    return halves;
}

/* A scale for each block, each row, or if `may_be_by_column` each column. */
static cpu_stored_matrix random_matrix(trial *t, size_t rows, bool may_be_by_column) {
    t->label = type_names[t->variant];
    size_t run = 2 * pick_size(t, 1, 48), runs = pick_size(t, 1, 8), columns = run * runs;
    cpu_stored_matrix m = {.type = types[t->variant], .columns = columns, .run = columns};
    if (m.type == FERRY_FLOAT16) {
        m.data = random_halves(t, rows * columns);
        return m;
    }
    m.data = random_bytes(t, rows * columns * ferry_type_bits(m.type) / 8);
    size_t form = pick(t, !may_be_by_column, 2);
    m.run = form == 0 ? 1 : form == 1 ? columns : run;
    m.row_step = form == 0 ? 0 : columns / m.run;
    m.half_scales = form == 2;
    size_t count = form == 0 ? columns : rows * m.row_step;
    if (m.half_scales) {
        m.scales = random_halves(t, count);
        return m;
    }
    int32_t *zero_points = zeroed_input(count * sizeof *zero_points);
    for (size_t i = 0; i < count; i++)
        zero_points[i] = (int32_t)pick(t, 0, 7);
    m.zero_points = zero_points;
    m.scales = random_input(t, count, 0.5F, 1);
    return m;
}

KERNEL_CHECK(stored_widen, 4) {
    size_t rows = pick_size(t, 1, 16);
    cpu_stored_matrix m = random_matrix(t, rows, true);
    size_t width = pick_size(t, 1, m.columns), first = pick(t, 0, m.columns - width) / 2 * 2;
    float *to = zeroed_output(rows * width * sizeof *to);
    RUN(t->cpu.f32.stored->widen(&m, (cpu_range){0, rows}, (cpu_range){first, first + width}, to,
                                 width));
    record_floats(to, rows * width, 0);
}

KERNEL_CHECK(stored_widen_to_panel, 4) {
    enum { STEP = 48 };
    size_t rows = pick_size(t, 1, STEP);
    cpu_stored_matrix m = random_matrix(t, rows + 1, true);
    size_t depth = pick_size(t, 1, m.columns), first = pick(t, 0, m.columns - depth) / 2 * 2;
    const cpu_range some = {1, rows + 1}, columns = {first, first + depth};
    float *panel = zeroed_output(depth * STEP * sizeof *panel);
    float *plain = zeroed_output(rows * depth * sizeof *plain);
    RUN(t->cpu.f32.stored->widen_to_panel(&m, some, columns, panel, STEP));
    t->cpu.f32.stored->widen(&m, some, columns, plain, depth);
    for (size_t i = 0; i < rows * depth; i++)
        if (panel[i % depth * STEP + i / depth] != plain[i])
            ck_abort_msg("%s: value %zu is not the one that `widen` gives", t->label, i);
    record_floats(plain, rows * depth, 0);
}

KERNEL_CHECK(stored_dot, 4) {
    size_t rows = pick_size(t, 1, 64), count = pick(t, 1, CPU_DOT_SAMPLES);
    cpu_stored_matrix m = random_matrix(t, rows + 1, false);
    const float *samples = random_input(t, count * m.columns, 0, 1);
    float *sums = zeroed_output(count * rows * sizeof *sums);
    RUN(t->cpu.f32.stored->dot(&m, (cpu_range){1, rows + 1}, samples, count, sums, rows));
    record_floats(sums, count * rows, 10 * ROUNDING);
}

KERNEL_CHECK(quant_expand_nibbles, 1) {
    size_t count = 64 * pick_size(t, 1, 64);
    const int8_t *from = random_bytes(t, count);
    int8_t *to = zeroed_output(2 * count);
    RUN(t->cpu.quantized.values->expand_nibbles(to, (const uint8_t *)from, count));
    record_bytes(to, 2 * count);
}
