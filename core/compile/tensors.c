/* Which of the graph's tensors a stage holds. The first has them all, under their own ids. A later
 * one has only what it inherits and what its operators name, so that a graph of many stages costs
 * no more than its size. */
#include "compile/passes.h"

enum { LOOKAHEAD = 16 };

typedef struct tensor_use {
    int32_t writer, last_reader; /* operators, or -1; the graph's outputs are read after the last */
    int32_t id;                  /* in the plan that took it last */
    weight *weight;
} tensor_use;

static const _Alignas(MEMORY_ALIGNMENT) char no_elements[MEMORY_ALIGNMENT];

void tensor_make_constant(plan_tensor *target, const void *data, bool stable, bool transient) {
    target->tensor.data = data;
    target->storage = STORAGE_CONSTANT;
    target->stable = stable;
    target->transient = transient;
}

bool tensor_settle_if_empty(plan_tensor *target) {
    bool empty = ferry_tensor_elements(&target->tensor) == 0;
    if (empty)
        tensor_make_constant(target, no_elements, false, false);
    return empty;
}

static void list_uses(const ferry_graph *graph, tensor_use *uses) {
    for (int32_t id = 0; id < graph->tensor_count; id++)
        uses[id] = (tensor_use){-1, -1};
    for (int32_t index = 0; index < graph->operator_count; index++) {
        const ferry_operator *op = graph->operators[index];
        for (int32_t i = 0; i < op->input_count; i++)
            if (op->inputs[i] >= 0)
                uses[op->inputs[i]].last_reader = index;
        for (int32_t i = 0; i < op->output_count; i++)
            uses[op->outputs[i]].writer = index;
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        uses[graph->outputs[i]].last_reader = graph->operator_count;
}

static ferry_status find_uses(compilation *self) {
    program *shared = self->program;
    pool *memory = &shared->graph_memory;
    const plan *made = self->plan;
    if (!shared->uses &&
        !(shared->uses = POOL_NEW(memory, tensor_use *, shared->model->graph_count)))
        return FAIL_NO_MEMORY(self->error);
    if (shared->uses[made->subgraph])
        return FERRY_OK;
    tensor_use *uses = POOL_NEW(memory, tensor_use, made->graph->tensor_count);
    if (!uses)
        return FAIL_NO_MEMORY(self->error);
    list_uses(made->graph, uses);
    for (int32_t i = 0; made->subgraph == shared->subgraph && i < shared->weights.count; i++)
        uses[shared->weights.items[i].id].weight = &shared->weights.items[i];
    shared->uses[made->subgraph] = uses;
    return FERRY_OK;
}

static tensor_use *use_of(const compilation *self, int32_t origin) {
    return &self->program->uses[self->plan->subgraph][origin];
}

/* Finds or adds the plan's tensor for one of the graph's. */
static ferry_status take_tensor(compilation *self, int32_t origin, int32_t *id) {
    plan *made = self->plan;
    tensor_use *use = use_of(self, origin);
    *id = use->id;
    if (*id < made->tensors.count && tensor_at(self, *id)->origin == origin)
        return FERRY_OK;
    const ferry_tensor *declared = made->graph->tensors[origin];
    FERRY_TRY(plan_add_tensor(made, declared, self->builtin, origin, id, self->error));
    use->id = *id;
    plan_tensor *target = tensor_at(self, *id);
    target->slot = origin;
    target->weight = use->weight;
    target->tensor.is_variable = declared->is_variable;
    target->tensor.data = NULL;
    if (use->weight)
        target->storage = STORAGE_FIXED;
    else if (declared->is_variable)
        target->storage = STORAGE_VARIABLE;
    else if (declared->data)
        tensor_make_constant(target, declared->data, true, false);
    return FERRY_OK;
}

ferry_status stage_take_tensors(compilation *self, const int32_t *origins, int32_t count,
                                int32_t **ids) {
    *ids = pool_copy(&self->plan->memory, origins, (size_t)count * sizeof(int32_t));
    if (!*ids)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < count; i++)
        if (origins[i] >= 0)
            FERRY_TRY(take_tensor(self, origins[i], &(*ids)[i]));
    return FERRY_OK;
}

