/* Puts a RESHAPE or a BROADCAST_TO in front of each node that reads a batch under another shape
 * than it has. Plans and messages count it as a part of that node's operator. */
#include "compile/batch.h"

static ferry_status add_view(compilation *self, node *reader, int32_t position) {
    plan *made = self->plan;
    const plan_tensor *source = tensor_at(self, reader->inputs[position]);
    bool reshapes = source->file_shape;
    node *view = node_create(made, FERRY_NODE_FORWARD, NULL);
    ferry_operator *op = POOL_NEW(&made->memory, ferry_operator, 1);
    int32_t *ids = POOL_NEW(&made->memory, int32_t, 3);
    if (!view || !op || !ids || !LIST_PUSH(&made->memory, made->nodes, view))
        return FAIL_NO_MEMORY(self->error);
    ferry_tensor like = source->tensor;
    like.shape = reader->views[position];
    like.data = NULL;
    ids[0] = reader->inputs[position];
    FERRY_TRY(
        add_integer_constant(self, (ferry_shape){1, {like.shape.rank}}, like.shape.dims, &ids[1]));
    FERRY_TRY(plan_add_tensor(made, &like, self->builtin, source->origin, &ids[2], self->error));
    *op = (ferry_operator){.size = sizeof *op,
                           .type = reshapes ? FERRY_OP_RESHAPE : FERRY_OP_BROADCAST_TO,
                           .index = reader->op->index,
                           .input_count = 2,
                           .output_count = 1,
                           .inputs = ids,
                           .outputs = ids + 2,
                           .params = {.size = sizeof(ferry_params)}};
    view->abi.op = view->op = op;
    view->inputs = ids;
    view->input_count = 2;
    view->outputs = ids + 2;
    view->output_count = 1;
    view->kernel = view->backward_kernel = "";
    view->is_view = true;
    reader->inputs[position] = ids[2];
    return FERRY_OK;
}

ferry_status insert_views(compilation *self) {
    plan *made = self->plan;
    node *const *nodes = made->nodes.items;
    int32_t count = made->nodes.count;
    if (!made->follows_samples)
        return FERRY_OK;
    made->nodes.items = NULL;
    made->nodes.count = made->nodes.capacity = 0;
    for (int32_t index = 0; index < count; index++) {
        for (int32_t i = 0; i < nodes[index]->input_count; i++)
            if (has_view(nodes[index], i))
                FERRY_TRY(add_view(self, nodes[index], i));
        if (!LIST_PUSH(&made->memory, made->nodes, nodes[index]))
            return FAIL_NO_MEMORY(self->error);
    }
    return FERRY_OK;
}
