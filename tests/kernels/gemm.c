/* Float products. Where portable C has no such kernel, its dense float32 one is the reference. */
#include "cpu/gemm/one_row.h"
#include "cpu/gemm/sparse.h"
#include "kernels/trial.h"

/* float16 has kernels of another form, which gemm_halves.c checks. */
enum { TYPES = CPU_F16 };

static const char *const type_names[TYPES] = {"f32", "bf16"};

static uint16_t round_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

/* Values that the type holds exactly. */
static float *random_values(trial *t, cpu_factor_type type, size_t count) {
    float *values = random_input(t, count, -1, 1);
    for (size_t i = 0; type == CPU_BF16 && i < count; i++)
        memcpy(&values[i], &(uint32_t){(uint32_t)round_to_bf16(values[i]) << 16U}, sizeof *values);
    return values;
}

static size_t values_per_factor(cpu_factor_type type) {
    return 2 / cpu_factor_count(type, 2);
}

static cpu_factor factor_at(cpu_factor_type type, const float *values, size_t index, size_t step) {
    values += index * values_per_factor(type) * step;
    if (type == CPU_F32)
        return (cpu_factor){*values};
    return (cpu_factor){.halves = {round_to_bf16(values[0]), round_to_bf16(values[step])}};
}

static cpu_factor *to_factors(cpu_factor_type type, const float *values, size_t count) {
    cpu_factor *factors = zeroed_input(cpu_factor_count(type, count) * sizeof *factors);
    for (size_t i = 0; i < cpu_factor_count(type, count); i++)
        factors[i] = factor_at(type, values, i, 1);
    return factors;
}

/* The variant is the type. NULL if the processor lacks it. */
static const cpu_gemm_kernels *kernels_of_variant(trial *t) {
    t->label = type_names[t->variant];
    return t->cpu.products[t->is_reference ? CPU_F32 : t->variant].gemm;
}

typedef struct product {
    cpu_walk left;
    const float *right;
    cpu_packing packing;
    cpu_sink sink;
} product;

/* Sizes are in values, and in whole factors of `type`. */
typedef struct product_sizes {
    cpu_factor_type type;
    size_t rows, columns, run, runs_across;
    bool has_zeros; /* three terms in every four */
} product_sizes;

static product random_product(trial *t, const cpu_gemm_kernels *kernels, product_sizes s) {
    const size_t per = values_per_factor(kernels->type), pixel = cpu_round_up(s.run, 4);
    cpu_walk left = cpu_walk_rows(NULL, s.rows, pixel / per, s.run / per);
    left.runs_across = s.runs_across;
    left.across_step = left.row_step;
    left.runs_down = pick_size(t, 1, 3);
    left.line_rows = pick(t, 1, s.rows);
    left.first_row = pick(t, 0, left.line_rows - 1);
    left.line_step = left.down_step = (left.line_rows + s.runs_across) * left.row_step;
    size_t last = left.first_row + s.rows - 1;
    size_t lines = last / left.line_rows + left.runs_down, count = lines * left.line_step * per;
    float *values = random_values(t, s.type, count);
    for (size_t i = 0; s.has_zeros && i < count; i++)
        values[i] = i % 4 ? 0 : values[i];
    left.data = to_factors(kernels->type, values, count);
    size_t depth = s.run * s.runs_across * left.runs_down;
    product p = {left,
                 random_values(t, s.type, depth * s.columns),
                 {.kernels = kernels,
                  .depth = depth / per,
                  .columns = s.columns,
                  .width = kernels->widest * kernels->lanes}};
    p.sink = random_sink(t, s.rows, s.columns);
    if (p.sink.addend && flip_coin(t))
        p.sink.addend_columns = pick(t, 1, s.columns);
    return p;
}

static size_t panel_step(const cpu_packing *packing, size_t column) {
    return cpu_round_up(cpu_min(packing->width, packing->columns - column),
                        packing->kernels->lanes);
}

static const cpu_factor *pack_panels(const cpu_packing *packing, const float *right) {
    cpu_factor *packed = zeroed_input(cpu_packed_floats(packing) * sizeof *packed);
    for (size_t n = 0; n < packing->columns; n++) {
        size_t first = n - n % packing->width;
        for (size_t k = 0; k < packing->depth; k++)
            packed[first * packing->depth + k * panel_step(packing, first) + n - first] =
                factor_at(packing->kernels->type, right + n, k, packing->columns);
    }
    return packed;
}