static ferry_status receive(compilation *self, const int32_t *origins, int32_t count) {
    plan *made = self->plan;
    FERRY_TRY(stage_take_tensors(self, origins, count, &made->received));
    made->received_count = count;
    for (int32_t i = 0; i < count; i++) {
        plan_tensor *target = tensor_at(self, made->received[i]);
        target->tensor.shape = self->slots[origins[i]].shape;
        target->storage = STORAGE_GIVEN;
        tensor_settle_if_empty(target);
    }
    return FERRY_OK;
}

/* The file's constants are left until an operator names them. */
static ferry_status inherit(compilation *self) {
    const plan *previous = self->previous;
    for (int32_t old_id = 0; old_id < previous->tensors.count; old_id++) {
        const plan_tensor *known = plan_tensor_at(previous, old_id);
        if (!known->escapes || previous->graph->tensors[known->origin]->data)
            continue;
        int32_t id = FERRY_NO_TENSOR;
        FERRY_TRY(take_tensor(self, known->origin, &id));
        plan_tensor *target = tensor_at(self, id);
        target->tensor.shape = known->tensor.shape;
        target->identity = known->identity;
        if (known->storage == STORAGE_CONSTANT)
            tensor_make_constant(target, known->tensor.data, known->stable, false);
        else if (target->storage == STORAGE_ARENA)
            target->storage = STORAGE_GIVEN;
    }
    const ferry_operator *tail = previous->graph->operators[previous->end];
    FERRY_TRY(receive(self, tail->outputs, tail->output_count));
    if (tail_only_shapes(previous)) {
        plan_tensor *unwritten = tensor_at(self, self->plan->received[0]);
        unwritten->storage = STORAGE_ARENA;
        unwritten->tensor.data = NULL;
    }
    return FERRY_OK;
}

/* The first input's batch axis: its second if a time-major operator reads it. */
static int32_t batch_axis_of(const ferry_graph *graph) {
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (op->params.time_major && ferry_operator_input(op, 0) == graph->inputs[0])
            return 1;
    }
    return 0;
}

/* Recurrent state has a row for each entry of an open batch axis. */
static void resize_variables(compilation *self) {
    const ferry_graph *graph = self->plan->graph;
    const ferry_tensor *input = graph->tensors[graph->inputs[0]];
    if (!input->open_axes || is_rebatched(self->plan->request))
        return;
    int32_t axis = batch_axis_of(graph);
    if (axis >= input->shape.rank || !(input->open_axes >> axis & 1U))
        return;
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        ferry_tensor *state = &tensor_at(self, id)->tensor;
        ferry_shape batched = state->shape;
        if (!state->is_variable || plan_resource(self->plan, id) || batched.rank == 0 ||
            batched.dims[0] != input->shape.dims[axis])
            continue;
        batched.dims[0] = self->slots[graph->inputs[0]].shape.dims[axis];
        if (shape_check(&batched, NULL) == FERRY_OK)
            state->shape = batched;
    }
}

ferry_status stage_begin_tensors(compilation *self) {
    plan *made = self->plan;
    const ferry_graph *graph = made->graph;
    FERRY_TRY(find_uses(self));
    if (self->previous)
        return inherit(self);
    if (!LIST_RESERVE(&made->memory, made->tensors, graph->tensor_count))
        return FAIL_NO_MEMORY(self->error);
    for (int32_t origin = 0, id = 0; origin < graph->tensor_count; origin++) {
        /* A built model's tensors lie between their data, where no prefetcher finds them. */
        if (origin + LOOKAHEAD < graph->tensor_count) {
            __builtin_prefetch(graph->tensors[origin + LOOKAHEAD]);
            __builtin_prefetch(&graph->tensors[origin + LOOKAHEAD]->data);
        }
        FERRY_TRY(take_tensor(self, origin, &id));
    }
    if (graph->input_count > 0)
        resize_variables(self);
    return receive(self, graph->inputs, graph->input_count);
}

ferry_status stage_end_tensors(compilation *self) {
    plan *made = self->plan;
    const ferry_graph *graph = made->graph;
    if (made->end == graph->operator_count)
        FERRY_TRY(stage_take_tensors(self, graph->outputs, graph->output_count, &made->outputs));
    for (int32_t id = 0; id < made->tensors.count; id++) {
        plan_tensor *target = tensor_at(self, id);
        const tensor_use *use = target->origin < 0 ? NULL : use_of(self, target->origin);
        target->escapes = use && use->writer < made->end && use->last_reader >= made->end;
        if (target->escapes && target->transient)
            FERRY_TRY(constant_keep(self, id));
    }
    return FERRY_OK;
}
