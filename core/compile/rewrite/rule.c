#include "compile/rewrite/rule.h"

#include "graph/elements.h"

const ferry_operator *rewrite_source(const rewriting *self, int32_t id) {
    int32_t position = id >= 0 && id < self->known ? self->flows[id].producer : -1;
    return position < 0 ? NULL : self->nodes[position]->op;
}

const ferry_operator *rewrite_made_by(const rewriting *self, int32_t id, ferry_operator_type type) {
    const ferry_operator *op = rewrite_source(self, id);
    return op && op->type == type && op->params.activation == FERRY_ACTIVATION_NONE ? op : NULL;
}

bool rewrite_scalar(const rewriting *self, int32_t id, float *number) {
    const ferry_tensor *tensor = rewrite_tensor(self, id);
    if (!tensor->data || tensor->type != FERRY_FLOAT32 || ferry_tensor_elements(tensor) != 1)
        return false;
    *number = *(const float *)tensor->data;
    return true;
}

int32_t rewrite_unscaled(const rewriting *self, int32_t id, float *factor) {
    const ferry_operator *product = rewrite_made_by(self, id, FERRY_OP_MUL);
    const ferry_operator *quotient = rewrite_made_by(self, id, FERRY_OP_DIV);
    float constant = 0;
    for (int32_t side = 0; product && side < 2; side++)
        if (rewrite_scalar(self, product->inputs[side], &constant)) {
            *factor *= constant;
            return product->inputs[!side];
        }
    if (!quotient || !rewrite_scalar(self, quotient->inputs[1], &constant))
        return id;
    *factor /= constant;
    return quotient->inputs[0];
}

bool rewrite_same_encoding(const rewriting *self, int32_t first, int32_t second) {
    const ferry_tensor *a = rewrite_tensor(self, first);
    const ferry_tensor *b = rewrite_tensor(self, second);
    if (a->type != b->type || tensor_kind(a) != tensor_kind(b))
        return false;
    return tensor_kind(a) != KIND_QUANTIZED ||
           (a->quantization.count == 1 && b->quantization.count == 1 &&
            a->quantization.scales[0] == b->quantization.scales[0] &&
            a->quantization.zero_points[0] == b->quantization.zero_points[0]);
}

int32_t rewrite_range_of(const rewriting *self, int32_t id, int32_t axis, int32_t *begin) {
    const ferry_operator *op = rewrite_source(self, id);
    const ferry_shape *range = rewrite_shape(self, id);
    bool slices = op && (op->type == FERRY_OP_SLICE || op->type == FERRY_OP_STRIDED_SLICE);
    bool halves =
        op && (op->type == FERRY_OP_SPLIT || op->type == FERRY_OP_SPLIT_V) && op->output_count == 2;
    if (!slices && !halves)
        return FERRY_NO_TENSOR;
    int32_t source = op->inputs[operator_find(op->type)->data_input];
    const ferry_shape *whole = rewrite_shape(self, source);
    bool fits = whole->rank == range->rank && (slices || op->geometry.axis == axis);
    for (int32_t i = 0; fits && i < whole->rank; i++)
        fits = (i == axis || range->dims[i] == whole->dims[i]) &&
               (!slices || (op->geometry.step[i] == 1 && op->geometry.extent[i] == range->dims[i]));
    if (!fits)
        return FERRY_NO_TENSOR;
    *begin = slices                 ? op->geometry.begin[axis]
             : id == op->outputs[0] ? 0
                                    : whole->dims[axis] - range->dims[axis];
    return source;
}

static int32_t fail(rewriting *self, ferry_status status) {
    self->status = status == FERRY_NO_MEMORY ? FAIL_NO_MEMORY(self->compilation->error) : status;
    return FERRY_NO_TENSOR;
}

static int32_t add_tensor(rewriting *self, const ferry_tensor *like) {
    compilation *c = self->compilation;
    int32_t id = FERRY_NO_TENSOR;
    self->status = plan_add_tensor(c->plan, like, c->builtin, FERRY_NO_TENSOR, &id, c->error);
    return id;
}

