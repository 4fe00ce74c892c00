/* Which method computes a float layer. */
#include "cpu/conv/methods.h"
#include "cpu/conv/weight_only.h"

enum {
    CONV = 1 << 0,
    DEPTHWISE = 1 << 1,
    TRANSPOSED = 1 << 2,
    DENSE = 1 << 3,
    MATMUL = 1 << 4,
};

/* In the order in which they are tried. A library's come into it only if it is preferred. */
static const struct {
    cpu_provider provider;
    unsigned kinds;
    cpu_method *lower;
} methods[] = {
    {CPU_PROVIDER_ONEDNN, CONV | DEPTHWISE, cpu_lower_onednn_conv},
    {CPU_PROVIDER_ONEDNN, CONV | DENSE | MATMUL, cpu_lower_onednn_product},
    {CPU_PROVIDER_OPENBLAS, CONV | DENSE | MATMUL, cpu_lower_openblas_product},
    {CPU_PROVIDER_FERRY, CONV, cpu_lower_winograd},
    {CPU_PROVIDER_FERRY, CONV | DEPTHWISE, cpu_lower_block},
    {CPU_PROVIDER_FERRY, CONV | DENSE, cpu_lower_one_row},
    {CPU_PROVIDER_FERRY, CONV | DENSE, cpu_lower_swapped},
    {CPU_PROVIDER_FERRY, CONV | DENSE, cpu_lower_direct},
    {CPU_PROVIDER_FERRY, TRANSPOSED, cpu_lower_transposed},
    {CPU_PROVIDER_FERRY, MATMUL, cpu_lower_matmul},
};

static unsigned kind_of(const cpu_layer *layer) {
    switch (layer->op->type) {
    case FERRY_OP_CONV_2D:
        return CONV;
    case FERRY_OP_DEPTHWISE_CONV_2D:
        return DEPTHWISE;
    case FERRY_OP_TRANSPOSE_CONV:
        return TRANSPOSED;
    case FERRY_OP_FULLY_CONNECTED:
        return DENSE;
    default:
        return MATMUL;
    }
}

static cpu_provider preferred(const cpu_lowering *lowering, const cpu_layer *layer) {
    size_t depth = layer->down.taps * layer->across.taps * layer->input_channels / layer->groups;
    double work = (double)(cpu_layer_pixels(layer) * layer->channels) * (double)depth;
    return cpu_preferred_provider(lowering->context, work);
}

static ferry_status lower(cpu_lowering *lowering) {
    cpu_layer layer;
    if (!cpu_layer_describe(lowering, lowering->op, &layer))
        return FERRY_OK;
    cpu_layer_fuse(lowering, &layer, kind_of(&layer) != DEPTHWISE);
    int32_t absorbed = lowering->node_count;
    cpu_provider provider = preferred(lowering, &layer);
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        lowering->node_count = absorbed;
        bool allowed = methods[i].provider == provider || methods[i].provider == CPU_PROVIDER_FERRY;
        if (allowed && (methods[i].kinds & kind_of(&layer)) && !lowering->done[lowering->nodes[0]])
            FERRY_TRY(methods[i].lower(lowering, &layer));
    }
    return FERRY_OK;
}

const cpu_rule cpu_conv_rules[] = {
    {FERRY_OP_CONV_2D, NULL, cpu_lower_weight_only},
    {FERRY_OP_FULLY_CONNECTED, NULL, cpu_lower_weight_only},
    {FERRY_OP_BATCH_MATMUL, NULL, cpu_lower_weight_only},
    {FERRY_OP_CONV_2D, NULL, lower},
    {FERRY_OP_DEPTHWISE_CONV_2D, NULL, lower},
    {FERRY_OP_FULLY_CONNECTED, NULL, lower},
    {FERRY_OP_TRANSPOSE_CONV, NULL, lower},
    {FERRY_OP_BATCH_MATMUL, NULL, lower},
    {0},
};