static void multiply_from(const product *p, const cpu_factor *packed, size_t column) {
    const cpu_packing *packing = &p->packing;
    for (; column < packing->columns; column += packing->width) {
        size_t step = panel_step(packing, column);
        cpu_panel panel = {packed + column * packing->depth, step, step * packing->depth};
        cpu_sink part =
            cpu_sink_part(&p->sink, 0, column, cpu_min(packing->width, packing->columns - column));
        RUN(packing->kernels->multiply[step / packing->kernels->lanes - 1](&p->left, panel, &part));
    }
    record_sink(&p->sink, p->left.rows);
}

KERNEL_CHECK(gemm_multiply, TYPES) {
    const cpu_gemm_kernels *kernels = kernels_of_variant(t);
    if (!kernels)
        return;
    product_sizes s = {t->variant};
    s.rows = pick_size(t, 1, 24), s.columns = pick_size(t, 1, 128);
    s.run = pick_size(t, 1, 16) * values_per_factor(s.type), s.runs_across = pick_size(t, 1, 2);
    product p = random_product(t, kernels, s);
    multiply_from(&p, pack_panels(&p.packing, p.right), 0);
}

KERNEL_CHECK(gemm_multiply_pairs, TYPES) {
    const cpu_gemm_kernels *kernels = kernels_of_variant(t);
    if (!kernels || !(t->is_reference || kernels->multiply_pairs[0]))
        return;
    product_sizes s = {t->variant, .runs_across = 1};
    s.rows = pick_size(t, 1, 24), s.columns = pick_size(t, 1, 24);
    s.run = pick_size(t, 8, 24) * (s.type == CPU_F32 ? 1 : 4);
    product p = random_product(t, kernels, s);
    if (t->is_reference) {
        multiply_from(&p, pack_panels(&p.packing, p.right), 0);
        return;
    }
    size_t half = kernels->lanes / 2, padded = cpu_round_up(s.columns, half), run = p.left.depth;
    size_t even = cpu_round_up(run, 2);
    cpu_factor *packed = zeroed_input(p.left.runs_down * even * padded * sizeof *packed);
    for (size_t row = 0; row < p.left.runs_down * even; row++) {
        size_t k = row / even * run + cpu_min(row % even, run - 1);
        for (size_t n = 0; n < s.columns; n++) {
            cpu_factor *to = packed + (row / 2 * padded + n) * 2 + row % 2;
            *to = factor_at(kernels->type, p.right + n, k, s.columns);
            if (run % 2 && row % even >= run - 1)
                to->f32 /= 2;
        }
    }
    RUN(kernels->multiply_pairs[padded / half - 1](&p.left, (cpu_panel){packed}, &p.sink));
    record_sink(&p.sink, s.rows);
}

KERNEL_CHECK(gemm_sparse, 1) {
    const cpu_sparse_kernels *sparse = t->cpu.products[CPU_F32].sparse;
    if (!sparse && !t->is_reference)
        return;
    product_sizes s = {CPU_F32, .has_zeros = true};
    s.rows = pick_size(t, 9, 48), s.columns = pick_size(t, 64, 128);
    s.run = pick_size(t, 32, 64), s.runs_across = pick(t, 1, 2);
    product p = random_product(t, t->cpu.products[CPU_F32].gemm, s);
    const cpu_factor *packed = pack_panels(&p.packing, p.right);
    size_t done = 0;
    if (sparse) {
        RUN(done = sparse->multiply(&p.packing, &p.left, &packed->f32, 0, (cpu_range){0, s.columns},
                                    &p.sink));
        ck_assert_uint_gt(done, 0);
    }
    multiply_from(&p, packed, done);
}

KERNEL_CHECK(gemm_series, 1) {
    const cpu_gemm_kernels *kernels = t->cpu.products[CPU_F32].gemm;
    cpu_series s = {.count = pick_size(t, 1, 16)};
    s.rows = pick_size(t, 1, 6), s.depth = s.row_step = pick_size(t, 1, 32);
    s.left_step = s.rows * s.row_step;
    s.left = random_input(t, s.count * s.left_step, -1, 1);
    const size_t columns = MOST_LANES * pick(t, 1, 4), width = kernels->widest * kernels->lanes;
    const float *right = random_input(t, s.count * s.depth * columns, -1, 1);
    float *results = zeroed_output(s.count * s.rows * columns * sizeof(float));
    for (size_t column = 0; column < columns; column += width) {
        size_t step = cpu_min(width, columns - column), index = step / kernels->lanes - 1;
        float *panels = zeroed_input(s.count * s.depth * step * sizeof(float));
        for (size_t k = 0; k < s.count * s.depth; k++)
            memcpy(panels + k * step, right + k * columns + column, step * sizeof(float));
        s.right = panels;
        s.product_step = kernels->tile_rows[index] * step;
        s.products = zeroed_output(s.count * s.product_step * sizeof(float));
        RUN(kernels->series[index](&s));
        for (size_t i = 0; i < s.count * s.rows; i++)
            memcpy(results + i * columns + column,
                   s.products + i / s.rows * s.product_step + i % s.rows * step,
                   step * sizeof(float));
    }
    record_floats(results, s.count * s.rows * columns, ROUNDING);
}

