#include "train/kernels/formula.h"

#include "common/simd/math.h"
#include "train/kernels/lanes.h"

SIMD_INLINE vec gelu_slope(vec x) {
    const float inverse_root_two_pi = 0.398942280F;
    return vec_normal_cdf(x) + x * inverse_root_two_pi * vec_exp_nonpositive(x * x * -0.5F);
}

/* Of x logistic(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
SIMD_INLINE vec gelu_tanh_slope(vec x) {
    const float linear = 1.59576912F, cubic = 0.0713548163F;
    vec gate = vec_logistic(x * (linear + cubic * x * x));
    return gate + x * gate * (1 - gate) * (linear + 3 * cubic * x * x);
}

SIMD_INLINE vec swish_slope(vec x) {
    vec gate = vec_logistic(x);
    return gate + x * gate * (1 - gate);
}

static float rare_slope(train_formula_kind kind, float a, float b) {
    switch (kind) {
    case TRAIN_SIN:
        return cosf(a);
    case TRAIN_COS:
        return -sinf(a);
    case TRAIN_ANGLE:
        return a == 0 && b == 0 ? 0 : (float)(a / ((double)a * a + (double)b * b));
    case TRAIN_QUOTIENT:
        return (float)floor((double)a / b);
    case TRAIN_POWER_BASE:
        return b == 0 ? 0 : b * powf(a, b - 1);
    default:
        return a > 0 ? powf(a, b) * logf(a) : 0;
    }
}

static vec rare_slopes(train_formula_kind kind, vec a, vec b) {
    for (int lane = 0; lane < VEC_LANES; lane++)
        a[lane] = rare_slope(kind, a[lane], b[lane]);
    return a;
}

SIMD_INLINE vec apply(train_formula_kind kind, const train_formula *formula, vec d, vec a, vec b) {
    const vec zero = vec_zero();
    switch (kind) {
    case TRAIN_PASS:
        return d;
    case TRAIN_TIMES:
        return d * a;
    case TRAIN_OVER:
        return d / a;
    case TRAIN_DIVISOR:
        return d * (a / b / b);
    case TRAIN_DIFFERENCE:
        return d * (a - b);
    case TRAIN_BETWEEN:
        return between(a, formula->low, formula->high, d);
    case TRAIN_AT_LEAST:
        return where(vec_less_equal(b, a), d);
    case TRAIN_ABOVE:
        return where(vec_less(b, a), d);
    case TRAIN_EQUAL:
        return where(vec_equal(a, b), d);
    case TRAIN_MATCHES:
        return where(vec_equal(d, a), vec_splat(1));
    case TRAIN_LEAKY:
        return vec_select(vec_less(zero, a), d, d * formula->low);
    case TRAIN_PRELU:
        return vec_select(vec_less(zero, a), d, where(vec_less(a, zero), d * b));
    case TRAIN_PRELU_SLOPE:
        return where(vec_less(a, zero), d * a);
    case TRAIN_SOFTMAX:
        return a * (d - b);
    case TRAIN_LOG_SOFTMAX:
        return d - b * vec_exp_nonpositive(a);
    case TRAIN_REJECTION:
        return d - a * b;
    case TRAIN_OVER_ROOT:
        return d / vec_max(vec_splat(formula->low), vec_sqrt(a));
    case TRAIN_LOGISTIC:
        return d * a * (1 - a);
    case TRAIN_TANH:
        return d * (1 - a * a);
    case TRAIN_ELU:
        return vec_select(vec_less(a, zero), d * (a + 1), d);
    case TRAIN_RSQRT:
        return d * a * a * a * -0.5F;
    case TRAIN_ABS:
        return vec_select(vec_less(a, zero), -d, where(vec_less(zero, a), d));
    case TRAIN_SWISH:
        return d * swish_slope(a);
    case TRAIN_HARD_SWISH:
        return vec_select(vec_less(a, vec_splat(3)),
                          where(vec_less(vec_splat(-3), a), d * (a * (1.0F / 3) + 0.5F)), d);
    case TRAIN_GELU:
        return d * gelu_slope(a);
    case TRAIN_GELU_TANH:
        return d * gelu_tanh_slope(a);
    default:
        return d * rare_slopes(kind, a, b);
    }
}

SIMD_INLINE vec load_strided(const float *from, ptrdiff_t stride, size_t lanes) {
    if (stride == 1)
        return vec_load_up_to(from, lanes);
    if (stride == 0)
        return vec_splat(*from);
    float gathered[VEC_LANES] = {0};
    for (size_t lane = 0; lane < lanes; lane++)
        gathered[lane] = from[(ptrdiff_t)lane * stride];
    return vec_load(gathered);
}

SIMD_INLINE void store_strided(float *to, ptrdiff_t stride, vec values, size_t lanes) {
    if (stride == 1) {
        vec_store_up_to(to, values, lanes);
        return;
    }
    for (size_t lane = 0; lane < lanes; lane++)
        to[(ptrdiff_t)lane * stride] = values[lane];
}

/* With `dense`, the columns are whole vectors and all their strides are 1. */
SIMD_INLINE void evaluate_as(train_formula_kind kind, bool dense, const train_formula *formula,
                             const train_plane *plane) {
    const train_formula constants = *formula;
    const train_plane p = *plane;
    ptrdiff_t step[TRAIN_OPERANDS];
    SIMD_UNROLL
    for (int i = 0; i < TRAIN_OPERANDS; i++)
        step[i] = dense ? 1 : p.column_strides[i];
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        float *target = p.data[TRAIN_TARGET] + row * p.row_strides[TRAIN_TARGET];
        vec total = vec_zero();
        for (ptrdiff_t column = 0; column < (ptrdiff_t)p.columns; column += VEC_LANES) {
            size_t left = p.columns - (size_t)column;
            size_t lanes = dense || left > VEC_LANES ? VEC_LANES : left;
            vec in[TRAIN_OPERANDS];
            SIMD_UNROLL
            for (int i = TRAIN_D; i < TRAIN_OPERANDS; i++)
                in[i] = load_strided(p.data[i] + row * p.row_strides[i] + column * step[i], step[i],
                                     lanes);
            vec result =
                apply(kind, &constants, in[TRAIN_D], in[TRAIN_A], in[TRAIN_B]) * constants.scale;
            if (step[TRAIN_TARGET] == 0) {
                total += first_lanes_or(result, lanes, 0);
                continue;
            }
            float *to = target + column * step[TRAIN_TARGET];
            if (p.accumulate)
                result += load_strided(to, step[TRAIN_TARGET], lanes);
            store_strided(to, step[TRAIN_TARGET], result, lanes);
        }
        if (step[TRAIN_TARGET] == 0)
            *target += vec_sum(total);
    }
}

