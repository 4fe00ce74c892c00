/* Turns a partition into steps. A convolution or matrix product takes over
 * the elementwise operators after it, since a launch costs as much as a small layer. */
#include "opencl/operators/narrow.h"
#include "opencl/trials/records.h"
#include "opencl/trials/verdict.h"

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
static int32_t fuse_followers(const ferry_partition *partition, const slot *slots, slot *fused) {
    layer *work = &fused->work;
    int32_t last = fused->nodes[0];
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
        last = fused->nodes[fused->node_count++] = position;
    }
    return last;
}

/* Every quantised result is rounded, so only one more operator can follow in the same kernel. */
static int32_t fuse_quantized_addition(const ferry_partition *partition, const slot *slots,
                                       slot *fused) {
    layer *work = &fused->work;
    int32_t position = partition->sole_reader(partition, work->output);
    const ferry_operator *next = free_operator(partition, slots, position);
    ferry_type type = partition->tensors[work->output]->type;
    if (!next || next->type != FERRY_OP_ADD || (type != FERRY_INT8 && type != FERRY_UINT8) ||
        !fuse_addition(partition, next, work))
        return fused->nodes[0];
    work->output = next->outputs[0];
    return fused->nodes[fused->node_count++] = position;
}

/* The step stays where the norm stood, since other nodes come between its layers. */
static void fuse_normed_layers(const ferry_partition *partition, slot *fused) {
    int32_t count = find_normed_layers(partition, fused->nodes[0], fused->nodes);
    if (count > 0) {
        fused->node_count = count;
        fused->work.rule = &normed_layers_rule;
    }
}

/* A step that reads a variable stays where it is, before whatever changes that. */
static bool takes_chain(const ferry_partition *partition, const layer *work) {
    bool takes = (work->rule->chains || is_elementwise(work->rule)) && !work->applies_tanh;
    for (int32_t i = 0; takes && i < work->op->input_count; i++)
        takes = work->op->inputs[i] < 0 || !partition->tensors[work->op->inputs[i]]->is_variable;
    return takes;
}

static int32_t fuse_chain(const ferry_partition *partition, const slot *slots, slot *fused,
                          int32_t last) {
    for (;;) {
        int32_t position = partition->sole_reader(partition, fused->work.output);
        if (!free_operator(partition, slots, position) ||
            !extend_chain(&fused->work, partition->nodes[position], partition->tensors))
            return last;
        last = fused->nodes[fused->node_count++] = position;
    }
}

static void plan_slots(const ferry_partition *partition, slot *slots) {
    for (int32_t position = 0; position < partition->node_count; position++) {
        const ferry_node *node = partition->nodes[position];
        if (slots[position].is_fused)
            continue;
        slot fused = {.node_count = 1, .nodes = {position}};
        int32_t last = position;
        if (node->kind == FERRY_NODE_FORWARD || node->kind == FERRY_NODE_BACKWARD)
            fused.work = plain_layer(node, partition->tensors);
        if (node->kind == FERRY_NODE_FORWARD && fused.work.rule->fuses)
            last = fuse_followers(partition, slots, &fused);
        else if (node->kind == FERRY_NODE_FORWARD && fused.work.rule->adds_steps)
            last = fuse_quantized_addition(partition, slots, &fused);
        else
            fuse_normed_layers(partition, &fused);
        if (node->kind == FERRY_NODE_FORWARD && takes_chain(partition, &fused.work))
            last = fuse_chain(partition, slots, &fused, last);
        fused.is_fused = fused.node_count > 1;
        for (int32_t i = 0; i < fused.node_count; i++)
            slots[fused.nodes[i]] = (slot){.is_fused = true};
        slots[last] = fused;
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

static void launch_node(draft *self, const void *user) {
    const layer *work = user;
    const ferry_node *node = self->step.node;
    if (node->kind == FERRY_NODE_LOSS)
        launch_loss(self, node->loss);
    else if (node->kind == FERRY_NODE_CHECK)
        launch_check(self, node);
    else if (!work->rule)
        launch_apply(self, node->apply);
    else if (node->kind == FERRY_NODE_BACKWARD)
        work->rule->backward(self, work);
    else
        launch_forward(self, work);
}

static ferry_status add_slot(device *owner, ferry_partition *partition, const slot *fused,
                             bool flushes, char wrong[STEP_NAME_BYTES]) {
    draft made;
    draft_start(&made, owner, partition, fused->nodes[0]);
    made.step.flushes = flushes;
    while (made.node_count < fused->node_count) {
        made.nodes[made.node_count] = fused->nodes[made.node_count];
        made.node_count++;
    }
    const ferry_node *node = made.step.node;
    const rule *found = fused->work.rule;
    snprintf(made.name, sizeof made.name, "%s%s%s",
             found                            ? found->name
             : node->kind == FERRY_NODE_LOSS  ? "loss"
             : node->kind == FERRY_NODE_CHECK ? "check"
                                              : "apply",
             node->kind == FERRY_NODE_BACKWARD ? "_backward" : "", made.half ? "_f16" : "");
    draft_checked(&made, launch_node, &fused->work);
    ferry_status status = draft_finish(&made);
    if (!made.is_wrong)
        return status;
    /* The others are checked too, so that the host need place the graph only once more. */
    partition->blame(partition, fused->nodes[0]);
    if (!*wrong)
        memcpy(wrong, made.name, sizeof made.name);
    return FERRY_OK;
}

ferry_status opencl_generate(void *context, ferry_partition *partition) {
    device *self = context;
    slot *slots = device_host_memory(self, partition->node_count * sizeof *slots);
    if (!slots)
        return FERRY_NO_MEMORY;
    plan_slots(partition, slots);
    ferry_status status = FERRY_OK;
    int32_t steps = 0;
    char wrong[STEP_NAME_BYTES] = ""; /* the first step that failed its check */
    for (int32_t position = 0; status == FERRY_OK && position < partition->node_count; position++) {
        if (slots[position].node_count == 0)
            continue;
        /* Drivers hold work back until a flush: send the start early, then ever longer runs. */
        steps++;
        bool flushes = (steps & (steps - 1)) == 0 || position == partition->node_count - 1;
        status = add_slot(self, partition, &slots[position], flushes, wrong);
    }
    self->host->release(self->host, slots);
    save_records(self);
    if (status != FERRY_OK || !*wrong)
        return status;
    return self->host->fail(self->host, FERRY_BACKEND_ERROR,
                            "the driver computes %s wrongly, by a check against the reference",
                            wrong);
}
