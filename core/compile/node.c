/* Making nodes, and listing the tensors that they touch. */
#include "compile/passes.h"

#include <string.h>

node *node_create(plan *owner, ferry_node_kind kind, backend *on) {
    node *made = POOL_NEW(&owner->memory, node, 1);
    if (made)
        *made = (node){.abi = {.size = sizeof(ferry_node), .kind = kind}, .backend = on};
    return made;
}

ferry_status blame_node(const compilation *self, const node *culprit, ferry_status status) {
    if (status == FERRY_OK)
        return FERRY_OK;
    if (!culprit->op) {
        error_prefix(self->error, culprit->loss ? "the loss: " : "the optimizer: ");
        return status;
    }
    plan_name_operator(self->plan, culprit->op, self->error);
    if (self->plan->subgraph != self->program->subgraph)
        error_prefix(self->error, "subgraph %d, ", self->plan->subgraph);
    return status;
}

int32_t *tensor_table(compilation *self) {
    size_t bytes = (size_t)self->plan->tensors.count * sizeof(int32_t);
    int32_t *table = pool_uninitialized(&self->scratch, bytes);
    return table ? memset(table, 0xFF, bytes) : NULL;
}

static permute_end end_of(const compilation *self, int32_t id) {
    const plan_tensor *held = tensor_at(self, id);
    return (permute_end){id, held->owner->home, &held->tensor};
}

ferry_status add_permute_pair(compilation *self, node **layer, int32_t from, int32_t to,
                              bool accumulate) {
    plan *made = self->plan;
    if (!*layer) {
        *layer = node_create(made, NODE_PERMUTE, self->builtin);
        if (!*layer || !((*layer)->permute = POOL_NEW(&made->memory, permute_layer, 1)) ||
            !LIST_PUSH(&made->memory, made->nodes, *layer))
            return FAIL_NO_MEMORY(self->error);
    }
    permute_pair pair = {end_of(self, from), end_of(self, to), accumulate};
    return LIST_PUSH(&made->memory, (*layer)->permute->pairs, pair) ? FERRY_OK
                                                                    : FAIL_NO_MEMORY(self->error);
}

typedef struct accesses {
    int32_t *reads, *writes;
    int32_t read_count, write_count;
} accesses;

static void add_read(accesses *list, int32_t id) {
    if (id >= 0)
        list->reads[list->read_count++] = id;
}

static void add_write(accesses *list, int32_t id, bool also_read) {
    if (id >= 0)
        list->writes[list->write_count++] = id;
    if (also_read)
        add_read(list, id);
}

static void list_forward(const compilation *self, const node *target, accesses *list) {
    for (int32_t i = 0; i < target->output_count; i++)
        add_write(list, target->outputs[i], false);
    for (int32_t i = 0; i < target->input_count; i++) {
        int32_t id = target->inputs[i];
        add_read(list, id);
        if (id >= 0 && tensor_at(self, id)->tensor.is_variable)
            add_write(list, id, false);
    }
    if (target->loss)
        add_write(list, target->loss->derivative, target->loss->accumulate);
}

static void list_backward(const node *target, accesses *list) {
    const node *forward = target->forward;
    const ferry_backward *flow = target->abi.backward;
    for (int32_t i = 0; i < forward->output_count; i++)
        add_read(list, flow->output_derivatives[i]);
    for (int32_t i = 0; i < forward->output_count; i++)
        if (forward->claim.kept_outputs & position_bit(i))
            add_read(list, forward->outputs[i]);
    for (int32_t i = 0; i < forward->input_count; i++)
        if (forward->claim.kept_inputs & position_bit(i))
            add_read(list, forward->inputs[i]);
    for (int32_t i = 0; i < forward->input_count; i++)
        add_write(list, flow->input_derivatives[i], flow->accumulate[i]);
}

static void list_apply(const ferry_apply_node *apply, accesses *list) {
    add_read(list, apply->gradient);
    add_write(list, apply->weight, true);
    add_write(list, apply->slots[0], true);
    add_write(list, apply->slots[1], true);
}

ferry_status node_list_tensors(compilation *self, node *target) {
    const node *sized = target->forward ? target->forward : target;
    size_t room = target->permute ? 2 * (size_t)target->permute->pairs.count
                                  : 2 * (size_t)(sized->input_count + sized->output_count) + 4;
    int32_t *ids = POOL_NEW(&self->plan->memory, int32_t, 2 * room);
    if (!ids)
        return FAIL_NO_MEMORY(self->error);
    accesses list = {ids, ids + room};
    if (target->permute) {
        for (int32_t i = 0; i < target->permute->pairs.count; i++) {
            const permute_pair *pair = &target->permute->pairs.items[i];
            add_read(&list, pair->from.id);
            add_write(&list, pair->to.id, pair->accumulate);
        }
    } else if (target->forward) {
        list_backward(target, &list);
    } else if (target->abi.apply) {
        list_apply(target->abi.apply, &list);
    } else {
        list_forward(self, target, &list);
    }
    target->abi.reads = list.reads;
    target->abi.read_count = list.read_count;
    target->abi.writes = list.writes;
    target->abi.write_count = list.write_count;
    if (target->permute)
        target->permute->node = target->abi;
    return FERRY_OK;
}
