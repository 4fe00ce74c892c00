/* SVDF, in float32, dynamic range or int8. Each filter remembers its last responses to the input,
 * the oldest first, and a unit weighs those of its filters. Such layers are small, so they take one
 * thread and loops that the compiler vectorises. */
#include "cpu/layers/layers.h"
#include "cpu/quant/dynamic.h"
#include "cpu/quant/layer.h"

#include <string.h>

enum { INPUT, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE, LANES = 16 };
/* Products of 16-bit numbers can pass int32 at once, and those of bytes after this many. */
enum { MOST_BYTE_TERMS = 1 << 15 };

typedef struct svdf {
    const ferry_operator *op;
    size_t batch, width, filters, memory, units;
    cpu_bounds bounds;
    quant_format input, state, output;
    double response_scale, sum_scale, bias_scale; /* to steps of the state, and of the output */
    const cpu_kernels *kernels;
    /* Of weights that are bytes and meet floats; otherwise without scales. */
    ferry_quantization features, times;
} svdf;

static float dot_reals(const float *left, const float *right, size_t count) {
    float sums[LANES] = {0}, sum = 0;
    for (; count >= LANES; count -= LANES, left += LANES, right += LANES)
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++)
            sums[i] += left[i] * right[i];
    for (size_t i = 0; i < count; i++)
        sum += left[i] * right[i];
    for (size_t i = 0; i < LANES / 4; i++)
        sum += (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]);
    return sum;
}

static int32_t dot_bytes(const int8_t *left, int32_t zero, const int8_t *right, size_t count) {
    int32_t sum = 0;
    const size_t whole = count / LANES * LANES;
    for (size_t i = 0; i < whole; i++)
        sum += (int16_t)(left[i] - zero) * (int16_t)right[i];
    for (size_t i = whole; i < count; i++)
        sum += (left[i] - zero) * right[i];
    return sum;
}

static int64_t dot_words(const int16_t *left, int32_t zero, const int16_t *right, size_t count) {
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (int64_t)(left[i] - zero) * right[i];
    return sum;
}

static int32_t round_to(double steps, const quant_format *format) {
    steps = steps < -1e6 ? -1e6 : steps > 1e6 ? 1e6 : steps;
    int32_t whole = (int32_t)(steps + (steps < 0 ? -0.5 : 0.5)) + format->zero;
    return whole < format->low ? format->low : whole > format->high ? format->high : whole;
}

/* Each filter's last place is then stale, and takes the new response. */
static void *shift_state(const svdf *s, const ferry_call *call, size_t element_bytes) {
    char *state = ferry_call_data(call, s->op->inputs[STATE]);
    memmove(state, state + element_bytes, (s->batch * s->filters * s->memory - 1) * element_bytes);
    return state;
}

/* Stores each filter's response to a row of the input, `memory` apart. */
static void respond_to_reals(const svdf *s, const ferry_call *call, const float *row,
                             float *newest) {
    const void *features = ferry_call_data(call, s->op->inputs[FEATURE_WEIGHTS]);
    if (!s->features.count) {
        for (size_t i = 0; i < s->filters; i++)
            newest[i * s->memory] =
                dot_reals(row, (const float *)features + i * s->width, s->width);
        return;
    }
    int8_t *rounded = ferry_call_scratch(call);
    quant_grid grid;
    s->kernels->quantized.dynamic->round_rows(rounded, &grid, row, 1, s->width);
    for (size_t i = 0; i < s->filters; i++) {
        int32_t sum =
            dot_bytes(rounded, grid.zero, (const int8_t *)features + i * s->width, s->width);
        double scale = (double)grid.scale * s->features.scales[s->features.count > 1 ? i : 0];
        newest[i * s->memory] = (float)(sum * scale);
    }
}

static const float *real_time_weights(const svdf *s, const ferry_call *call, size_t first,
                                      size_t count) {
    const void *times = ferry_call_data(call, s->op->inputs[TIME_WEIGHTS]);
    if (!s->times.count)
        return (const float *)times + first;
    float *reals = ferry_call_scratch(call);
    s->kernels->quantized.values->dequantize(
        reals, (const int8_t *)times + first, count,
        &(quant_format){.scale = s->times.scales[0], .bytes = 1});
    return reals;
}

static ferry_status run_reals(void *user, const ferry_call *call) {
    const svdf *s = user;
    const float *input = ferry_call_data(call, s->op->inputs[INPUT]);
    const float *bias = ferry_call_data(call, s->op->inputs[BIAS]);
    float *state = shift_state(s, call, sizeof(float));
    float *output = ferry_call_data(call, s->op->outputs[0]);
    const size_t taps = s->filters / s->units * s->memory;
    for (size_t row = 0; row < s->batch && !ferry_host_cancelled(call->host); row++) {
        respond_to_reals(s, call, input + row * s->width, state + s->memory - 1);
        for (size_t unit = 0; unit < s->units; unit++, state += taps) {
            const float *times = real_time_weights(s, call, unit * taps, taps);
            float sum = dot_reals(state, times, taps) + (bias ? bias[unit] : 0);
            *output++ = sum < s->bounds.low    ? s->bounds.low
                        : sum > s->bounds.high ? s->bounds.high
                                               : sum;
        }
    }
    return FERRY_OK;
}

