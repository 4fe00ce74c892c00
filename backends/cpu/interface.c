/* What the train backend calls. */
#include "cpu/conv/weight_only.h"
#include "cpu/layers/attention.h"
#include "cpu/providers/providers.h"
#include "cpu/quant/quant.h"

static ferry_status add_frozen_derivative(cpu_lowering *lowering, int32_t derivative,
                                          int32_t result, bool accumulate) {
    streamed_strip weights;
    if (quant_streams_weights(lowering, lowering->op, &weights))
        return quant_add_derivative(lowering, &weights, derivative, result, accumulate);
    return cpu_add_weight_only_derivative(lowering, derivative, result, accumulate);
}

static const struct cpu_winograd_kernels *winograd_kernels(const cpu_context *context) {
    return context->kernels->f32.winograd;
}

static const struct cpu_outlier_kernels *outlier_kernels(const cpu_context *context) {
    return context->kernels->f32.outliers;
}

const cpu_interface ferry_cpu_interface = {
    .version = CPU_INTERFACE_VERSION,
    .context_create = cpu_context_create,
    .context_describe = cpu_context_describe,
    .context_destroy = cpu_context_destroy,
    .refusal = cpu_refusal,
    .lowering_begin = cpu_lowering_begin,
    .lower = cpu_lower,
    .lowering_end = cpu_lowering_end,
    .add_step = cpu_add_step,
    .add_alias = cpu_add_alias,
    .absorb = cpu_absorb,
    .add_frozen_derivative = add_frozen_derivative,
    .describe_attention = cpu_describe_attention,
    .mask_floats = cpu_mask_floats,
    .open_onednn = cpu_open_onednn,
    .open_openblas = cpu_open_openblas,
    .winograd_kernels = winograd_kernels,
    .outlier_kernels = outlier_kernels,
};