KERNEL_CHECK(gemm_pack, TYPES) {
    const cpu_gemm_kernels *kernels = kernels_of_variant(t);
    if (!kernels)
        return;
    size_t depth = pick_size(t, 1, 64), columns = pick_size(t, 1, 64);
    size_t step = cpu_round_up(columns, MOST_LANES);
    const float *values = random_input(t, depth * columns, -1, 1);
    cpu_matrix from =
        flip_coin(t) ? (cpu_matrix){values, columns, 1} : (cpu_matrix){values, 1, depth};
    float *panel = zeroed_output(depth * step * sizeof *panel);
    RUN(kernels->pack(from, depth, columns, panel, step));
    record_floats(panel, depth * step, 0);
}

KERNEL_CHECK(gemm_narrow_bf16, 1) {
    const cpu_gemm_kernels *kernels = t->cpu.products[CPU_BF16].gemm;
    if (!kernels && !t->is_reference)
        return;
    size_t rows = pick_size(t, 1, 8), count = pick_size(t, 1, 128), step = count + pick(t, 0, 1);
    size_t factors = cpu_factor_count(CPU_BF16, count);
    const float *from = random_input(t, (rows - 1) * step + count, -9, 9);
    cpu_factor *to = zeroed_output(rows * factors * sizeof *to);
    if (kernels)
        RUN(kernels->narrow(from, step, rows, count, to));
    for (size_t i = 0; !kernels && i < rows * count; i++)
        to[i / count * factors + i % count / 2].halves[i % count % 2] =
            round_to_bf16(from[i / count * step + i % count]);
    record_bytes(to, rows * factors * sizeof *to);
}

KERNEL_CHECK(one_row_list, TYPES) {
    const cpu_gemm_kernels *kernels = kernels_of_variant(t);
    if (!kernels)
        return;
    size_t depth = pick_size(t, 1, 512), count = 0;
    float *values = random_input(t, depth, -1, 1);
    for (size_t i = 0; i < depth; i++)
        values[i] *= (float)flip_coin(t);
    uint32_t *positions = zeroed_output((depth + 16) * sizeof *positions);
    RUN(count = t->cpu.products[kernels->type].one_row->list(cpu_f32_factors(values), depth,
                                                             positions));
    record_bytes(positions, count * sizeof *positions);
}

KERNEL_CHECK(one_row_multiply, TYPES) {
    const cpu_gemm_kernels *kernels = kernels_of_variant(t);
    if (!kernels)
        return;
    size_t pairs = pick_size(t, 1, 64), columns = pick_size(t, 1, 128);
    size_t per_pair = cpu_factor_count(kernels->type, 2);
    cpu_packing packing = {.kernels = kernels,
                           .depth = pairs * per_pair,
                           .columns = columns,
                           .width = CPU_WIDEST_PANEL * kernels->lanes};
    uint32_t *positions = zeroed_input(packing.depth * sizeof *positions);
    cpu_sparse_row row = {
        to_factors(kernels->type, random_values(t, t->variant, 2 * pairs), 2 * pairs), positions};
    for (size_t pair = 0; pair < pairs; pair++)
        for (size_t i = flip_coin(t) ? 0 : per_pair; i < per_pair; i++)
            positions[row.count++] = (uint32_t)(pair * per_pair + i);
    const cpu_factor *packed =
        pack_panels(&packing, random_values(t, t->variant, 2 * pairs * columns));
    float *sums = zeroed_output(cpu_round_up(columns, kernels->lanes) * sizeof *sums);
    const cpu_one_row_kernels *one_row = t->cpu.products[kernels->type].one_row;
    for (size_t column = 0; column < columns; column += packing.width)
        RUN(one_row->multiply[panel_step(&packing, column) / kernels->lanes - 1](
            &row, packed + column * packing.depth, sums + column));
    record_floats(sums, columns, ROUNDING);
}
