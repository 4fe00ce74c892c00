/* Which method computes a float layer. */
#include "cpu/conv/methods.h"

/* In the order in which they are tried. */
static const struct {
    ferry_operator_type type;
    cpu_method *lower;
} methods[] = {
    {FERRY_OP_CONV_2D, cpu_lower_block},
    {FERRY_OP_CONV_2D, cpu_lower_direct},
    {FERRY_OP_DEPTHWISE_CONV_2D, cpu_lower_block},
    {FERRY_OP_FULLY_CONNECTED, cpu_lower_direct},
    {FERRY_OP_TRANSPOSE_CONV, cpu_lower_transposed},
    {FERRY_OP_BATCH_MATMUL, cpu_lower_matmul},
};

static ferry_status lower(cpu_lowering *lowering) {
    cpu_layer layer;
    if (!cpu_layer_describe(lowering, lowering->op, &layer))
        return FERRY_OK;
    cpu_layer_fuse(lowering, &layer, layer.op->type != FERRY_OP_DEPTHWISE_CONV_2D);
    int32_t absorbed = lowering->node_count;
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        lowering->node_count = absorbed;
        if (methods[i].type == layer.op->type && !lowering->done[lowering->nodes[0]])
            FERRY_TRY(methods[i].lower(lowering, &layer));
    }
    return FERRY_OK;
}

const cpu_rule cpu_conv_rules[] = {
    {FERRY_OP_CONV_2D, NULL, lower},
    {FERRY_OP_DEPTHWISE_CONV_2D, NULL, lower},
    {FERRY_OP_FULLY_CONNECTED, NULL, lower},
    {FERRY_OP_TRANSPOSE_CONV, NULL, lower},
    {FERRY_OP_BATCH_MATMUL, NULL, lower},
    {FERRY_OP_PAD, NULL, lower},
    {0},
};
