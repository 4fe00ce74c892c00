/* Turns a partition into steps. A convolution or matrix product takes over
 * the addition and the activation after it, since a launch costs as much as a small layer. */
#include "opencl/operators/rules.h"
#include "opencl/steps/tuning.h"

#include <stdio.h>

/* What happens at a node's position. A fused step goes where its last node stood. */
typedef struct slot {
    bool is_fused;
    int32_t node_count, nodes[MAX_FUSED]; /* the main one first */
    layer work;
} slot;

static const ferry_operator *free_operator(const ferry_partition *partition, const slot *slots,
                                           int32_t position) {
    if (position < 0 || slots[position].is_fused ||
        partition->nodes[position]->kind != FERRY_NODE_FORWARD)
        return NULL;
    return partition->nodes[position]->op;
}

static bool fuse_addition(const ferry_partition *partition, const ferry_operator *add,
                          layer *work) {
    int32_t other = add->inputs[add->inputs[0] == work->output];
    const ferry_tensor *addend = partition->tensors[other];
    const ferry_tensor *output = partition->tensors[work->output];
    if (work->residual != FERRY_NO_TENSOR || other == work->output ||
        add->params.activation == FERRY_ACTIVATION_TANH || addend->layout != output->layout ||
        !ferry_shape_equal(&addend->shape, &output->shape))
        return false;
    work->residual = other;
    work->after = clamping(add->params.activation);
    return true;
}

/* Returns the position of the last node that was taken over. */
static int32_t fuse_followers(const ferry_partition *partition, const slot *slots, slot *chain) {
    layer *work = &chain->work;
    int32_t last = chain->nodes[0];
    for (bool activated = work->op->params.activation; !activated;) {
        int32_t position = partition->sole_reader(partition, work->output);
        const ferry_operator *next = free_operator(partition, slots, position);
        if (!next || partition->tensors[next->outputs[0]]->layout !=
                         partition->tensors[work->output]->layout)
            break;
        if (next->type == FERRY_OP_HARD_SWISH)
            work->after.hard_swish = true;
        else if (operator_as_activation(next->type))
            work->after = clamping(operator_as_activation(next->type));
        else if (next->type != FERRY_OP_ADD || !fuse_addition(partition, next, work))
            break;
        activated = next->type != FERRY_OP_ADD || next->params.activation;
        work->output = next->outputs[0];
        last = chain->nodes[chain->node_count++] = position;
    }
    return last;
}

static void plan_slots(const ferry_partition *partition, slot *slots) {
    for (int32_t position = 0; position < partition->node_count; position++) {
        const ferry_node *node = partition->nodes[position];
        if (slots[position].is_fused)
            continue;
        slot chain = {.node_count = 1, .nodes = {position}};
        int32_t last = position;
        if (node->kind == FERRY_NODE_FORWARD || node->kind == FERRY_NODE_BACKWARD)
            chain.work = plain_layer(node);
        if (node->kind == FERRY_NODE_FORWARD && chain.work.rule->fuses)
            last = fuse_followers(partition, slots, &chain);
        chain.is_fused = chain.node_count > 1;
        for (int32_t i = 0; i < chain.node_count; i++)
            slots[chain.nodes[i]] = (slot){.is_fused = true};
        slots[last] = chain;
    }
}

static void launch_forward(draft *self, const layer *work) {
    work->rule->forward(self, work);
    if (work->applies_tanh) {
        view output = tensor_view(self, work->output);
        launch_map(self, &(mapping){MAP_TANH, .input_count = 1, .inputs = {output}},
                   (sink){output});
    }
}

static ferry_status add_slot(device *owner, ferry_partition *partition, const slot *chain,
                             bool flushes) {
    draft made;
    draft_start(&made, owner, partition, chain->nodes[0]);
    made.step.flushes = flushes;
    while (made.node_count < chain->node_count) {
        made.nodes[made.node_count] = chain->nodes[made.node_count];
        made.node_count++;
    }
    const ferry_node *node = made.step.node;
    const rule *found = chain->work.rule;
    snprintf(made.name, sizeof made.name, "%s%s%s",
             found                            ? found->name
             : node->kind == FERRY_NODE_LOSS  ? "loss"
             : node->kind == FERRY_NODE_CHECK ? "check"
                                              : "apply",
             node->kind == FERRY_NODE_BACKWARD ? "_backward" : "", made.half ? "_f16" : "");
    if (node->kind == FERRY_NODE_LOSS)
        launch_loss(&made, node->loss);
    else if (node->kind == FERRY_NODE_CHECK)
        launch_check(&made, node);
    else if (!found)
        launch_apply(&made, node->apply);
    else if (node->kind == FERRY_NODE_BACKWARD)
        found->backward(&made, &chain->work);
    else
        launch_forward(&made, &chain->work);
    return draft_finish(&made);
}

ferry_status opencl_generate(void *context, ferry_partition *partition) {
    device *self = context;
    slot *slots = device_host_memory(self, partition->node_count * sizeof *slots);
    if (!slots)
        return FERRY_NO_MEMORY;
    plan_slots(partition, slots);
    ferry_status status = FERRY_OK;
    int32_t steps = 0;
    for (int32_t position = 0; status == FERRY_OK && position < partition->node_count; position++) {
        if (slots[position].node_count == 0)
            continue;
        /* Drivers hold work back until a flush: send the start early, then ever longer runs. */
        steps++;
        bool flushes = (steps & (steps - 1)) == 0 || position == partition->node_count - 1;
        status = add_slot(self, partition, &slots[position], flushes);
    }
    self->host->release(self->host, slots);
    save_tuning(self);
    return status;
}
