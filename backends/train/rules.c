/* Which operators have a backward kernel, and which forward values each one reads. */
#include "train/backward/elementwise.h"
#include "train/backward/links.h"

enum {
    INPUTS = 1 << 0,       /* the first two */
    OTHER_FACTOR = 1 << 1, /* of the two, the one that a wanted derivative is multiplied by */
    INDICES = 1 << 2,      /* the input that is not a float */
    OUTPUT = 1 << 3,
    ACTIVATES = 1 << 4,      /* has a fused activation, whose derivative comes from the output */
    OWN_ACTIVATION = 1 << 5, /* the rule sees to that itself */
    ALL_INPUTS = 1 << 6,
    TABLES = 1 << 7,  /* all inputs but the first */
    LINKED = 1 << 8,  /* its integers, and for a product or an extreme, all its values */
    COMPLEX = 1 << 9, /* takes complex64 too */
    LAYER = OTHER_FACTOR | ACTIVATES | OWN_ACTIVATION,
};

typedef struct rule {
    ferry_operator_type type;
    uint16_t traits;
    uint32_t inputs; /* those that it can differentiate, by bit */
    train_backward_rule *lower;
} rule;

#define ALL UINT32_MAX

/* Functions of one element are listed in backward/elementwise.c. */
static const rule rules[] = {
    {FERRY_OP_CONV_2D, LAYER, 7, train_chain_of_layers},
    {FERRY_OP_DEPTHWISE_CONV_2D, LAYER, 7, train_chain_of_layers},
    {FERRY_OP_TRANSPOSE_CONV, LAYER, 7, train_chain_of_layers},
    {FERRY_OP_FULLY_CONNECTED, LAYER, 7, train_chain_of_layers},
    {FERRY_OP_BATCH_MATMUL, OTHER_FACTOR, 3, train_matmul},
    {FERRY_OP_MAX_POOL_2D, INPUTS | ACTIVATES | OWN_ACTIVATION, 1, train_chain_of_layers},
    {FERRY_OP_AVERAGE_POOL_2D, ACTIVATES | OWN_ACTIVATION, 1, train_chain_of_layers},
    {FERRY_OP_ADD, ACTIVATES | OWN_ACTIVATION, 3, train_binary},
    {FERRY_OP_SUB, ACTIVATES, 3, train_binary},
    {FERRY_OP_MUL, OTHER_FACTOR | ACTIVATES, 3, train_binary},
    {FERRY_OP_DIV, INPUTS | ACTIVATES, 3, train_binary},
    {FERRY_OP_POW, INPUTS, 3, train_binary},
    {FERRY_OP_SQUARED_DIFFERENCE, INPUTS, 3, train_binary},
    {FERRY_OP_MAXIMUM, INPUTS, 3, train_binary},
    {FERRY_OP_MINIMUM, INPUTS, 3, train_binary},
    {FERRY_OP_PRELU, INPUTS, 3, train_binary},
    {FERRY_OP_ADD_N, 0, ALL, train_add_n},
    {FERRY_OP_SELECT, INDICES, 6, train_select},
    {FERRY_OP_SELECT_V2, INDICES, 6, train_select},
    {FERRY_OP_SOFTMAX, OUTPUT, 1, train_softmax},
    {FERRY_OP_LOG_SOFTMAX, OUTPUT, 1, train_softmax},
    {FERRY_OP_L2_NORMALIZATION, INPUTS | OUTPUT, 1, train_l2_normalization},
    {FERRY_OP_LAYER_NORM, INPUTS, 7, train_norm},
    {FERRY_OP_RMS_NORM, INPUTS, 7, train_norm},
    {FERRY_OP_GROUP_NORM, INPUTS, 7, train_norm},
    {FERRY_OP_INSTANCE_NORM, INPUTS | ACTIVATES, 7, train_norm},
    {FERRY_OP_ROPE, TABLES, 1, train_rope},
    {FERRY_OP_GLU, INPUTS, 3, train_glu},
    {FERRY_OP_DOT_PRODUCT_ATTENTION, ALL_INPUTS, 7, train_attention},
    {FERRY_OP_MEAN, 0, 1, train_sum},
    {FERRY_OP_SUM, 0, 1, train_sum},
    {FERRY_OP_REDUCE_MAX, INPUTS | OUTPUT, 1, train_extremum},
    {FERRY_OP_REDUCE_MIN, INPUTS | OUTPUT, 1, train_extremum},
    {FERRY_OP_REDUCE_PROD, INPUTS, 1, train_product_of_elements},
    {FERRY_OP_RESHAPE, COMPLEX, 1, train_reshape},
    {FERRY_OP_SQUEEZE, COMPLEX, 1, train_reshape},
    {FERRY_OP_EXPAND_DIMS, COMPLEX, 1, train_reshape},
    {FERRY_OP_CAST, 0, 1, train_reshape},
    {FERRY_OP_TRANSPOSE, 0, 1, train_view},
    {FERRY_OP_SLICE, 0, 1, train_view},
    {FERRY_OP_STRIDED_SLICE, 0, 1, train_view},
    {FERRY_OP_REVERSE_V2, 0, 1, train_view},
    {FERRY_OP_TILE, 0, 1, train_view},
    {FERRY_OP_BROADCAST_TO, 0, 1, train_view},
    {FERRY_OP_SPACE_TO_DEPTH, 0, 1, train_view},
    {FERRY_OP_DEPTH_TO_SPACE, 0, 1, train_view},
    {FERRY_OP_SPACE_TO_BATCH_ND, 0, 1, train_batch_blocks},
    {FERRY_OP_BATCH_TO_SPACE_ND, 0, 1, train_batch_blocks},
    {FERRY_OP_PAD, 0, 1, train_pad},
    {FERRY_OP_PADV2, 0, 5, train_pad},
    {FERRY_OP_MIRROR_PAD, 0, 1, train_mirror_pad},
    {FERRY_OP_CONCATENATION, ACTIVATES, ALL, train_join},
    {FERRY_OP_PACK, 0, ALL, train_join},
    {FERRY_OP_SPLIT, 0, 2, train_split},
    {FERRY_OP_SPLIT_V, 0, 1, train_split},
    {FERRY_OP_UNPACK, 0, 1, train_split},
    {FERRY_OP_GATHER, INDICES, 1, train_gather},
    {FERRY_OP_EMBEDDING_LOOKUP, INDICES, 2, train_gather},
    {FERRY_OP_EMBEDDING_LOOKUP_SPARSE, ALL_INPUTS | OUTPUT, 24, train_sparse_lookup},
    {FERRY_OP_GATHER_ND, LINKED, 1, train_linked},
    {FERRY_OP_SCATTER_ND, LINKED, 2, train_linked},
    {FERRY_OP_FILL, LINKED, 2, train_linked},
    {FERRY_OP_SPARSE_TO_DENSE, LINKED, 12, train_linked},
    {FERRY_OP_ONE_HOT, LINKED, 12, train_linked},
    {FERRY_OP_DYNAMIC_UPDATE_SLICE, LINKED, 3, train_linked},
    {FERRY_OP_SEGMENT_SUM, LINKED, 1, train_linked},
    {FERRY_OP_UNSORTED_SEGMENT_SUM, LINKED, 1, train_linked},
    {FERRY_OP_UNSORTED_SEGMENT_PROD, LINKED, 1, train_linked},
    {FERRY_OP_UNSORTED_SEGMENT_MAX, LINKED, 1, train_linked},
    {FERRY_OP_UNSORTED_SEGMENT_MIN, LINKED, 1, train_linked},
    {FERRY_OP_HASHTABLE_LOOKUP, LINKED, 4, train_linked},
    {FERRY_OP_TOPK_V2, LINKED, 1, train_linked},
    {FERRY_OP_REVERSE_SEQUENCE, LINKED, 1, train_linked},
    {FERRY_OP_MATRIX_DIAG, LINKED, 1, train_linked},
    {FERRY_OP_MATRIX_SET_DIAG, LINKED, 3, train_linked},
    {FERRY_OP_STABLEHLO_GATHER, LINKED, 1, train_linked},
    {FERRY_OP_STABLEHLO_SCATTER, LINKED, 5, train_linked},
    {FERRY_OP_DILATE, LINKED, 5, train_linked},
    {FERRY_OP_STABLEHLO_PAD, LINKED, 3, train_linked},
    {FERRY_OP_REDUCE_WINDOW, LINKED, 3, train_linked},
    {FERRY_OP_STABLEHLO_REDUCE_WINDOW, LINKED, 3, train_linked},
    {FERRY_OP_STABLEHLO_ADD, 0, 3, train_binary},
    {FERRY_OP_STABLEHLO_MULTIPLY, OTHER_FACTOR, 3, train_binary},
    {FERRY_OP_STABLEHLO_MAXIMUM, INPUTS, 3, train_binary},
    {FERRY_OP_STABLEHLO_MINIMUM, INPUTS, 3, train_binary},
    {FERRY_OP_ATAN2, INPUTS, 3, train_binary},
    {FERRY_OP_FLOOR_MOD, INPUTS, 3, train_binary},
    {FERRY_OP_CONV_3D, OTHER_FACTOR | ACTIVATES, 7, train_volume},
    {FERRY_OP_CONV_3D_TRANSPOSE, ALL_INPUTS | ACTIVATES, 14, train_volume},
    {FERRY_OP_CUMSUM, 0, 1, train_cumsum},
    {FERRY_OP_LOCAL_RESPONSE_NORMALIZATION, INPUTS, 1, train_local_response_norm},
    {FERRY_OP_L2_POOL_2D, INPUTS | ACTIVATES, 1, train_l2_pool},
    {FERRY_OP_RFFT2D, COMPLEX, 1, train_rfft},
    {FERRY_OP_REAL, COMPLEX, 1, train_complex_part},
    {FERRY_OP_IMAG, COMPLEX, 1, train_complex_part},
    {FERRY_OP_COMPLEX_ABS, INPUTS | COMPLEX, 1, train_complex_part},
    {FERRY_OP_RESIZE_BILINEAR, 0, 1, train_resize},
    {FERRY_OP_RESIZE_NEAREST_NEIGHBOR, 0, 1, train_resize},
};

