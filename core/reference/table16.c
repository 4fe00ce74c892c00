/* LiteRT defines its int16 logistic, tanh and softmax by interpolation in tables, which is several
 * steps from the real functions. These work the same way, and compute each entry as it is needed.
 */
#include "reference/kernels.h"
#include "reference/rescale.h"

/* An entry is moved against the error that interpolation leaves halfway to the next. */
static int64_t table_entry(double (*function)(double), double x, double step, double unit) {
    double here = round(function(x) * unit);
    double halfway = round((function(x + step) * unit + here) / 2);
    return (int64_t)(here - round((halfway - round(function(x + step / 2) * unit)) / 2));
}

bool follows_int16_table(const kernel_call *call) {
    return call->x.type == FERRY_INT16 && is_quantized(&call->x) && call->x.zero_point == 0 &&
           call->y.type == FERRY_INT16 && call->y.zero_point == 0 &&
           fabs(call->y.scale * 32768 - 1) < 1e-3;
}

/* The logistic at index / 24, out of 65536, moved by half of interpolation's error. */
static int64_t logistic_entry(int64_t index) {
    double x = (double)index / 24;
    double chord = (logistic(x - 1.0 / 48) + logistic(x + 1.0 / 48)) / 2;
    return (int64_t)fmin(round((logistic(x) + (logistic(x) - chord) / 2) * 65536), 65535);
}

/* The input in units of 1 / (3 * 4096), by a factor that is cut to 15 bits. */
static int64_t table_position(const operand *x, size_t index) {
    double factor = fmin(x->scale * 3 * 4096, 0x1p30);
    int shift = 0;
    for (; factor <= 32767.0 / 2 && shift <= 30; shift++)
        factor *= 2;
    return (get_integer(x, index) * (int64_t)factor + (INT64_C(1) << shift) / 2) >> shift;
}

/* tanh(x) is 2 logistic(2x) - 1. */
ferry_status reference_sigmoid16(const kernel_call *call) {
    bool is_tanh = call->type == FERRY_OP_TANH;
    int64_t span = is_tanh ? 256 : 512;
    for (size_t i = 0; i < call->x.count && goes_on(call); i++) {
        int64_t position = table_position(&call->x, i);
        int64_t distance = position < 0 ? -position : position;
        int64_t value = is_tanh ? 65535 * span : 65534 * span;
        if (distance / span < 255)
            value = logistic_entry(distance / span) * (span - distance % span) +
                    logistic_entry(distance / span + 1) * (distance % span);
        int64_t steps = is_tanh ? (value - 32768 * span + 128) / 256 : (value + 512) / 1024;
        if (position < 0)
            steps = is_tanh ? -steps : 32768 - steps;
        set_steps(&call->y, i, steps, FERRY_ACTIVATION_NONE);
    }
    return FERRY_OK;
}

/* 513 entries span `low` to `high`, as `position` spans 0 to 65536. */
static int64_t interpolate(double (*function)(double), double low, double high, int64_t position) {
    double step = (high - low) / 512;
    int64_t ends[2];
    position = clamp_integer(position, 0, 65535);
    for (int64_t i = 0; i < 2; i++) {
        int64_t index = position / 128 + i;
        ends[i] = index == 512 ? llround(function(high) * 32768)
                               : table_entry(function, low + (double)index * step, step, 32768);
        ends[i] = clamp_integer(ends[i], 0, INT16_MAX);
    }
    return ends[0] + (((ends[1] - ends[0]) * (position % 128) + 64) >> 7);
}

static int64_t exponential(const operand *x, size_t index, int64_t largest, multiplier by) {
    return interpolate(exp, -10, 0, 65535 + rescale(get_integer(x, index) - largest, by));
}

static double reciprocal(double x) {
    return 1 / x;
}

ferry_status reference_softmax16(const kernel_call *call) {
    const operand *x = &call->x;
    size_t length = length_of(x, -1);
    multiplier by = multiplier_of((float)x->scale * call->params->beta / (10.0 / 65535));
    for (size_t first = 0; first < x->count && goes_on(call); first += length) {
        int64_t largest = INT16_MIN;
        int64_t sum = 0;
        for (size_t i = first; i < first + length && goes_on(call); i++)
            largest = get_integer(x, i) > largest ? get_integer(x, i) : largest;
        for (size_t i = first; i < first + length && goes_on(call); i++)
            sum += exponential(x, i, largest, by);
        int exponent = ilogb((double)sum);
        int64_t mantissa = llround(ldexp((double)sum, 16 - exponent));
        int64_t inverse = interpolate(reciprocal, 1, 2, mantissa - 65536);
        for (size_t i = first; i < first + length && goes_on(call); i++)
            set_steps(
                &call->y, i,
                divide_rounding(exponential(x, i, largest, by) * inverse, INT64_C(1) << exponent),
                FERRY_ACTIVATION_NONE);
    }
    return FERRY_OK;
}
