/* Which nodes the backend takes, and in which form. */
#include "opencl/operators/narrow.h"
#include "opencl/steps/typed.h"

/* Kernels index with ints, and may look a little past a tensor's end before they test. */
enum { MAX_ELEMENTS = INT32_MAX / 2 };

static const rule *search(const rule *list, ferry_operator_type type) {
    while (list->name && list->type != type)
        list++;
    return list->name ? list : NULL;
}

const rule *float_rule(ferry_operator_type type) {
    static const rule *const lists[] = {convolution_rules, matrix_rules,      window_rules,
                                        elementwise_rules, movement_rules,    reduction_rules,
                                        resize_rules,      transformer_rules, attention_rules};
    const rule *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(lists); i++)
        found = search(lists[i], type);
    return found;
}

bool is_operand(const rule *self, int32_t position) {
    return self->float_inputs >> (position < 31 ? position : 31) & 1U;
}

static bool is_float(const ferry_tensor *tensor) {
    return tensor->type == FERRY_FLOAT32 || tensor->type == FERRY_FLOAT16;
}

const rule *find_rule(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const rule *found = float_rule(op->type), *narrow = search(narrow_rules, op->type);
    if (narrow && has_narrow_weights(op, tensors))
        return narrow;
    bool all_floats = found && is_float(tensors[op->outputs[0]]);
    for (int32_t i = 0; all_floats && i < op->input_count; i++)
        all_floats = op->inputs[i] < 0 || !is_operand(found, i) || is_float(tensors[op->inputs[i]]);
    const rule *const lists[] = {typed_rules, integer_rules, gather_rules};
    for (size_t i = 0; !all_floats && i < COUNT_OF(lists); i++)
        if (search(lists[i], op->type))
            return search(lists[i], op->type);
    return found;
}

static const char *tensor_objection(const device *self, const ferry_tensor *tensor, bool is_typed) {
    if (is_typed && !has_format(tensor))
        return "has no kernel for that type, or for those scales";
    if (!is_typed && tensor->type != FERRY_FLOAT32)
        return "takes only float32";
    if (tensor->is_variable && self->half)
        return "holds no variable as float16";
    if (ferry_tensor_elements(tensor) > MAX_ELEMENTS ||
        ferry_tensor_bytes(tensor) > self->max_block_bytes)
        return "a tensor is too large for the device";
    return NULL;
}

static double least(int32_t a, int32_t b) {
    return a < b ? a : b;
}

/* Nothing can stop a kernel on the device, so cpu gets the work that a run must be able to leave.
 */
static bool is_too_long(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const double most_multiplications = 1e12, most_window_reads = 3e10;
    const ferry_tensor *y = tensors[op->outputs[0]];
    const ferry_shape *x = &tensors[op->inputs[0]]->shape;
    double results = (double)ferry_tensor_elements(y);
    if (op->type == FERRY_OP_MAX_POOL_2D || op->type == FERRY_OP_AVERAGE_POOL_2D)
        return results * least(op->params.filter_h, x->dims[1]) *
                   least(op->params.filter_w, x->dims[2]) >
               most_window_reads;
    if (op->type == FERRY_OP_BATCH_MATMUL)
        return results * x->dims[x->rank - 1 - op->params.adjoint_x] > most_multiplications;
    bool is_depthwise = op->type == FERRY_OP_DEPTHWISE_CONV_2D;
    if (!is_depthwise && op->type != FERRY_OP_CONV_2D && op->type != FERRY_OP_TRANSPOSE_CONV &&
        op->type != FERRY_OP_FULLY_CONNECTED)
        return false;
    double weights = (double)ferry_tensor_elements(tensors[op->inputs[1]]);
    return results * weights / y->shape.dims[y->shape.rank - 1] >
           (is_depthwise ? most_window_reads : most_multiplications);
}

static const char *operator_objection(const device *self, const rule *found, const ferry_node *node,
                                      const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    if (!found)
        return "has no kernel for it";
    const char *reason = NULL;
    for (int32_t i = 0; !reason && i < op->input_count; i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && is_operand(found, i))
            reason = tensor_objection(self, tensors[op->inputs[i]], found->is_typed);
    for (int32_t i = 0; !reason && i < op->output_count; i++)
        reason = tensor_objection(self, tensors[op->outputs[i]], found->is_typed);
    if (reason)
        return reason;
    if (node->differentiated && !found->backward)
        return "has no backward kernel for it";
    if (op->params.activation > FERRY_ACTIVATION_TANH)
        return "does not know the activation";
    if (op->params.activation == FERRY_ACTIVATION_TANH &&
        tensors[op->outputs[0]]->type != FERRY_FLOAT32)
        return "applies tanh only to floats";
    if (found->local_bytes > self->local_bytes)
        return "the device has too little local memory";
    if (is_too_long(op, tensors))
        return "it would hold the device for too long";
    return found->objects ? found->objects(node, tensors) : NULL;
}

/* Rounding a value to float16 may carry it across a jump, or change a whole number. */
static bool needs_float32(const ferry_operator *op, const ferry_tensor *const *tensors) {
    switch (op->type) {
    case FERRY_OP_CAST:
        return ferry_type_bits(tensors[op->inputs[0]]->type) > 8;
    case FERRY_OP_CEIL:
    case FERRY_OP_FLOOR:
    case FERRY_OP_ROUND:
    case FERRY_OP_EQUAL:
    case FERRY_OP_NOT_EQUAL:
    case FERRY_OP_LESS:
    case FERRY_OP_LESS_EQUAL:
    case FERRY_OP_GREATER:
    case FERRY_OP_GREATER_EQUAL:
        return true;
    default:
        return false;
    }
}

bool opencl_claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *claim) {
    const device *self = context;
    if (node->kind == FERRY_NODE_FORWARD) {
        const rule *found = find_rule(node->op, tensors);
        claim->refusal = operator_objection(self, found, node, tensors);
        if (claim->refusal)
            return false;
        claim->layout = found->is_typed && !found->any_layout ? FERRY_NHWC
                        : node->differentiated                ? FERRY_NCHW
                                                              : self->layout;
        claim->any_layout = found->any_layout;
        claim->row_major_inputs = found->weights;
        claim->float_type =
            self->half && !needs_float32(node->op, tensors) ? FERRY_FLOAT16 : FERRY_FLOAT32;
        claim->kept_inputs = found->kept_inputs;
        claim->kept_outputs = found->keeps_output || node->op->params.activation;
    } else if (node->kind == FERRY_NODE_LOSS) {
        claim->refusal = tensor_objection(self, tensors[node->loss->prediction], false);
        if (node->loss->type < FERRY_LOSS_MSE || node->loss->type > FERRY_LOSS_CUSTOM)
            claim->refusal = "does not know the loss";
        claim->layout = FERRY_NCHW;
    } else if (node->kind == FERRY_NODE_APPLY) {
        ferry_optimizer optimizer = node->apply->optimizer;
        claim->refusal = tensor_objection(self, tensors[node->apply->weight], false);
        if (optimizer < FERRY_OPTIMIZER_SGD || optimizer > FERRY_OPTIMIZER_ADAMW)
            claim->refusal = "does not know the optimizer";
    } else if (node->kind != FERRY_NODE_CHECK) {
        claim->refusal = "does not know this kind of node";
    }
    return !claim->refusal;
}