/* The rounding of such a layer's input counts as having a slope of 1. */
static bool is_dynamic_range(const ferry_operator *op, const ferry_tensor *const *tensors) {
    return op->type == FERRY_OP_FULLY_CONNECTED && (tensors[op->inputs[1]]->type == FERRY_INT8 ||
                                                    tensors[op->inputs[1]]->type == FERRY_INT4);
}

/* Without `lower` if there is none. */
static rule rule_for(const ferry_operator *op, const ferry_tensor *const *tensors) {
    if (op->params.weight_only || is_dynamic_range(op, tensors))
        return (rule){op->type, OTHER_FACTOR | ACTIVATES, 5, train_frozen_layer};
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (rules[i].type == op->type)
            return rules[i];
    train_slope slope;
    if (!train_slope_of(op, &slope))
        return (rule){0};
    return (rule){op->type, slope.from_output ? OUTPUT : INPUTS, 1, train_unary};
}

train_backward_rule *train_rule_of(const cpu_lowering *lowering, const ferry_operator *op) {
    return rule_for(op, lowering->partition->tensors).lower;
}

static bool is_activated(const rule *found, const ferry_operator *op) {
    return found->traits & ACTIVATES && op->params.activation != FERRY_ACTIVATION_NONE;
}

static bool reads_linked_values(const rule *found, const ferry_operator *op) {
    return found->traits & LINKED && train_combiner_of(op) > FERRY_COMBINE_ADD;
}

