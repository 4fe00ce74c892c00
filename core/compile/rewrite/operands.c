#include "compile/rewrite/operands.h"

/* For each position, the one in the file. */
static const int32_t file_positions[] = {2, 1, 3, 0};

static bool is_reordered(const node *at, const backend *on) {
    return at->op && at->op->type == FERRY_OP_TRANSPOSE_CONV && on->generator.takes_rewrites;
}

const ferry_node *node_as_offered(const node *offered, const backend *asked, reordered_node *room) {
    if (!is_reordered(offered, asked))
        return &offered->abi;
    *room = (reordered_node){offered->abi, *offered->op};
    room->abi.op = &room->op;
    room->abi.differentiated = 0;
    room->op.inputs = room->inputs;
    room->op.input_count = COUNT_OF(file_positions);
    for (int32_t i = 0; i < room->op.input_count; i++) {
        room->inputs[i] = ferry_operator_input(offered->op, file_positions[i]);
        if (offered->abi.differentiated & position_bit(file_positions[i]))
            room->abi.differentiated |= position_bit(i);
    }
    return &room->abi;
}

ferry_status order_operands(compilation *self) {
    plan *made = self->plan;
    for (int32_t index = 0; index < made->nodes.count; index++) {
        node *at = made->nodes.items[index];
        reordered_node ordered;
        if (node_as_offered(at, at->backend, &ordered) == &at->abi)
            continue;
        at->op->inputs = at->inputs =
            pool_copy(&made->memory, ordered.inputs, sizeof ordered.inputs);
        if (!at->inputs)
            return FAIL_NO_MEMORY(self->error);
        at->op->input_count = at->input_count = ordered.op.input_count;
        at->abi.differentiated = ordered.abi.differentiated;
        FERRY_TRY(node_list_tensors(self, at));
    }
    return FERRY_OK;
}

ferry_operator *node_in_file_order(plan *owner, const node *placed) {
    if (!is_reordered(placed, placed->backend))
        return placed->op;
    reordered_node *copy = POOL_NEW(&owner->memory, reordered_node, 1);
    if (!copy)
        return NULL;
    copy->op = *placed->op;
    copy->op.inputs = copy->inputs;
    for (size_t i = 0; i < COUNT_OF(file_positions); i++)
        copy->inputs[file_positions[i]] = placed->inputs[i];
    return &copy->op;
}