static void evaluate(const train_formula *formula, const train_plane *plane) {
    bool dense = plane->columns % VEC_LANES == 0;
    for (int i = 0; i < TRAIN_OPERANDS; i++)
        dense &= plane->column_strides[i] == 1;
    if (!dense)
        evaluate_as(formula->kind, false, formula, plane);
    else if (formula->kind == TRAIN_PASS)
        evaluate_as(TRAIN_PASS, true, formula, plane);
    else if (formula->kind == TRAIN_BETWEEN)
        evaluate_as(TRAIN_BETWEEN, true, formula, plane);
    else if (formula->kind == TRAIN_TIMES)
        evaluate_as(TRAIN_TIMES, true, formula, plane);
    else if (formula->kind == TRAIN_LOGISTIC)
        evaluate_as(TRAIN_LOGISTIC, true, formula, plane);
    else if (formula->kind == TRAIN_TANH)
        evaluate_as(TRAIN_TANH, true, formula, plane);
    else
        evaluate_as(formula->kind, true, formula, plane);
}

SIMD_INLINE void gate_vector(const train_gate *gate, size_t start, size_t i, size_t lanes) {
    vec d = vec_load_up_to(gate->derivative + start + i, lanes);
    if (gate->output)
        d = between(vec_load_up_to(gate->output + start + i, lanes), gate->low, gate->high, d);
    if (gate->result)
        vec_store_up_to(gate->result + start + i, d, lanes);
    if (gate->sums)
        vec_store_up_to(gate->sums + i, vec_load_up_to(gate->sums + i, lanes) + d, lanes);
}

static void gate(const train_gate *job) {
    const train_gate gate = *job;
    for (size_t start = 0; start < gate.count; start += gate.period) {
        size_t count = gate.count - start < gate.period ? gate.count - start : gate.period, i = 0;
        for (; i + VEC_LANES <= count; i += VEC_LANES)
            gate_vector(&gate, start, i, VEC_LANES);
        if (i < count)
            gate_vector(&gate, start, i, (count - i) % VEC_LANES);
    }
}