static uint32_t kept_outputs(const rule *found, const ferry_operator *op) {
    if (op->type == FERRY_OP_TOPK_V2)
        return 2;
    return found->traits & OUTPUT || is_activated(found, op) || reads_linked_values(found, op);
}

static uint32_t kept_inputs(const rule *found, const ferry_node *node,
                            const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const uint32_t first = 1, second = 2;
    if (found->traits & OTHER_FACTOR)
        return (node->differentiated & first ? second : 0) |
               (node->differentiated & second ? first : 0);
    if (found->traits & LINKED)
        return ((1U << (uint32_t)op->input_count) - 1) &
               ~(reads_linked_values(found, op) ? 0 : found->inputs);
    if (found->traits & (ALL_INPUTS | TABLES))
        return ((1U << (uint32_t)op->input_count) - 1) & ~(found->traits & TABLES ? first : 0);
    if (found->traits & INDICES)
        return tensors[op->inputs[0]]->type == FERRY_FLOAT32 ? second : first;
    return found->traits & INPUTS ? first | second : 0;
}

ferry_claim train_kept_values(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const rule found = rule_for(op, tensors);
    const ferry_node node = {.op = op, .differentiated = found.inputs};
    return (ferry_claim){.kept_inputs = kept_inputs(&found, &node, tensors),
                         .kept_outputs = kept_outputs(&found, op)};
}

