/* Finds the rule for each node, and keeps account of the nodes that rules fuse. */
#include "cpu/base/cpu.h"
#include "cpu/layers/defer.h"

ferry_status cpu_lowering_begin(cpu_lowering *lowering, cpu_context *context,
                                ferry_partition *partition) {
    *lowering = (cpu_lowering){.context = context, .partition = partition};
    lowering->done = cpu_allocate(lowering, (size_t)partition->node_count * sizeof(bool));
    return lowering->done ? cpu_defer_begin(lowering) : cpu_no_memory(lowering);
}

ferry_status cpu_lowering_end(cpu_lowering *lowering) {
    return cpu_defer_end(lowering);
}

static ferry_status try_rules(cpu_lowering *lowering, const cpu_rule *rule) {
    for (; rule->lower && !lowering->done[lowering->nodes[0]]; rule++) {
        lowering->node_count = 1;
        if (rule->type == lowering->op->type && (!rule->accepts || rule->accepts(lowering)))
            FERRY_TRY(rule->lower(lowering));
    }
    return FERRY_OK;
}

ferry_status cpu_lower(cpu_lowering *lowering, int32_t position) {
    ferry_partition *partition = lowering->partition;
    lowering->op = partition->nodes[position]->op;
    lowering->nodes[0] = position;
    const cpu_rule expression_rules[] = {{lowering->op->type, NULL, cpu_lower_expression}, {0}};
    FERRY_TRY(try_rules(lowering, cpu_quant_rules));
    FERRY_TRY(try_rules(lowering, cpu_conv_rules));
    FERRY_TRY(try_rules(lowering, expression_rules));
    FERRY_TRY(try_rules(lowering, cpu_layer_rules));
    if (lowering->done[position])
        return FERRY_OK;
    lowering->done[position] = true;
    FERRY_TRY(cpu_materialize(lowering, lowering->op->inputs, lowering->op->input_count));
    return partition->add_reference(partition, position);
}

static bool contains(const int32_t *list, int32_t count, int32_t value) {
    for (int32_t i = 0; i < count; i++)
        if (list[i] == value)
            return true;
    return false;
}

static bool is_made_inside(const cpu_lowering *lowering, int32_t tensor) {
    int32_t producer = lowering->partition->producer(lowering->partition, tensor);
    return contains(lowering->nodes, lowering->node_count, producer);
}

bool cpu_is_ready(const cpu_lowering *lowering, int32_t tensor) {
    if (tensor < 0)
        return true;
    int32_t producer = lowering->partition->producer(lowering->partition, tensor);
    return producer < lowering->nodes[0] || lowering->done[producer] ||
           is_made_inside(lowering, tensor);
}

const ferry_operator *cpu_next(const cpu_lowering *lowering, int32_t tensor) {
    int32_t reader = lowering->partition->sole_reader(lowering->partition, tensor);
    if (reader < 0 || lowering->done[reader] || lowering->node_count == CPU_MAX_FUSED)
        return NULL;
    const ferry_node *node = lowering->partition->nodes[reader];
    if (node->kind != FERRY_NODE_FORWARD)
        return NULL;
    for (int32_t i = 0; i < node->op->input_count; i++)
        if (!cpu_is_ready(lowering, node->op->inputs[i]))
            return NULL;
    return node->op;
}

void cpu_absorb(cpu_lowering *lowering, int32_t position) {
    lowering->nodes[lowering->node_count++] = position;
}

static bool is_read_only_inside(const cpu_lowering *lowering, int32_t tensor) {
    const ferry_partition *partition = lowering->partition;
    int32_t readers = 0;
    for (int32_t i = 1; i < lowering->node_count; i++) {
        const ferry_node *node = partition->nodes[lowering->nodes[i]];
        readers += contains(node->reads, node->read_count, tensor);
    }
    return readers > 0 && readers == partition->reader_count(partition, tensor);
}

/* The tensors that enter the fused nodes, or those that leave them. */
static const int32_t *list_boundary(const cpu_lowering *lowering, bool leaving, int32_t *count) {
    const ferry_node *const *nodes = lowering->partition->nodes;
    const ferry_node *first = nodes[lowering->nodes[0]];
    if (lowering->node_count == 1) {
        *count = leaving ? first->write_count : first->read_count;
        return leaving ? first->writes : first->reads;
    }
    size_t room = 0;
    for (int32_t i = 0; i < lowering->node_count; i++) {
        const ferry_node *node = nodes[lowering->nodes[i]];
        room += (size_t)(leaving ? node->write_count : node->read_count);
    }
    int32_t *list = cpu_allocate(lowering, room * sizeof *list);
    *count = 0;
    for (int32_t i = 0; list && i < lowering->node_count; i++) {
        const ferry_node *node = nodes[lowering->nodes[i]];
        for (int32_t j = 0; j < (leaving ? node->write_count : node->read_count); j++) {
            int32_t tensor = leaving ? node->writes[j] : node->reads[j];
            if (tensor >= 0 && !(leaving ? is_read_only_inside : is_made_inside)(lowering, tensor))
                list[(*count)++] = tensor;
        }
    }
    return list;
}

ferry_status cpu_add_step(cpu_lowering *lowering, ferry_step step) {
    step.size = sizeof step;
    step.nodes = lowering->nodes;
    step.node_count = lowering->node_count;
    if (!step.reads)
        step.reads = list_boundary(lowering, false, &step.read_count);
    if (!step.writes)
        step.writes = list_boundary(lowering, true, &step.write_count);
    ferry_status status = lowering->node_count > 1 && (!step.reads || !step.writes)
                              ? cpu_no_memory(lowering)
                              : cpu_materialize(lowering, step.reads, step.read_count);
    if (status != FERRY_OK) {
        if (step.destroy)
            step.destroy(step.state);
        return status;
    }
    for (int32_t i = 0; i < lowering->node_count; i++)
        lowering->done[lowering->nodes[i]] = true;
    return lowering->partition->add_step(lowering->partition, &step);
}

ferry_status cpu_add_alias(cpu_lowering *lowering, int32_t view, int32_t source) {
    FERRY_TRY(cpu_materialize(lowering, &source, 1));
    lowering->done[lowering->nodes[0]] = true;
    return lowering->partition->add_alias(lowering->partition, lowering->nodes[0], view, source);
}
