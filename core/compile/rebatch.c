/* Converters write the batch size into reshape targets and slice bounds. With another batch size,
 * those constants are replaced. The batch axis is the one on which a tensor now differs from what
 * the file declares. */
#include "compile/passes.h"

#include "graph/elements.h"

typedef struct batch_axis {
    const ferry_shape *declared, *actual;
    int32_t axis;
} batch_axis;

static const ferry_shape *declared_shape(const compilation *self, int32_t id) {
    return &self->plan->graph->tensors[tensor_at(self, id)->origin]->shape;
}

static bool find_batch_axis(const compilation *self, int32_t id, batch_axis *found) {
    *found = (batch_axis){declared_shape(self, id), &tensor_at(self, id)->tensor.shape, -1};
    if (found->declared->rank != found->actual->rank || !ferry_shape_elements(found->declared))
        return false;
    int32_t differences = 0;
    for (int32_t axis = 0; axis < found->actual->rank; axis++)
        if (found->declared->dims[axis] != found->actual->dims[axis]) {
            found->axis = axis;
            differences++;
        }
    return differences == 1;
}

/* Reads an input that is the same at every batch size, and so may have the file's built in. */
static bool read_fixed(const compilation *self, const node *user, int32_t position,
                       ferry_shape *values) {
    int32_t id = ferry_operator_input(user->op, position);
    const plan_tensor *source = id < 0 ? NULL : tensor_at(self, id);
    if (!source || !source->stable || tensor_kind(&source->tensor) != KIND_INTEGER ||
        ferry_tensor_elements(&source->tensor) > FERRY_MAX_RANK)
        return false;
    *values = (ferry_shape){(int32_t)ferry_tensor_elements(&source->tensor)};
    for (int32_t i = 0; i < values->rank; i++)
        values->dims[i] = (int32_t)element_integer(source->tensor.type, source->tensor.data, i);
    return true;
}

static ferry_status replace_input(compilation *self, node *user, int32_t position,
                                  const ferry_shape *values) {
    ferry_tensor like = {.size = sizeof like,
                         .name = "",
                         .type = FERRY_INT32,
                         .shape = {1, {values->rank}},
                         .data = pool_copy(&self->plan->memory, values->dims, sizeof values->dims)};
    if (!like.data)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(plan_add_tensor(self->plan, &like, self->builtin, FERRY_NO_TENSOR,
                              &user->inputs[position], self->error));
    tensor_at(self, user->inputs[position])->storage = STORAGE_CONSTANT;
    return FERRY_OK;
}

static ferry_status rebatch_reshape(compilation *self, node *user, batch_axis batch) {
    bool has_input = ferry_operator_input(user->op, 1) >= 0;
    ferry_shape target = {0};
    if (has_input && !read_fixed(self, user, 1, &target))
        return FERRY_OK;
    target = *declared_shape(self, user->outputs[0]);
    if (ferry_shape_elements(&target) != ferry_shape_elements(batch.declared))
        return FERRY_OK;
    size_t outer = shape_span(batch.declared, 0, batch.axis);
    int64_t old_length = batch.declared->dims[batch.axis];
    for (int32_t axis = 0; axis < target.rank; axis++) {
        int64_t scaled = (int64_t)target.dims[axis] * batch.actual->dims[batch.axis];
        if (shape_span(&target, 0, axis) != outer || scaled % old_length != 0 ||
            scaled / old_length > INT32_MAX)
            continue;
        target.dims[axis] = (int32_t)(scaled / old_length);
        user->op->params.dims = target;
        return has_input ? replace_input(self, user, 1, &target) : FERRY_OK;
    }
    return FAIL(self->error, FERRY_UNSUPPORTED,
                "it mixes the batch axis of %s with others, so the batch size cannot change",
                shape_text(batch.declared).text);
}

/* Where a bound takes in the file's whole batch, it takes in the new one. */
static ferry_status rebatch_bound(compilation *self, node *user, batch_axis batch, int32_t position,
                                  bool has_begin) {
    ferry_shape begin = {0};
    ferry_shape bound = {0};
    if ((has_begin && !read_fixed(self, user, 1, &begin)) ||
        !read_fixed(self, user, position, &bound))
        return FERRY_OK;
    int32_t axis = has_begin ? batch.axis : batch.axis + bound.rank - batch.actual->rank;
    if (axis < 0 || axis >= bound.rank || begin.dims[axis] != 0 ||
        bound.dims[axis] != batch.declared->dims[batch.axis])
        return FERRY_OK;
    bound.dims[axis] = batch.actual->dims[batch.axis];
    return replace_input(self, user, position, &bound);
}

ferry_status rebatch_operator(compilation *self, node *operator_node) {
    const ferry_operator *op = operator_node->op;
    const ferry_params *params = &op->params;
    batch_axis batch;
    if (ferry_operator_input(op, 0) < 0 || op->output_count == 0 ||
        !find_batch_axis(self, op->inputs[0], &batch))
        return FERRY_OK;
    switch (op->type) {
    case FERRY_OP_RESHAPE:
        return rebatch_reshape(self, operator_node, batch);
    case FERRY_OP_BROADCAST_TO:
        return rebatch_bound(self, operator_node, batch, 1, false);
    case FERRY_OP_STRIDED_SLICE:
        if (params->ellipsis_mask || params->new_axis_mask ||
            params->shrink_axis_mask >> batch.axis & 1)
            return FERRY_OK;
        return rebatch_bound(self, operator_node, batch, 2, true);
    case FERRY_OP_SLICE:
        return rebatch_bound(self, operator_node, batch, 2, true);
    default:
        return FERRY_OK;
    }
}