static bool takes_type(const rule *found, const ferry_tensor *tensor) {
    return tensor->type == FERRY_FLOAT32 ||
           (tensor->type == FERRY_COMPLEX64 && found->traits & COMPLEX);
}

static bool computes_in_float(const rule *found, const ferry_operator *op,
                              const ferry_tensor *const *tensors) {
    for (int32_t i = 0; i < op->input_count; i++) {
        bool is_data = op->inputs[i] >= 0 && found->inputs >> (i < 31 ? i : 31) & 1U;
        if (is_data && !takes_type(found, tensors[op->inputs[i]]))
            return false;
    }
    return takes_type(found, tensors[op->outputs[0]]);
}

/* The backward kernels count on every output having some input under its window. */
static bool has_wide_margin(const ferry_operator *op, const ferry_tensor *const *tensors) {
    for (int32_t axis = 1; op->params.padding == FERRY_PADDING_EXPLICIT && axis <= 2; axis++) {
        int32_t reach = (tensors[op->inputs[1]]->shape.dims[axis] - 1) *
                        (axis == 1 ? op->params.dilation_h : op->params.dilation_w);
        if (op->geometry.before[axis] > reach || op->geometry.after[axis] > reach)
            return true;
    }
    return false;
}

static bool has_window(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const int32_t *sides = tensors[op->inputs[1]]->shape.dims;
    return op->type == FERRY_OP_CONV_2D &&
           (sides[1] > 1 || sides[2] > 1 || op->params.stride_h > 1 || op->params.stride_w > 1 ||
            op->params.padding == FERRY_PADDING_EXPLICIT);
}

void train_claim_backward(const ferry_node *node, const ferry_tensor *const *tensors,
                          ferry_claim *claim) {
    rule found = rule_for(node->op, tensors);
    if (!found.lower || has_wide_margin(node->op, tensors)) {
        claim->refusal = "has no backward kernel for it";
    } else if (node->differentiated & ~found.inputs) {
        claim->refusal = "has no derivative for one of its inputs";
    } else if (node->op->params.weight_only && has_window(node->op, tensors)) {
        claim->refusal = "needs float32 weights for the derivative of a window";
    } else if (found.lower == train_attention && train_shares_queries(node->op, tensors)) {
        claim->refusal = "has no backward kernel for heads that share their queries";
    } else if (!computes_in_float(&found, node->op, tensors)) {
        claim->refusal = "has a backward kernel only for float32";
    } else {
        claim->kept_inputs = kept_inputs(&found, node, tensors);
        claim->kept_outputs = kept_outputs(&found, node->op);
    }
}

ferry_status train_lower_backward(cpu_lowering *lowering, const ferry_node *node) {
    train_node made = {lowering, node->op, node->backward, node->backward->output_derivatives[0]};
    rule found = rule_for(node->op, lowering->partition->tensors);
    if (made.derivative < 0 && node->op->output_count == 1) {
        size_t count = train_elements(&made, node->op->outputs[0]);
        FERRY_TRY(train_temporary(&made, count, &made.derivative));
        FERRY_TRY(train_add_zeros(&made, made.derivative, count));
    }
    if (is_activated(&found, node->op) && !(found.traits & OWN_ACTIVATION))
        FERRY_TRY(train_undo_activation(&made, FERRY_NO_TENSOR));
    return found.lower(&made);
}
