#include "graph/combiner.h"

ferry_combiner combiner_of(const ferry_graph *body) {
    if (body->input_count != 2 || body->output_count != 1 || body->operator_count > 1)
        return FERRY_COMBINE_OTHER;
    int32_t old = body->inputs[0];
    int32_t update = body->inputs[1];
    if (body->outputs[0] == update)
        return FERRY_COMBINE_REPLACE;
    const ferry_operator *op = body->operator_count ? body->operators[0] : NULL;
    if (!op || op->input_count != 2 || op->output_count != 1 ||
        op->outputs[0] != body->outputs[0] || op->params.activation != FERRY_ACTIVATION_NONE)
        return FERRY_COMBINE_OTHER;
    if (!(op->inputs[0] == old && op->inputs[1] == update) &&
        !(op->inputs[0] == update && op->inputs[1] == old))
        return FERRY_COMBINE_OTHER;
    switch (op->type) {
    case FERRY_OP_ADD:
    case FERRY_OP_STABLEHLO_ADD:
        return FERRY_COMBINE_ADD;
    case FERRY_OP_MUL:
    case FERRY_OP_STABLEHLO_MULTIPLY:
        return FERRY_COMBINE_MULTIPLY;
    case FERRY_OP_MAXIMUM:
    case FERRY_OP_LOGICAL_OR:
    case FERRY_OP_STABLEHLO_MAXIMUM:
        return FERRY_COMBINE_MAXIMUM;
    case FERRY_OP_MINIMUM:
    case FERRY_OP_LOGICAL_AND:
    case FERRY_OP_STABLEHLO_MINIMUM:
        return FERRY_COMBINE_MINIMUM;
    case FERRY_OP_STABLEHLO_AND:
        return old >= 0 && old < body->tensor_count && body->tensors[old]->type == FERRY_BOOL
                   ? FERRY_COMBINE_MINIMUM
                   : FERRY_COMBINE_OTHER;
    default:
        return FERRY_COMBINE_OTHER;
    }
}