/* Returns what passed the input clamp. */
SIMD_INLINE vec route_vector(const train_windows *w, size_t rows, size_t columns, size_t corner,
                             vec unplaced, size_t lanes) {
    vec maximum = vec_splat(-INFINITY);
    for (size_t row = 0; w->input && row < rows; row++) {
        const float *input = w->input + corner + row * w->row_stride;
        for (size_t column = 0; column < columns; column++)
            maximum = vec_max(maximum, vec_load_up_to(input + column * w->channels, lanes));
    }
    if (w->input_clamp.input)
        unplaced = between(maximum, w->input_clamp.low, w->input_clamp.high, unplaced);
    const vec passed = unplaced;
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column++) {
            size_t at = corner + row * w->row_stride + column * w->channels;
            vec placed = unplaced;
            if (w->input) {
                vmask found = vec_equal(vec_load_up_to(w->input + at, lanes), maximum);
                placed = where(found, unplaced);
                unplaced = vec_select(found, vec_zero(), unplaced);
            }
            if (w->accumulate)
                placed += vec_load_up_to(w->result + at, lanes);
            vec_store_up_to(w->result + at, placed, lanes);
        }
    }
    return passed;
}

SIMD_INLINE void route_channels(const train_windows *w, size_t rows, size_t columns, size_t channel,
                                size_t lanes) {
    float share = w->input ? 1 : 1 / (float)(rows * columns);
    cpu_fetcher ahead = cpu_begin_fetching(w->lookahead, w->count, 8 * rows * columns, w->result);
    vec total = vec_zero();
    for (size_t window = 0; window < w->count; window++) {
        cpu_fetch(&ahead);
        vec derivative = load_lanes(w->derivative + window * w->channels + channel, lanes);
        total +=
            route_vector(w, rows, columns, window * w->step + channel, derivative * share, lanes);
    }
    if (w->input_clamp.input)
        put_lanes(w->input_clamp.sums + channel, total, lanes, true);
}

SIMD_INLINE void route_windows(const train_windows *w, size_t rows, size_t columns) {
    size_t channel = 0;
    for (; channel + VEC_LANES <= w->channels; channel += VEC_LANES)
        route_channels(w, rows, columns, channel, VEC_LANES);
    if (channel < w->channels)
        route_channels(w, rows, columns, channel, w->channels % VEC_LANES);
}

static void route(const train_windows *job) {
    const train_windows w = *job;
    if (w.rows == 2 && w.columns == 2 && w.input && !w.accumulate)
        route_windows(&w, 2, 2);
    else
        route_windows(&w, w.rows, w.columns);
}

SIMD_INLINE void ungate_as(train_formula_kind kind, const train_gated_unit *u) {
    for (size_t i = 0; i < u->count; i += VEC_LANES) {
        const size_t lanes = u->count - i < VEC_LANES ? u->count - i : VEC_LANES;
        const vec d = load_lanes(u->derivative + i, lanes);
        const vec a = load_lanes(u->inputs[0] + i, lanes), b = load_lanes(u->inputs[1] + i, lanes);
        const vec gate = kind == TRAIN_SWISH  ? vec_swish(a)
                         : kind == TRAIN_GELU ? a * vec_normal_cdf(a)
                                              : vec_gelu_tanh(a);
        const vec slope = kind == TRAIN_SWISH  ? swish_slope(a)
                          : kind == TRAIN_GELU ? gelu_slope(a)
                                               : gelu_tanh_slope(a);
        if (u->results[0])
            put_lanes(u->results[0] + i, d * b * slope, lanes, u->accumulate[0]);
        if (u->results[1])
            put_lanes(u->results[1] + i, d * gate, lanes, u->accumulate[1]);
    }
}

static void ungate(const train_gated_unit *unit) {
    const train_gated_unit u = *unit;
    if (u.kind == TRAIN_SWISH)
        ungate_as(TRAIN_SWISH, &u);
    else
        ungate_as(u.kind, &u);
}

static void add_scaled(float *to, const float *from, float scale, size_t count) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec sum = vec_fma(vec_load_up_to(from + i, count - i), vec_splat(scale),
                          vec_load_up_to(to + i, count - i));
        vec_store_up_to(to + i, sum, count - i);
    }
}

CPU_TABLE(train_formula_kernels) = {
    .evaluate = evaluate,
    .gate = gate,
    .route = route,
    .ungate = ungate,
    .add_scaled = add_scaled,
};