int32_t rewrite_constant(rewriting *self, ferry_type type, ferry_shape shape, const void *values) {
    if (self->status != FERRY_OK)
        return FERRY_NO_TENSOR;
    ferry_tensor like = {.size = sizeof like, .name = "", .type = type, .shape = shape};
    like.data = pool_copy(&self->compilation->plan->memory, values, ferry_tensor_bytes(&like));
    int32_t id = like.data ? add_tensor(self, &like) : fail(self, FERRY_NO_MEMORY);
    if (id >= 0)
        tensor_at(self->compilation, id)->storage = STORAGE_CONSTANT;
    return id;
}

/* The node lies in the scratch pool until a backend takes it. */
static int32_t add_node(rewriting *self, ferry_operator op, int32_t like) {
    compilation *c = self->compilation;
    if (self->status != FERRY_OK)
        return FERRY_NO_TENSOR;
    if (self->added_count == MOST_ADDED)
        return fail(self, FERRY_UNSUPPORTED);
    node *made = POOL_NEW(&c->scratch, node, 1);
    ferry_operator *kept = POOL_NEW(&c->scratch, ferry_operator, 1);
    int32_t *ids = POOL_NEW(&c->scratch, int32_t, op.input_count + 1);
    if (!made || !kept || !ids)
        return fail(self, FERRY_NO_MEMORY);
    ferry_tensor output = *rewrite_tensor(self, like);
    output.data = NULL;
    if ((ids[op.input_count] = add_tensor(self, &output)) < 0)
        return FERRY_NO_TENSOR;
    for (int32_t i = 0; i < op.input_count; i++)
        ids[i] = op.inputs[i];
    op.size = sizeof op;
    op.params.size = sizeof op.params;
    op.inputs = ids;
    op.outputs = ids + op.input_count;
    op.output_count = 1;
    *kept = op;
    *made = (node){.abi = {.size = sizeof(ferry_node), .kind = FERRY_NODE_FORWARD, .op = kept},
                   .op = kept,
                   .input_count = op.input_count,
                   .output_count = 1,
                   .inputs = ids,
                   .outputs = ids + op.input_count,
                   .is_rewritten = true,
                   .partition = -1,
                   .kernel = "",
                   .backward_kernel = ""};
    self->added[self->added_count++] = made;
    plain_operator *plain = plain_operator_create(&c->scratch, kept, NULL,
                                                  (ferry_tensor *const *)c->plan->tensors.items);
    if (!plain)
        return fail(self, FERRY_NO_MEMORY);
    return plain_operator_infer(plain, NULL) == FERRY_OK ? made->outputs[0]
                                                         : fail(self, FERRY_UNSUPPORTED);
}

static ferry_operator describe(ferry_operator_type type, const int32_t *inputs, int32_t count,
                               const ferry_params *params) {
    return (ferry_operator){.type = type,
                            .input_count = count,
                            .inputs = inputs,
                            .params = params ? *params : (ferry_params){0}};
}

int32_t rewrite_add(rewriting *self, ferry_operator_type type, const int32_t *inputs, int32_t count,
                    const ferry_params *params) {
    int32_t output = add_node(self, describe(type, inputs, count, params), self->root->outputs[0]);
    self->whole = output < 0 ? NULL : self->added[self->added_count - 1];
    return output;
}

int32_t rewrite_add_helper(rewriting *self, ferry_operator_type type, const int32_t *inputs,
                           int32_t count, const ferry_params *params) {
    return add_node(self, describe(type, inputs, count, params), inputs[0]);
}

int32_t rewrite_reshape(rewriting *self, int32_t id, ferry_shape shape) {
    if (self->status != FERRY_OK || ferry_shape_equal(rewrite_shape(self, id), &shape))
        return id;
    return rewrite_add_helper(self, FERRY_OP_RESHAPE, &id, 1, FERRY_PARAMS(.dims = shape));
}
