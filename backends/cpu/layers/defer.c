#include "cpu/layers/defer.h"

#include "cpu/layers/attention_kernels.h"
#include "cpu/layers/copy.h"
#include "cpu/layers/expression.h"

struct cpu_deferral {
    cpu_role role;
    bool deferred;
    int32_t depth;        /* of the longest chain of deferred nodes that ends here */
    int32_t readers_left; /* the nodes that can fuse this one and have no step yet */
    int32_t last_reader;
};

static int32_t producer_of(const cpu_lowering *lowering, int32_t tensor) {
    return tensor < 0 ? -1 : lowering->partition->producer(lowering->partition, tensor);
}

static const ferry_operator *operator_at(const cpu_lowering *lowering, int32_t position) {
    return lowering->partition->nodes[position]->op;
}

static int32_t reader_count(const cpu_lowering *lowering, int32_t position) {
    const ferry_partition *partition = lowering->partition;
    return partition->reader_count(partition, operator_at(lowering, position)->outputs[0]);
}

/* The first position at which an operator reads a tensor, or -1. */
static int32_t find_input(const ferry_operator *op, int32_t tensor) {
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] == tensor)
            return i;
    return -1;
}

/* Adds `change` to the readers left of each node that this one reads. */
static void count_as_reader(const cpu_lowering *lowering, int32_t position, int32_t change) {
    const ferry_operator *op = operator_at(lowering, position);
    for (int32_t i = 0; i < op->input_count; i++) {
        int32_t producer = producer_of(lowering, op->inputs[i]);
        if (producer < 0 || find_input(op, op->inputs[i]) != i)
            continue;
        lowering->deferrals[producer].readers_left += change;
        if (change > 0)
            lowering->deferrals[producer].last_reader = position;
    }
}

bool cpu_reads_views(const cpu_lowering *lowering, const ferry_operator *op) {
    if (op->type != FERRY_OP_DOT_PRODUCT_ATTENTION)
        return false;
    const ferry_shape *result = &cpu_tensor(lowering, op->outputs[0])->shape;
    return result->dims[result->rank - 2] > CPU_FEW_QUERIES;
}

ferry_status cpu_defer_begin(cpu_lowering *lowering) {
    const ferry_partition *partition = lowering->partition;
    lowering->deferrals =
        cpu_allocate(lowering, (size_t)partition->node_count * sizeof *lowering->deferrals);
    if (!lowering->deferrals)
        return cpu_no_memory(lowering);
    for (int32_t position = 0; position < partition->node_count; position++) {
        const ferry_node *node = partition->nodes[position];
        if (node->kind != FERRY_NODE_FORWARD || node->differentiated)
            continue;
        lowering->deferrals[position].role = cpu_operator_role(lowering, node->op);
        if (lowering->deferrals[position].role != CPU_ROLE_NONE ||
            cpu_reads_views(lowering, node->op))
            count_as_reader(lowering, position, 1);
    }
    return FERRY_OK;
}

ferry_status cpu_defer_end(cpu_lowering *lowering) {
    for (int32_t position = lowering->partition->node_count - 1; position >= 0; position--)
        if (lowering->deferrals[position].deferred)
            FERRY_TRY(cpu_materialize(lowering, operator_at(lowering, position)->outputs, 1));
    return FERRY_OK;
}

const ferry_operator *cpu_deferred_operator(const cpu_lowering *lowering, int32_t tensor) {
    int32_t producer = producer_of(lowering, tensor);
    bool deferred = producer >= 0 && lowering->deferrals[producer].deferred;
    return deferred ? operator_at(lowering, producer) : NULL;
}

/* Whether it multiplies its first input by a constant number, which neither it nor a product with
 * it can take far out of range. */
static bool is_scaling(const cpu_lowering *lowering, const ferry_operator *op, float *factor) {
    if (op->type != FERRY_OP_MUL || op->params.activation != FERRY_ACTIVATION_NONE)
        return false;
    const ferry_tensor *number = cpu_tensor(lowering, op->inputs[1]);
    if (!number->data || ferry_tensor_elements(number) != 1)
        return false;
    const float value = *(const float *)number->data, product = *factor * value;
    if (!(product >= 0x1p-10F && product <= 0x1p10F))
        return false;
    *factor = product;
    return true;
}

bool cpu_deferred_view(const cpu_lowering *lowering, int32_t *tensor, cpu_view *view,
                       float *factor) {
    const cpu_view given = *view;
    const int32_t start = *tensor;
    cpu_composition result;
    do {
        float product = 1;
        view->access = cpu_dense_access(&view->space);
        result = cpu_compose(&view->space, &given, &view->access);
        *tensor = start;
        for (const ferry_operator *op;
             result == CPU_COMPOSED && (op = cpu_deferred_operator(lowering, *tensor));
             *tensor = op->inputs[0]) {
            cpu_view move;
            if (cpu_operator_view(lowering->partition, op, &move))
                result = cpu_compose(&view->space, &move, &view->access);
            else if (!factor || !is_scaling(lowering, op, &product))
                break;
        }
        if (factor)
            *factor = product;
    } while (result == CPU_SPACE_SPLIT);
    return result == CPU_COMPOSED;
}

