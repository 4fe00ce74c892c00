/* Which nodes the backend takes, and in which form. */
#include "opencl/operators/rules.h"

/* Kernels index with ints, and may look a little past a tensor's end before they test. */
enum { MAX_ELEMENTS = INT32_MAX / 2 };

const rule *find_rule(ferry_operator_type type) {
    static const rule *const lists[] = {convolution_rules, matrix_rules,   window_rules,
                                        elementwise_rules, movement_rules, reduction_rules,
                                        resize_rules};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const rule *each = lists[i]; each->name; each++)
            if (each->type == type)
                return each;
    return NULL;
}

static const char *tensor_objection(const device *self, const ferry_tensor *tensor) {
    if (tensor->type != FERRY_FLOAT32)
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

static bool has_bit(uint32_t bits, int32_t position) {
    return bits >> (position < 31 ? position : 31) & 1U;
}

static const char *operator_objection(const device *self, const rule *found, const ferry_node *node,
                                      const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    if (!found)
        return "has no kernel for it";
    const char *reason = NULL;
    for (int32_t i = 0; !reason && i < op->input_count; i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && has_bit(found->float_inputs, i))
            reason = tensor_objection(self, tensors[op->inputs[i]]);
    for (int32_t i = 0; !reason && i < op->output_count; i++)
        reason = tensor_objection(self, tensors[op->outputs[i]]);
    if (reason)
        return reason;
    if (node->differentiated && !found->backward)
        return "has no backward kernel for it";
    if (op->params.activation > FERRY_ACTIVATION_TANH)
        return "does not know the activation";
    if (is_too_long(op, tensors))
        return "it would hold the device for too long";
    return found->objects ? found->objects(node, tensors) : NULL;
}

bool opencl_claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *claim) {
    const device *self = context;
    if (node->kind == FERRY_NODE_FORWARD) {
        const rule *found = find_rule(node->op->type);
        claim->refusal = operator_objection(self, found, node, tensors);
        if (claim->refusal)
            return false;
        claim->layout = FERRY_NCHW;
        claim->any_layout = found->any_layout;
        claim->row_major_inputs = found->weights;
        claim->float_type = self->half ? FERRY_FLOAT16 : FERRY_FLOAT32;
        claim->kept_inputs = found->kept_inputs;
        claim->kept_outputs = found->keeps_output || node->op->params.activation;
    } else if (node->kind == FERRY_NODE_LOSS) {
        claim->refusal = tensor_objection(self, tensors[node->loss->prediction]);
        if (node->loss->type < FERRY_LOSS_MSE || node->loss->type > FERRY_LOSS_BCE)
            claim->refusal = "does not know the loss";
        claim->layout = FERRY_NCHW;
    } else if (node->kind == FERRY_NODE_APPLY) {
        ferry_optimizer optimizer = node->apply->optimizer;
        claim->refusal = tensor_objection(self, tensors[node->apply->weight]);
        if (optimizer != FERRY_OPTIMIZER_SGD && optimizer != FERRY_OPTIMIZER_ADAM)
            claim->refusal = "does not know the optimizer";
    } else if (node->kind != FERRY_NODE_CHECK) {
        claim->refusal = "does not know this kind of node";
    }
    return !claim->refusal;
}
