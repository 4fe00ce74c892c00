/* Walks the forward nodes in reverse, and appends what carries derivatives back: backward nodes,
 * permute layers run the other way, and each weight's applier once its gradient is whole. */
#include "compile/passes.h"

typedef struct reversal {
    compilation *compilation;
    int32_t *derivatives;   /* by tensor; FERRY_NO_TENSOR until something writes one */
    int32_t *first_readers; /* by tensor: the position of a node */
} reversal;

/* The first writer of a derivative overwrites it, and the others add. */
static ferry_status write_derivative(reversal *self, int32_t id, int32_t *derivative,
                                     bool *accumulate) {
    compilation *c = self->compilation;
    const plan_tensor *of = tensor_at(c, id);
    *accumulate = self->derivatives[id] != FERRY_NO_TENSOR;
    if (!*accumulate)
        FERRY_TRY(plan_add_tensor(c->plan, &of->tensor, of->owner, of->origin,
                                  &self->derivatives[id], c->error));
    *derivative = self->derivatives[id];
    return FERRY_OK;
}

static ferry_status append(compilation *self, node *made) {
    return LIST_PUSH(&self->plan->memory, self->plan->nodes, made) ? FERRY_OK
                                                                   : FAIL_NO_MEMORY(self->error);
}

static ferry_status reverse_operator(reversal *self, node *forward) {
    compilation *c = self->compilation;
    pool *memory = &c->plan->memory;
    node *made = node_create(c->plan, FERRY_NODE_BACKWARD, forward->backend);
    ferry_backward *flow = POOL_NEW(memory, ferry_backward, 1);
    int32_t *of_outputs = POOL_NEW(memory, int32_t, forward->output_count);
    int32_t *of_inputs = POOL_NEW(memory, int32_t, forward->input_count);
    bool *accumulate = POOL_NEW(memory, bool, forward->input_count);
    if (!made || !flow || !of_outputs || !of_inputs || !accumulate)
        return FAIL_NO_MEMORY(c->error);
    for (int32_t i = 0; i < forward->output_count; i++)
        of_outputs[i] = self->derivatives[forward->outputs[i]];
    for (int32_t i = 0; i < forward->input_count; i++) {
        int32_t id = forward->inputs[i];
        of_inputs[i] = FERRY_NO_TENSOR;
        if (id >= 0 && tensor_at(c, id)->wanted)
            FERRY_TRY(write_derivative(self, id, &of_inputs[i], &accumulate[i]));
    }
    *flow = (ferry_backward){sizeof *flow, of_outputs, of_inputs, accumulate};
    made->abi.op = made->op = forward->op;
    made->abi.backward = flow;
    made->abi.differentiated = forward->abi.differentiated;
    made->forward = forward;
    return append(c, made);
}

static ferry_status reverse_permute(reversal *self, const permute_layer *forward) {
    node *layer = NULL;
    for (int32_t i = 0; i < forward->pairs.count; i++) {
        const permute_pair *pair = &forward->pairs.items[i];
        int32_t from = self->derivatives[pair->to.id];
        int32_t to = FERRY_NO_TENSOR;
        bool accumulate = false;
        if (from == FERRY_NO_TENSOR)
            continue;
        FERRY_TRY(write_derivative(self, pair->from.id, &to, &accumulate));
        FERRY_TRY(add_permute_pair(self->compilation, &layer, from, to, accumulate));
    }
    return FERRY_OK;
}

static ferry_status append_apply(reversal *self, int32_t id) {
    compilation *c = self->compilation;
    const plan_tensor *held = tensor_at(c, id);
    node *made = node_create(c->plan, FERRY_NODE_APPLY, held->owner);
    ferry_apply_node *apply = POOL_NEW(&c->plan->memory, ferry_apply_node, 1);
    if (!made || !apply)
        return FAIL_NO_MEMORY(c->error);
    *apply = (ferry_apply_node){.size = sizeof *apply,
                                .optimizer = c->program->training.optimizer,
                                .weight = id,
                                .gradient = self->derivatives[id],
                                .slots = {FERRY_NO_TENSOR, FERRY_NO_TENSOR}};
    for (int32_t part = 1; part < c->program->weights.part_count; part++) {
        int32_t *slot = &apply->slots[part - 1];
        FERRY_TRY(
            plan_add_tensor(c->plan, &held->tensor, held->owner, held->origin, slot, c->error));
        tensor_at(c, *slot)->storage = STORAGE_FIXED;
        tensor_at(c, *slot)->weight = held->weight;
        tensor_at(c, *slot)->buffer.memory = held->weight->parts[part];
    }
    made->abi.apply = apply;
    return append(c, made);
}

/* Nothing needs a weight's old value once its first reader's backward node has run. */
static ferry_status apply_finished(reversal *self, const node *forward, int32_t position) {
    for (int32_t i = 0; i < forward->abi.read_count; i++) {
        int32_t id = forward->abi.reads[i];
        if (!tensor_at(self->compilation, id)->weight || self->first_readers[id] != position ||
            self->derivatives[id] == FERRY_NO_TENSOR)
            continue;
        self->first_readers[id] = -1;
        FERRY_TRY(append_apply(self, id));
    }
    return FERRY_OK;
}

static ferry_status list_tensors(compilation *self, int32_t first) {
    for (int32_t index = first; index < self->plan->nodes.count; index++)
        if (!self->plan->nodes.items[index]->abi.reads)
            FERRY_TRY(node_list_tensors(self, self->plan->nodes.items[index]));
    return FERRY_OK;
}

ferry_status append_backward(compilation *self) {
    plan *made = self->plan;
    if (made->request.mode != MODE_TRAIN || made->tail)
        return list_tensors(self, 0);
    reversal walk = {self, tensor_table(self), tensor_table(self)};
    if (!walk.derivatives || !walk.first_readers)
        return FAIL_NO_MEMORY(self->error);
    int32_t known = made->tensors.count;
    int32_t forward_count = self->forward_count = made->nodes.count;
    for (int32_t index = 0; index < forward_count; index++) {
        node *at = made->nodes.items[index];
        if (at->loss && at->abi.differentiated)
            FERRY_TRY(write_derivative(&walk, at->inputs[0], &at->loss->derivative,
                                       &at->loss->accumulate));
        FERRY_TRY(node_list_tensors(self, at));
        for (int32_t i = 0; i < at->abi.read_count; i++)
            if (at->abi.reads[i] < known && walk.first_readers[at->abi.reads[i]] < 0)
                walk.first_readers[at->abi.reads[i]] = index;
    }
    for (int32_t index = forward_count; index-- > 0;) {
        node *at = made->nodes.items[index];
        if (at->permute)
            FERRY_TRY(reverse_permute(&walk, at->permute));
        else if (at->op && at->abi.differentiated)
            FERRY_TRY(reverse_operator(&walk, at));
        FERRY_TRY(apply_finished(&walk, at, index));
    }
    return list_tensors(self, forward_count);
}