static int32_t readers_inside(const cpu_lowering *lowering, int32_t tensor) {
    int32_t readers = 0;
    for (int32_t i = 0; i < lowering->node_count; i++)
        readers += find_input(operator_at(lowering, lowering->nodes[i]), tensor) >= 0;
    return readers;
}

void cpu_absorb_deferred(cpu_lowering *lowering, const int32_t *reads, int32_t count) {
    const int32_t first = lowering->node_count;
    if (lowering->partition->nodes[lowering->nodes[0]]->differentiated)
        return;
    for (int32_t i = 0; i < count; i++) {
        int32_t tensor = ferry_operator_input(lowering->op, i);
        for (const ferry_operator *op;
             (op = cpu_deferred_operator(lowering, tensor)) && lowering->node_count < CPU_MAX_FUSED;
             tensor = op->inputs[0]) {
            const int32_t position = producer_of(lowering, tensor);
            bool is_wanted =
                readers_inside(lowering, tensor) != lowering->deferrals[position].readers_left;
            for (int32_t j = 0; j < count; j++)
                is_wanted |= reads[j] == tensor;
            if (is_wanted)
                break;
            lowering->deferrals[position].deferred = false;
            cpu_absorb(lowering, position);
        }
    }
    count_as_reader(lowering, lowering->nodes[0], -1);
    for (int32_t i = first; i < lowering->node_count; i++)
        count_as_reader(lowering, lowering->nodes[i], -1);
}

/* The deferred nodes that the current one depends on, the latest first. */
typedef struct ancestry {
    int32_t count;
    int32_t positions[CPU_MAX_FUSED - 1];
} ancestry;

/* Returns a tensor for which there is no room, or FERRY_NO_TENSOR. */
static int32_t find_ancestors(const cpu_lowering *lowering, ancestry *found) {
    const ferry_operator *op = lowering->op;
    for (int32_t next = 0;; op = operator_at(lowering, found->positions[next++])) {
        for (int32_t i = 0; i < op->input_count; i++) {
            if (!cpu_deferred_operator(lowering, op->inputs[i]))
                continue;
            int32_t producer = producer_of(lowering, op->inputs[i]), place = next;
            while (place < found->count && found->positions[place] > producer)
                place++;
            if (place < found->count && found->positions[place] == producer)
                continue;
            if (found->count == CPU_MAX_FUSED - 1)
                return op->inputs[i];
            for (int32_t later = found->count++; later > place; later--)
                found->positions[later] = found->positions[later - 1];
            found->positions[place] = producer;
        }
        if (next == found->count)
            return FERRY_NO_TENSOR;
    }
}

/* Absorbs the ancestors that no later step will want. Several steps may look through one move, but
 * arithmetic is done once: returns a tensor that must exist for that reason, or FERRY_NO_TENSOR. */
static int32_t absorb_ancestors(cpu_lowering *lowering) {
    ancestry found = {0};
    int32_t excess = find_ancestors(lowering, &found);
    lowering->node_count = 1;
    for (int32_t i = 0; i < found.count && excess == FERRY_NO_TENSOR; i++) {
        int32_t position = found.positions[i];
        int32_t tensor = operator_at(lowering, position)->outputs[0];
        if (readers_inside(lowering, tensor) == lowering->deferrals[position].readers_left)
            cpu_absorb(lowering, position);
        else if (lowering->deferrals[position].role != CPU_ROLE_MOVE)
            return tensor;
    }
    return excess;
}

static bool keeps_size(const cpu_lowering *lowering, const ferry_tensor *source) {
    for (int32_t i = 0; i < lowering->node_count; i++) {
        int32_t tensor = operator_at(lowering, lowering->nodes[i])->outputs[0];
        if (ferry_tensor_bytes(cpu_tensor(lowering, tensor)) != ferry_tensor_bytes(source))
            return false;
    }
    return true;
}

