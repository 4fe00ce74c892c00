/* Finds the path that derivatives take, from the losses back to the weights. */
#include "compile/passes.h"

#include "graph/elements.h"

/* Quantised tensors count, so that a path through one is refused instead of silently cut. */
static bool holds_real_numbers(const plan_tensor *candidate) {
    return tensor_kind(&candidate->tensor) &
           (KIND_FLOAT | KIND_RARE_FLOAT | KIND_QUANTIZED | KIND_COMPLEX);
}

static void spread_forward(const compilation *self, bool *varies) {
    const plan *made = self->plan;
    for (int32_t id = 0; id < made->tensors.count; id++)
        varies[id] = tensor_at(self, id)->weight;
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const node *at = made->nodes.items[index];
        bool affected = false;
        for (int32_t i = 0; i < at->input_count; i++)
            affected |= at->inputs[i] >= 0 && varies[at->inputs[i]];
        affected &= !at->op || at->op->type != FERRY_OP_ZEROS_LIKE;
        for (int32_t i = 0; i < at->output_count; i++)
            varies[at->outputs[i]] =
                affected && holds_real_numbers(tensor_at(self, at->outputs[i]));
    }
}

static bool spread_backward(const compilation *self, const bool *varies) {
    const plan *made = self->plan;
    bool trains = false;
    for (int32_t index = made->nodes.count; index-- > 0;) {
        node *at = made->nodes.items[index];
        bool on_path = at->loss;
        for (int32_t i = 0; i < at->output_count; i++)
            on_path |= tensor_at(self, at->outputs[i])->wanted;
        for (int32_t i = 0; on_path && i < at->input_count; i++)
            if (at->inputs[i] >= 0 && varies[at->inputs[i]]) {
                tensor_at(self, at->inputs[i])->wanted = trains = true;
                at->abi.differentiated |= position_bit(i);
            }
    }
    return trains;
}

/* No derivative crosses from one stage into an earlier one. */
static ferry_status check_frozen(compilation *self, const bool *varies) {
    const plan *made = self->plan;
    const node *tail = &made->operators[made->end - made->first];
    bool carries = false;
    for (int32_t id = 0; id < made->tensors.count; id++)
        carries |= varies[id] && tensor_at(self, id)->escapes && !tensor_at(self, id)->weight;
    for (int32_t i = 0; i < tail->input_count; i++)
        carries |= tail->inputs[i] >= 0 && varies[tail->inputs[i]];
    if (!carries)
        return FERRY_OK;
    return blame_node(self, tail,
                      FAIL(self->error, FERRY_UNSUPPORTED,
                           "it has no backward kernel, since %s; train only the layers after it",
                           tail->reason));
}

ferry_status mark_trainable(compilation *self) {
    if (self->plan->request.mode != MODE_TRAIN)
        return FERRY_OK;
    bool *varies = POOL_NEW(&self->scratch, bool, self->plan->tensors.count);
    if (!varies)
        return FAIL_NO_MEMORY(self->error);
    spread_forward(self, varies);
    if (self->plan->tail)
        return check_frozen(self, varies);
    if (!spread_backward(self, varies))
        return FAIL(self->error, FERRY_BAD_ARGUMENT,
                    "no trainable weight affects an output that has a target");
    return FERRY_OK;
}