static ferry_status run_integers(void *user, const ferry_call *call) {
    const svdf *s = user;
    const int8_t *input = ferry_call_data(call, s->op->inputs[INPUT]);
    const int8_t *features = ferry_call_data(call, s->op->inputs[FEATURE_WEIGHTS]);
    const void *times = ferry_call_data(call, s->op->inputs[TIME_WEIGHTS]);
    const int32_t *bias = ferry_call_data(call, s->op->inputs[BIAS]);
    void *state = shift_state(s, call, s->state.bytes);
    int8_t *output = ferry_call_data(call, s->op->outputs[0]);
    const size_t taps = s->filters / s->units * s->memory;
    for (size_t row = 0; row < s->batch && !ferry_host_cancelled(call->host); row++) {
        for (size_t filter = 0; filter < s->filters; filter++) {
            int32_t sum = dot_bytes(input + row * s->width, s->input.zero,
                                    features + filter * s->width, s->width);
            int32_t response = round_to(sum * s->response_scale, &s->state);
            size_t newest = (row * s->filters + filter + 1) * s->memory - 1;
            if (s->state.bytes == 1)
                ((int8_t *)state)[newest] = (int8_t)response;
            else
                ((int16_t *)state)[newest] = (int16_t)response;
        }
        for (size_t unit = 0; unit < s->units; unit++) {
            size_t first = (row * s->units + unit) * taps;
            int64_t sum = s->state.bytes == 1
                              ? dot_bytes((int8_t *)state + first, s->state.zero,
                                          (const int8_t *)times + unit * taps, taps)
                              : dot_words((int16_t *)state + first, s->state.zero,
                                          (const int16_t *)times + unit * taps, taps);
            *output++ = (int8_t)round_to(
                (double)sum * s->sum_scale + (bias ? bias[unit] * s->bias_scale : 0), &s->output);
        }
    }
    return FERRY_OK;
}

static bool is_symmetric(const ferry_tensor *tensor, ferry_type type) {
    return tensor->type == type && tensor->quantization.count == 1 &&
           tensor->quantization.zero_points[0] == 0;
}

static bool find_scales(const cpu_lowering *lowering, svdf *s) {
    const ferry_tensor *input = cpu_input(lowering, INPUT), *state = cpu_input(lowering, STATE);
    const ferry_tensor *features = cpu_input(lowering, FEATURE_WEIGHTS);
    const ferry_tensor *times = cpu_input(lowering, TIME_WEIGHTS);
    const ferry_tensor *bias = cpu_input(lowering, BIAS), *output = cpu_output(lowering, 0);
    if (input->type != FERRY_INT8 || output->type != FERRY_INT8 || state->type == FERRY_UINT8 ||
        !quant_format_of(input, &s->input) || !quant_format_of(state, &s->state) ||
        !quant_format_of(output, &s->output) || !is_symmetric(features, FERRY_INT8) ||
        !is_symmetric(times, state->type) || (bias && !is_symmetric(bias, FERRY_INT32)) ||
        cpu_max(s->width, s->filters / s->units * s->memory) > MOST_BYTE_TERMS)
        return false;
    s->response_scale = (double)s->input.scale * features->quantization.scales[0] / s->state.scale;
    s->sum_scale = (double)s->state.scale * times->quantization.scales[0] / s->output.scale;
    s->bias_scale = bias ? (double)bias->quantization.scales[0] / s->output.scale : 0;
    return isfinite(s->response_scale + s->sum_scale + s->bias_scale);
}

/* Takes floats, or signed bytes without a zero point, whose scales it then gives. */
static bool take_weights(const ferry_tensor *tensor, ferry_quantization *scales) {
    quant_weights form;
    if (!quant_weights_of(tensor, true, &form))
        return tensor->type == FERRY_FLOAT32;
    *scales = tensor->quantization;
    return !form.nibbles && form.flip == 0 && form.zero == 0;
}

static bool takes_reals(const cpu_lowering *lowering, svdf *s) {
    const ferry_tensor *bias = cpu_input(lowering, BIAS);
    return cpu_takes_float(lowering) && s->op->params.activation != FERRY_ACTIVATION_TANH &&
           cpu_input(lowering, STATE)->type == FERRY_FLOAT32 &&
           (!bias || bias->type == FERRY_FLOAT32) &&
           take_weights(cpu_input(lowering, FEATURE_WEIGHTS), &s->features) &&
           take_weights(cpu_input(lowering, TIME_WEIGHTS), &s->times) &&
           (!s->features.count || s->width <= MOST_BYTE_TERMS);
}

ferry_status cpu_lower_svdf(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_shape *input = &cpu_input(lowering, INPUT)->shape;
    const ferry_shape *times = &cpu_input(lowering, TIME_WEIGHTS)->shape;
    svdf made = {op,
                 (size_t)input->dims[0],
                 (size_t)input->dims[1],
                 (size_t)times->dims[0],
                 (size_t)times->dims[1],
                 (size_t)cpu_output(lowering, 0)->shape.dims[1],
                 cpu_activation_bounds(op->params.activation),
                 .kernels = lowering->context->kernels};
    const bool is_real = takes_reals(lowering, &made);
    if (!is_real && !find_scales(lowering, &made))
        return FERRY_OK;
    svdf *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    *s = made;
    const size_t taps = s->filters / s->units * s->memory;
    const size_t scratch_bytes =
        cpu_max(s->features.count ? s->width : 0, s->times.count ? taps * sizeof(float) : 0);
    const int32_t writes[] = {op->outputs[0], op->inputs[STATE]};
    return cpu_add_step(lowering, (ferry_step){.kernel = "svdf",
                                               .state = s,
                                               .writes = writes,
                                               .write_count = 2,
                                               .scratch_bytes = scratch_bytes,
                                               .run = is_real ? run_reals : run_integers});
}
