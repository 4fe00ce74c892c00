#include "common/simd/math.h"
#include "cpu/conv/activation.h"

SIMD_INLINE vec activated(cpu_activation activation, vec x, vec slope) {
    switch (activation) {
    case CPU_ACTIVATION_LOGISTIC:
        return vec_logistic(x);
    case CPU_ACTIVATION_TANH:
        return vec_tanh(x);
    case CPU_ACTIVATION_SWISH:
        return vec_swish(x);
    case CPU_ACTIVATION_HARD_SWISH:
        return vec_hard_swish(x);
    case CPU_ACTIVATION_GELU:
        return vec_gelu(x);
    case CPU_ACTIVATION_GELU_TANH:
        return vec_gelu_tanh(x);
    default:
        return vec_select(vec_less(x, vec_zero()), x * slope, x);
    }
}

SIMD_INLINE void activate_rows(cpu_activation activation, const cpu_sink *sink, size_t rows,
                               const float *slopes, float slope) {
    size_t columns = sink->columns, step = sink->row_step;
    if (columns == step && !slopes)
        columns *= rows, rows = 1;
    for (float *row = sink->data; rows--; row += step) {
        size_t i = 0;
        const size_t many = (size_t)VEC_ABREAST * VEC_LANES;
        for (; VEC_ABREAST > 1 && !slopes && i + many <= columns; i += many)
            VEC_MAP_ABREAST(row + i, row + i, VEC_LANES, x,
                            activated(activation, x, vec_splat(slope)));
        for (; i < columns; i += VEC_LANES) {
            vec x = vec_load_up_to(row + i, columns - i);
            vec by = slopes ? vec_load_up_to(slopes + i, columns - i) : vec_splat(slope);
            vec_store_up_to(row + i, activated(activation, x, by), columns - i);
        }
    }
}

static void apply(cpu_activation activation, const cpu_sink *sink, size_t rows, const float *slopes,
                  float slope) {
#define PLAIN(name)                                                                                \
    case name:                                                                                     \
        activate_rows(name, sink, rows, NULL, 0);                                                  \
        break
    switch (activation) {
        PLAIN(CPU_ACTIVATION_LOGISTIC);
        PLAIN(CPU_ACTIVATION_TANH);
        PLAIN(CPU_ACTIVATION_SWISH);
        PLAIN(CPU_ACTIVATION_HARD_SWISH);
        PLAIN(CPU_ACTIVATION_GELU);
        PLAIN(CPU_ACTIVATION_GELU_TANH);
    case CPU_ACTIVATION_LEAKY:
        activate_rows(CPU_ACTIVATION_LEAKY, sink, rows, slopes, slope);
        break;
    case CPU_ACTIVATION_NONE:
        break;
    }
}

static void store(const float *from, size_t from_step, size_t rows, const cpu_sink *sink) {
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

CPU_TABLE(cpu_activation_kernels) = {.apply = apply, .store = store};
