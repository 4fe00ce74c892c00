/* Which method computes a float layer. */
#include "cpu/base/kept.h"
#include "cpu/conv/methods.h"
#include "cpu/conv/weight_only.h"

enum {
    CONV = 1 << 0,
    DEPTHWISE = 1 << 1,
    TRANSPOSED = 1 << 2,
    DENSE = 1 << 3,
    MATMUL = 1 << 4,
    VOLUME = 1 << 5,
    KEPT_KINDS = CPU_KEEPS(CONV_2D) * CONV | CPU_KEEPS(DEPTHWISE_CONV_2D) * DEPTHWISE |
                 (CPU_KEEPS(TRANSPOSE_CONV) | CPU_KEEPS(CONV_3D_TRANSPOSE)) * TRANSPOSED |
                 CPU_KEEPS(FULLY_CONNECTED) * DENSE | CPU_KEEPS(BATCH_MATMUL) * MATMUL |
                 CPU_KEEPS(CONV_3D) * VOLUME,
};

#define METHOD(provider, kinds, lower)                                                             \
    { provider, kinds, (kinds)&KEPT_KINDS ? (lower) : NULL }

/* In the order in which they are tried. A library's come into it only if it is preferred. */
static const struct {
    cpu_provider provider;
    unsigned kinds;
    cpu_method *lower;
} methods[] = {
    METHOD(CPU_PROVIDER_ONEDNN, CONV | DEPTHWISE, cpu_lower_onednn_conv),
    METHOD(CPU_PROVIDER_ONEDNN, CONV | DENSE | MATMUL, cpu_lower_onednn_product),
    METHOD(CPU_PROVIDER_OPENBLAS, CONV | DENSE | MATMUL, cpu_lower_openblas_product),
    METHOD(CPU_PROVIDER_FERRY, CONV, cpu_lower_winograd),
    METHOD(CPU_PROVIDER_FERRY, CONV | DEPTHWISE,
           CPU_KEEPS(DEPTHWISE_CONV_2D) ? cpu_lower_block : NULL),
    METHOD(CPU_PROVIDER_FERRY, CONV | DENSE, cpu_lower_one_row),
    METHOD(CPU_PROVIDER_FERRY, CONV | DENSE, cpu_lower_swapped),
    METHOD(CPU_PROVIDER_FERRY, CONV | DEPTHWISE | DENSE, cpu_lower_direct),
    METHOD(CPU_PROVIDER_FERRY, TRANSPOSED, cpu_lower_transposed),
    METHOD(CPU_PROVIDER_FERRY, VOLUME, cpu_lower_volume),
    METHOD(CPU_PROVIDER_FERRY, MATMUL, cpu_lower_matmul),
};

static unsigned kind_of(const cpu_layer *layer) {
    switch (layer->op->type) {
    case FERRY_OP_CONV_2D:
        return CONV;
    case FERRY_OP_DEPTHWISE_CONV_2D:
        return DEPTHWISE;
    case FERRY_OP_TRANSPOSE_CONV:
    case FERRY_OP_CONV_3D_TRANSPOSE:
        return TRANSPOSED;
    case FERRY_OP_CONV_3D:
        return VOLUME;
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
        if (allowed && methods[i].lower && (methods[i].kinds & kind_of(&layer)) &&
            !lowering->done[lowering->nodes[0]])
            FERRY_TRY(methods[i].lower(lowering, &layer));
    }
    return FERRY_OK;
}

const cpu_rule cpu_conv_rules[] = {
    CPU_RULE(CONV_2D, cpu_lower_weight_only),
    CPU_RULE(FULLY_CONNECTED, cpu_lower_weight_only),
    CPU_RULE(BATCH_MATMUL, cpu_lower_weight_only),
    CPU_RULE(CONV_2D, lower),
    CPU_RULE(DEPTHWISE_CONV_2D, lower),
    CPU_RULE(FULLY_CONNECTED, lower),
    CPU_RULE(TRANSPOSE_CONV, lower),
    CPU_RULE(CONV_3D, lower),
    CPU_RULE(CONV_3D_TRANSPOSE, lower),
    CPU_RULE(BATCH_MATMUL, lower),
    {0},
};