static ferry_status add_move(cpu_lowering *lowering, const cpu_space *space, const cpu_term *read) {
    const ferry_tensor *source = cpu_tensor(lowering, read->tensor);
    cpu_copy copy = {lowering->op->outputs[0], read->tensor, *space, cpu_dense_access(space),
                     read->access};
    if (cpu_access_equal(space, &copy.to_access, &copy.from_access) && !source->is_variable &&
        keeps_size(lowering, source)) {
        /* Nothing reads the tensors in between, so for them any alias will do. */
        ferry_partition *partition = lowering->partition;
        for (int32_t i = lowering->node_count - 1; i > 0; i--)
            FERRY_TRY(partition->add_alias(partition, lowering->nodes[i],
                                           operator_at(lowering, lowering->nodes[i])->outputs[0],
                                           copy.from));
        return cpu_add_alias(lowering, copy.to, copy.from);
    }
    cpu_copies *copies = cpu_copies_create(lowering, 1, cpu_element_bytes(source), NULL);
    if (!copies)
        return cpu_no_memory(lowering);
    cpu_copies_add(copies, &copy);
    ferry_step step = cpu_copies_step(copies, "strided_copy");
    step.reads = &copy.from;
    step.writes = &copy.to;
    step.read_count = step.write_count = 1;
    return cpu_add_step(lowering, step);
}

/* Its large frame must be gone before the caller recurses. */
__attribute__((noinline)) static ferry_status try_fusing(cpu_lowering *lowering,
                                                         int32_t *obstacle) {
    cpu_expression expression;
    *obstacle = absorb_ancestors(lowering);
    if (*obstacle == FERRY_NO_TENSOR)
        *obstacle = cpu_expression_build(lowering, &expression);
    if (*obstacle != FERRY_NO_TENSOR)
        return FERRY_OK;
    for (int32_t i = 0; i < lowering->node_count; i++) {
        lowering->deferrals[lowering->nodes[i]].deferred = false;
        count_as_reader(lowering, lowering->nodes[i], -1);
    }
    cpu_expression_simplify(&expression);
    const cpu_term *only = expression.count == 1 ? expression.terms : NULL;
    if (only && cpu_tensor(lowering, only->tensor)->type == cpu_output(lowering, 0)->type)
        return add_move(lowering, &expression.space, only);
    return cpu_add_expression(lowering, &expression);
}

static ferry_status compute_now(cpu_lowering *lowering, cpu_role role) {
    if (role == CPU_ROLE_REDUCTION)
        return cpu_lower_reduce(lowering);
    for (;;) {
        int32_t obstacle;
        FERRY_TRY(try_fusing(lowering, &obstacle));
        if (obstacle == FERRY_NO_TENSOR)
            return FERRY_OK;
        FERRY_TRY(cpu_materialize(lowering, &obstacle, 1));
    }
}

ferry_status cpu_materialize(const cpu_lowering *lowering, const int32_t *tensors, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const ferry_operator *op = cpu_deferred_operator(lowering, tensors[i]);
        if (!op)
            continue;
        cpu_lowering earlier = *lowering;
        earlier.op = op;
        earlier.nodes[0] = producer_of(lowering, tensors[i]);
        earlier.node_count = 1;
        lowering->deferrals[earlier.nodes[0]].deferred = false;
        FERRY_TRY(compute_now(&earlier, lowering->deferrals[earlier.nodes[0]].role));
    }
    return FERRY_OK;
}

/* Whether only fusable nodes come before the last reader, so that no step runs in between. */
static bool is_read_soon(const cpu_lowering *lowering) {
    int32_t position = lowering->nodes[0], last = lowering->deferrals[position].last_reader;
    if (last - position > CPU_MAX_FUSED)
        return false;
    while (position < last && lowering->deferrals[position].role != CPU_ROLE_NONE)
        position++;
    return position == last;
}

static bool defer(cpu_lowering *lowering) {
    enum { DEEPEST = 32 };
    int32_t position = lowering->nodes[0];
    struct cpu_deferral *own = &lowering->deferrals[position];
    if (own->readers_left == 0 || own->readers_left != reader_count(lowering, position))
        return false;
    size_t held_bytes = 0;
    for (int32_t i = 0; i < lowering->op->input_count; i++) {
        const ferry_tensor *input = cpu_input(lowering, i);
        if (!input || input->data)
            continue;
        if (input->is_variable)
            return false;
        held_bytes += ferry_tensor_bytes(input);
        if (cpu_deferred_operator(lowering, lowering->op->inputs[i])) {
            int32_t depth =
                lowering->deferrals[producer_of(lowering, lowering->op->inputs[i])].depth;
            own->depth = depth >= own->depth ? depth + 1 : own->depth;
        }
    }
    /* Waiting keeps the inputs alive in place of the output. */
    bool costs_memory = held_bytes > ferry_tensor_bytes(cpu_output(lowering, 0)) * 3 / 2;
    own->deferred = own->depth < DEEPEST && (!costs_memory || is_read_soon(lowering));
    return own->deferred;
}

ferry_status cpu_lower_expression(cpu_lowering *lowering) {
    cpu_role role = cpu_operator_role(lowering, lowering->op);
    if (role == CPU_ROLE_NONE)
        return FERRY_OK;
    if (!defer(lowering))
        return compute_now(lowering, role);
    lowering->done[lowering->nodes[0]] = true;
    return FERRY_OK;
}
