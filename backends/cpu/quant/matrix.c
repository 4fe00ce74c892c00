#include "cpu/quant/matrix.h"

#include <string.h>

const int32_t quant_zeros[QUANT_ZERO_COUNT] = {0};

static inline void copy_steps(int8_t *to, const int8_t *from, size_t steps, size_t step_bytes,
                              uint64_t flip, size_t depth) {
    for (size_t step = 0; step < steps; step++, to += step_bytes, from += depth) {
        uint64_t values = 0;
        memcpy(&values, from, depth);
        values ^= flip;
        memcpy(to, &values, depth);
    }
}

/* A byte of nibbles becomes two values. */
static inline void widen_steps(int8_t *to, const int8_t *from, size_t steps, size_t step_bytes,
                               size_t depth) {
    for (size_t step = 0; step < steps; step++, to += step_bytes, from += depth / 2) {
        uint64_t values = 0;
        memcpy(&values, from, depth / 2);
        values = (values | values << 16U) & 0x0000FFFF0000FFFFU;
        values = (values | values << 8U) & 0x00FF00FF00FF00FFU;
        values = (values | values << 4U) & 0x0F0F0F0F0F0F0F0FU;
        /* Each sign bit fills the half above it. */
        values |= (values & 0x0808080808080808U) * 30;
        memcpy(to, &values, depth);
    }
}

static void pack_run(const quant_gemm_kernels *kernels, const quant_matrix *m,
                     const quant_weights *weights, size_t first, int8_t *to, size_t step_bytes) {
    size_t depth = kernels->depth, step = 0;
    if (m->value_stride == 1 && !weights->nibbles) {
        uint64_t flip = weights->flip ? 0x8080808080808080U : 0;
        step = m->run_length / depth;
        if (depth == 2)
            copy_steps(to, weights->data + first, step, step_bytes, flip, 2);
        else if (depth == 4)
            copy_steps(to, weights->data + first, step, step_bytes, flip, 4);
        else
            copy_steps(to, weights->data + first, step, step_bytes, flip, 8);
    } else if (m->value_stride == 1 && first % 2 == 0) {
        step = m->run_length / depth;
        if (depth == 2)
            widen_steps(to, weights->data + first / 2, step, step_bytes, 2);
        else if (depth == 4)
            widen_steps(to, weights->data + first / 2, step, step_bytes, 4);
        else
            widen_steps(to, weights->data + first / 2, step, step_bytes, 8);
    }
    for (size_t at = step * depth; at < m->run_length; step++)
        for (size_t i = 0; i < depth && at < m->run_length; i++, at++)
            to[step * step_bytes + i] = quant_weight(weights, first + at * (size_t)m->value_stride);
}

/* The kernel adds the columns up, when it multiplies them by ones. */
static void sum_columns(const quant_gemm_kernels *kernels, const int8_t *packed, size_t panels,
                        size_t steps, int32_t *sums) {
    static const int16_t ones[2][4] = {{0x101, 0x101, 0x101, 0x101}, {1, 1, 1, 1}};
    quant_gemm gemm = {.staged = (const int8_t *)ones[kernels->value_bytes - 1],
                       .row_offsets = (const uint32_t *)quant_zeros,
                       .step_offsets = (const uint32_t *)quant_zeros,
                       .starts = quant_zeros,
                       .rows = 1,
                       .columns = panels * kernels->lanes,
                       .sink.data = sums};
    for (size_t step = 0; step < steps; step += gemm.steps, gemm.starts = sums) {
        gemm.steps = cpu_min(steps - step, QUANT_ZERO_COUNT);
        gemm.weights = packed + panels * quant_panel_bytes(kernels, step);
        (panels > 1 ? kernels->multiply_bundles : kernels->multiply)(&gemm);
    }
}

/* One panel, or a bundle. */
static void pack_panels(const quant_gemm_kernels *kernels, const quant_matrix *m,
                        const quant_weights *weights, size_t column, size_t panels, int8_t *to) {
    size_t step_bytes = panels * quant_panel_bytes(kernels, 1);
    size_t run_bytes = step_bytes * cpu_divide_up(m->run_length, kernels->depth);
    size_t lanes = cpu_min(panels * kernels->lanes, m->columns - column);
    if (lanes < kernels->lanes || m->run_length % kernels->depth || !m->runs_down ||
        !m->runs_across)
        memset(to, 0, step_bytes * quant_matrix_steps(kernels, m));
    for (size_t down = 0; down < m->runs_down; down++) {
        for (size_t across = 0; across < m->runs_across; across++, to += run_bytes) {
            size_t first =
                m->first + down * (size_t)m->down_stride + across * (size_t)m->across_stride;
            for (size_t lane = 0; lane < lanes; lane++)
                pack_run(kernels, m, weights, first + (column + lane) * m->column_stride,
                         to + lane * kernels->depth, step_bytes);
        }
    }
}

void quant_matrix_pack(const quant_gemm_kernels *kernels, const quant_matrix *matrix,
                       const quant_weights *weights, int8_t *panels, int32_t *sums) {
    size_t steps = quant_matrix_steps(kernels, matrix);
    for (size_t column = 0, count; column < matrix->columns; column += count * kernels->lanes) {
        count = column < matrix->bundled_columns ? QUANT_BUNDLE_PANELS : 1;
        pack_panels(kernels, matrix, weights, column, count, panels);
        sum_columns(kernels, panels, count, steps, sums + column);
        panels += count * quant_panel_bytes(kernels, steps);
    }
}

void quant_matrix_pack_constant(const quant_gemm_kernels *kernels, const quant_matrix *matrix,
                                int8_t value, int8_t *panel) {
    quant_matrix flat = {.columns = 1,
                         .runs_down = matrix->runs_down,
                         .runs_across = matrix->runs_across,
                         .run_length = matrix->run_length};
    pack_panels(kernels, &flat, &(quant_weights){.data = &value}, 0, 1, panel);
}
