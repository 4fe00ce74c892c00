/* Makes the table of streamed.h for a target, and turns sums into results. */
#ifndef FERRY_CPU_QUANT_STREAMED_KERNELS_H
#define FERRY_CPU_QUANT_STREAMED_KERNELS_H

#include "common/targets.h"
#include "cpu/quant/streamed_panels.h"
#include "cpu/quant/streamed_row.h"

/* Stores `count` rows of `columns`, a vector's at most, from the channel `first` on. */
SIMD_INLINE void store_vectors(vec *sums, size_t top, size_t count, size_t first, size_t columns,
                               const streamed_result *result) {
    const cpu_sink sink = result->sink;
    const vec scale =
        result->scales ? vec_load_up_to(result->scales + first, columns) : vec_splat(1);
    const vec bias = sink.bias ? vec_load_up_to(sink.bias + first, columns) : vec_zero();
    float *to = sink.data + top * sink.row_step + first;
#define EACH_ROW SIMD_UNROLL for (size_t i = 0; i < count; i++)
    if (result->weight_sums) {
        const float *shifts = result->shifts + top;
        const vec weight_sums = vec_load(result->weight_sums + first);
        EACH_ROW sums[i] =
            shifts[i] != 0 ? vec_fma(weight_sums, vec_splat(shifts[i]), sums[i]) : sums[i];
    }
    EACH_ROW sums[i] = vec_fma(sums[i], scale, bias);
    if (sink.addend && first < sink.addend_columns) {
        const float *addend = sink.addend + top * sink.addend_step + first;
        EACH_ROW sums[i] +=
            vec_load_up_to(addend + i * sink.addend_step, sink.addend_columns - first);
    }
    if (sink.low > -INFINITY || sink.high < INFINITY) {
        EACH_ROW sums[i] = vec_clamp(sums[i], vec_splat(sink.low), vec_splat(sink.high));
    }
    if (result->multiplies) {
        EACH_ROW sums[i] *= vec_load_up_to(to + i * sink.row_step, columns);
    }
    EACH_ROW vec_store_up_to(to + i * sink.row_step, sums[i], columns);
#undef EACH_ROW
}

__attribute__((noinline)) static void store_vector(vec sums, size_t row, size_t first,
                                                   const streamed_result *result) {
    store_vectors(&sums, row, 1, first, cpu_min(VEC_LANES, result->sink.columns - first), result);
}

static void store_row(const float *sums, const streamed_result *result) {
    for (size_t first = 0; first < result->sink.columns; first += VEC_LANES)
        store_vector(vec_load(sums + first), 0, first, result);
}

static void store_panels(const float *sums, const streamed_result *result) {
    for (size_t top = 0; top < result->rows; top += VEC_LANES) {
        for (size_t first = 0; first < result->sink.columns; first += VEC_LANES) {
            vec rows[VEC_LANES], rest[VEC_LANES];
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                rows[i] = vec_load(sums + top * STREAMED_STRIP + (first + i) * VEC_LANES);
            vec_transpose(rows);
            if (top + VEC_LANES <= result->rows && first + VEC_LANES <= result->sink.columns) {
                store_vectors(rows, top, VEC_LANES, first, VEC_LANES, result);
                continue;
            }
            SIMD_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++)
                rest[i] = rows[i];
            for (size_t i = 0; i < cpu_min(VEC_LANES, result->rows - top); i++)
                store_vector(rest[i], top + i, first, result);
        }
    }
}

static streamed_sizes sizes(streamed_form form) {
    return (streamed_sizes){
        .row = rounded_row_bytes(form),
        .listed_row = listed_row_bytes(form),
        .panel = panel_vectors(form) * sizeof(ivec),
        .scratch = cpu_round_up(cpu_max(row_scratch_bytes(form), panel_scratch_bytes(form)), 64)};
}

CPU_TABLE(quant_streamed_kernels) = {.lanes = VEC_LANES,
                                     .panel_unit = PANELS_AT_LEAST,
                                     .sizes = sizes,
                                     .round_row = round_row,
                                     .list_row = list_row,
                                     .multiply_row = multiply_row,
                                     .store_row = store_row,
                                     .make_panel = make_panel,
                                     .multiply_panels = multiply_panels,
                                     .store_panels = store_panels};

#endif
