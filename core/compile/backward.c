/* Walks the forward nodes in reverse, and appends what carries derivatives back: backward nodes,
 * and permute layers run the other way. */
#include "compile/passes.h"

typedef struct reversal {
    compilation *compilation;
    int32_t *derivatives; /* by tensor; FERRY_NO_TENSOR until something writes one */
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

/* Samples in turn, and batches that wait for the app, add their gradients to a sum that outlasts
 * the run. */
static ferry_status add_to_sums(reversal *self) {
    compilation *c = self->compilation;
    for (int32_t id = 0, count = c->plan->tensors.count; id < count; id++) {
        const plan_tensor *held = tensor_at(c, id);
        if (!held->weight || !held->wanted)
            continue;
        FERRY_TRY(weight_reserve_sum(held->weight, c->error));
        FERRY_TRY(plan_add_tensor(c->plan, &held->tensor, held->owner, held->origin,
                                  &self->derivatives[id], c->error));
        tensor_at(c, self->derivatives[id])->storage = STORAGE_FIXED;
        tensor_at(c, self->derivatives[id])->buffer.memory = held->weight->sum;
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
    reversal walk = {self, tensor_table(self)};
    if (!walk.derivatives)
        return FAIL_NO_MEMORY(self->error);
    int32_t known = made->tensors.count;
    if (sums_gradients(made->request))
        FERRY_TRY(add_to_sums(&walk));
    int32_t forward_count = self->forward_count = made->nodes.count;
    for (int32_t index = 0; index < forward_count; index++) {
        node *at = made->nodes.items[index];
        if (at->loss && at->abi.differentiated)
            FERRY_TRY(write_derivative(&walk, at->inputs[0], &at->loss->derivative,
                                       &at->loss->accumulate));
        FERRY_TRY(node_list_tensors(self, at));
    }
    for (int32_t index = forward_count; index-- > 0;) {
        node *at = made->nodes.items[index];
        if (at->permute)
            FERRY_TRY(reverse_permute(&walk, at->permute));
        else if (at->op && at->abi.differentiated)
            FERRY_TRY(reverse_operator(&walk, at));
    }
    FERRY_TRY(append_update(self, walk.derivatives, known));
    return list_tensors(self, forward_count);
}
