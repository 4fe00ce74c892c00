#include "cpu/quant/quant.h"

#include <math.h>

bool quant_format_of(const ferry_tensor *tensor, quant_format *format) {
    ferry_type type = tensor->type;
    if ((type != FERRY_INT8 && type != FERRY_UINT8 && type != FERRY_INT16) ||
        tensor->quantization.count != 1)
        return false;
    int32_t high = type == FERRY_INT16 ? INT16_MAX : INT8_MAX,
            flip = type == FERRY_UINT8 ? -128 : 0;
    int64_t zero = (int64_t)tensor->quantization.zero_points[0] + flip;
    *format = (quant_format){.scale = tensor->quantization.scales[0],
                             .zero = (int32_t)zero,
                             .low = -high - 1,
                             .high = high,
                             .flip = flip,
                             .bytes = type == FERRY_INT16 ? 2 : 1};
    /* Ratios of such scales, times any sum, are finite floats. */
    return format->scale > 0x1p-40F && format->scale < 0x1p30F && zero >= format->low &&
           zero <= high;
}

bool quant_real_limits(ferry_activation activation, float *low, float *high) {
    bool unit = activation == FERRY_ACTIVATION_RELU_N1_TO_1;
    *low = activation == FERRY_ACTIVATION_NONE ? -INFINITY : unit ? -1 : 0;
    *high = activation == FERRY_ACTIVATION_RELU6 ? 6 : unit ? 1 : INFINITY;
    return activation != FERRY_ACTIVATION_TANH;
}

bool quant_limit(quant_format *format, ferry_activation activation) {
    float low, high, zero = (float)format->zero;
    bool clamps = quant_real_limits(activation, &low, &high);
    format->low = (int32_t)fmaxf((float)format->low, zero + roundf(low / format->scale));
    format->high = (int32_t)fminf((float)format->high, zero + roundf(high / format->scale));
    return clamps;
}

/* Waking a worker and moving its share of the data cost about as much as this many instructions. */
enum { WORKER_COST = 10000 };

size_t quant_workers(const cpu_lowering *lowering, double cost) {
    return (size_t)fmax(1, fmin(lowering->context->host->threads, cost / WORKER_COST));
}

float quant_coarse_scale(double scale) {
    int exponent;
    double fraction = fmin(round(frexp(scale, &exponent) * 0x1p15), INT16_MAX);
    return (float)ldexp(fraction, exponent - 15);
}

ferry_status quant_run(const void *state, const ferry_call *call, size_t count, size_t cost,
                       ferry_range_task *task) {
    cpu_job job = {state, call};
    if (cpu_is_long(count, cost))
        cpu_run_slices(&job, count, cpu_divide_up(WORKER_COST, cost), cost, task);
    else if (count < 2 || count * cost < (size_t)2 * WORKER_COST)
        task(&job, 0, count, 0);
    else
        call->host->parallel_for(call->host, count, cpu_divide_up(WORKER_COST, cost), task, &job);
    return FERRY_OK;
}
