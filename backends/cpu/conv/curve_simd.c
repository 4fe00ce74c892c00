#include "cpu/conv/curve.h"
#include "cpu/simd/math.h"

SIMD_INLINE vec bent(cpu_curve curve, vec x, vec slope) {
    switch (curve) {
    case CPU_CURVE_LOGISTIC:
        return vec_logistic(x);
    case CPU_CURVE_TANH:
        return vec_tanh(x);
    case CPU_CURVE_SWISH:
        return vec_swish(x);
    case CPU_CURVE_HARD_SWISH:
        return vec_hard_swish(x);
    case CPU_CURVE_GELU:
        return vec_gelu(x);
    case CPU_CURVE_GELU_TANH:
        return vec_gelu_tanh(x);
    default:
        return vec_select(vec_less(x, vec_zero()), x * slope, x);
    }
}

SIMD_INLINE void bend_rows(cpu_curve curve, const cpu_sink *sink, size_t rows, const float *slopes,
                           float slope) {
    size_t columns = sink->columns, step = sink->row_step;
    if (columns == step && !slopes)
        columns *= rows, rows = 1;
    for (float *row = sink->data; rows--; row += step) {
        for (size_t i = 0; i < columns; i += VEC_LANES) {
            vec x = vec_load_up_to(row + i, columns - i);
            vec by = slopes ? vec_load_up_to(slopes + i, columns - i) : vec_splat(slope);
            vec_store_up_to(row + i, bent(curve, x, by), columns - i);
        }
    }
}

static void bend(cpu_curve curve, const cpu_sink *sink, size_t rows, const float *slopes,
                 float slope) {
#define PLAIN(name)                                                                                \
    case name:                                                                                     \
        bend_rows(name, sink, rows, NULL, 0);                                                      \
        break
    switch (curve) {
        PLAIN(CPU_CURVE_LOGISTIC);
        PLAIN(CPU_CURVE_TANH);
        PLAIN(CPU_CURVE_SWISH);
        PLAIN(CPU_CURVE_HARD_SWISH);
        PLAIN(CPU_CURVE_GELU);
        PLAIN(CPU_CURVE_GELU_TANH);
    case CPU_CURVE_LEAKY:
        bend_rows(CPU_CURVE_LEAKY, sink, rows, slopes, slope);
        break;
    case CPU_CURVE_NONE:
        break;
    }
}

static void drain(const float *from, size_t from_step, size_t rows, const cpu_sink *sink) {
    const cpu_sink to = *sink;
    const vec low = vec_splat(to.low), high = vec_splat(to.high);
    for (size_t row = 0; row < rows; row++, from += from_step) {
        for (size_t i = 0; i < to.columns; i += VEC_LANES) {
            vec x = vec_load_up_to(from + i, to.columns - i);
            if (to.bias)
                x += vec_load_up_to(to.bias + i, to.columns - i);
            if (to.addend && i < to.addend_columns)
                x += vec_load_up_to(to.addend + row * to.addend_step + i, to.addend_columns - i);
            vec_store_up_to(to.data + row * to.row_step + i, vec_clamp(x, low, high),
                            to.columns - i);
        }
    }
}

CPU_TABLE(cpu_curve_kernels) = {.bend = bend, .drain = drain};
