/* The end of a training step. Every gradient is checked before any is applied, so that a step
 * changes all the weights or none. */
#include "compile/passes.h"

static bool is_trained(const compilation *self, const int32_t *gradients, int32_t id) {
    return tensor_at(self, id)->weight && gradients[id] != FERRY_NO_TENSOR;
}

static ferry_status append(compilation *self, node *made) {
    return LIST_PUSH(&self->plan->memory, self->plan->nodes, made) ? FERRY_OK
                                                                   : FAIL_NO_MEMORY(self->error);
}

static ferry_status leave_to_host(compilation *self, node *check) {
    pool *memory = &self->plan->memory;
    permute_end *gradients = POOL_NEW(memory, permute_end, check->abi.read_count);
    check->check =
        pool_copy(memory, &(gradient_check){check->abi, gradients}, sizeof *check->check);
    if (!gradients || !check->check)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < check->abi.read_count; i++) {
        const plan_tensor *gradient = tensor_at(self, check->abi.reads[i]);
        gradients[i] = (permute_end){check->abi.reads[i], gradient->owner->home, &gradient->tensor};
    }
    check->backend = self->builtin;
    return FERRY_OK;
}

/* One node reads all of a backend's gradients, so that a device is waited for once. */
static ferry_status append_check(compilation *self, backend *owner, const int32_t *gradients,
                                 int32_t count) {
    pool *memory = &self->plan->memory;
    LIST(int32_t) owned = {0};
    for (int32_t id = count; id-- > 0;)
        if (is_trained(self, gradients, id) && tensor_at(self, id)->owner == owner &&
            !LIST_PUSH(memory, owned, gradients[id]))
            return FAIL_NO_MEMORY(self->error);
    if (owned.count == 0)
        return FERRY_OK;
    node *made = node_create(self->plan, FERRY_NODE_CHECK, owner);
    if (!made)
        return FAIL_NO_MEMORY(self->error);
    made->abi.reads = owned.items;
    made->abi.read_count = owned.count;
    ferry_claim claim;
    if (!backend_claims(self, owner, made, &claim))
        FERRY_TRY(leave_to_host(self, made));
    return append(self, made);
}

static ferry_status append_apply(compilation *self, int32_t id, int32_t gradient) {
    plan *made = self->plan;
    const plan_tensor *held = tensor_at(self, id);
    node *applier = node_create(made, FERRY_NODE_APPLY, held->owner);
    ferry_apply_node *apply = POOL_NEW(&made->memory, ferry_apply_node, 1);
    if (!applier || !apply)
        return FAIL_NO_MEMORY(self->error);
    *apply = (ferry_apply_node){.size = sizeof *apply,
                                .optimizer = self->program->training.optimizer,
                                .weight = id,
                                .gradient = gradient,
                                .slots = {FERRY_NO_TENSOR, FERRY_NO_TENSOR}};
    for (int32_t part = 1; part < self->program->weights.part_count; part++) {
        int32_t *slot = &apply->slots[part - 1];
        FERRY_TRY(
            plan_add_tensor(made, &held->tensor, held->owner, held->origin, slot, self->error));
        tensor_at(self, *slot)->storage = STORAGE_FIXED;
        tensor_at(self, *slot)->weight = held->weight;
        tensor_at(self, *slot)->buffer.memory = held->weight->parts[part];
    }
    applier->abi.apply = apply;
    return append(self, applier);
}

ferry_status append_update(compilation *self, const int32_t *gradients, int32_t count) {
    const backend_set *set = &self->program->backends;
    for (int32_t i = 0; i < set->loaded.count; i++)
        FERRY_TRY(append_check(self, set->loaded.items[i], gradients, count));
    for (int32_t i = set->loaded.count; i-- > 0;)
        for (int32_t id = count; id-- > 0;)
            if (is_trained(self, gradients, id) &&
                tensor_at(self, id)->owner == set->loaded.items[i])
                FERRY_TRY(append_apply(self, id, gradients[id]));
    return FERRY_OK;
}
