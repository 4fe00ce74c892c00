#include "compile/resources.h"

#include "base/error.h"
#include "compile/operator_state.h"
#include "compile/rewrite/composite.h"
#include "graph/operator_table.h"
#include "reference/hash_table.h"
#include "trainable/prepare.h"

typedef struct resolution {
    program *program;
    pool *memory, scratch;
    resource_variable ***targets;   /* by subgraph and tensor: what a handle stands for */
    bool *visited;                  /* by subgraph */
    LIST(resource_variable *) used; /* so far, outside CALL_ONCE */
    int32_t initializing;           /* how many CALL_ONCE operators the walk is inside */
    uint64_t bytes;
    ferry_error *error;
} resolution;

static ferry_status resolve_graph(resolution *self, int32_t subgraph);

static bool needs_resolving(const program *self, int32_t subgraph, bool *visited) {
    const ferry_graph *graph = self->graphs[subgraph];
    if (visited[subgraph])
        return false;
    visited[subgraph] = true;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->type == FERRY_RESOURCE)
            return true;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (operator_find(op->type)->traits & (OPERATOR_RESOURCE | OPERATOR_TABLE))
            return true;
        for (int32_t k = 0; k < operator_body_count(op); k++)
            if (needs_resolving(self, operator_body(op, k), visited))
                return true;
    }
    return false;
}

static bool is_handle(const ferry_graph *graph, int32_t id) {
    return id >= 0 && graph->tensors[id]->type == FERRY_RESOURCE;
}

static bool any_handle(const ferry_graph *graph, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (is_handle(graph, ids[i]))
            return true;
    return false;
}

/* NULL without memory. */
static resource_variable **targets_of(resolution *self, int32_t subgraph) {
    if (!self->targets[subgraph])
        self->targets[subgraph] = POOL_NEW(&self->scratch, resource_variable *,
                                           self->program->graphs[subgraph]->tensor_count);
    return self->targets[subgraph];
}

/* Hands the handles among one list of tensors to another. */
static ferry_status pass_handles(resolution *self, resource_variable *const *from,
                                 const int32_t *from_ids, resource_variable **to,
                                 const int32_t *to_ids, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        if (to[to_ids[i]] && to[to_ids[i]] != from[from_ids[i]])
            return FAIL(self->error, FERRY_UNSUPPORTED,
                        "its value %d is a handle that does not always stand for one variable", i);
        to[to_ids[i]] = from[from_ids[i]];
    }
    return FERRY_OK;
}

static ferry_status resolve_bodies(resolution *self, const ferry_operator *op,
                                   resource_variable **outer) {
    bool loops = op->type == FERRY_OP_WHILE;
    const int32_t *arguments = loops ? op->inputs : op->inputs + 1;
    if (loops)
        FERRY_TRY(pass_handles(self, outer, op->inputs, outer, op->outputs, op->output_count));
    for (int32_t k = 0; k < operator_body_count(op); k++) {
        const ferry_graph *body = self->program->graphs[operator_body(op, k)];
        resource_variable **inner = targets_of(self, operator_body(op, k));
        if (!inner)
            return FAIL_NO_MEMORY(self->error);
        FERRY_TRY(pass_handles(self, outer, arguments, inner, body->inputs, body->input_count));
        FERRY_TRY(resolve_graph(self, operator_body(op, k)));
        if (k == 1 || !loops)
            FERRY_TRY(
                pass_handles(self, inner, body->outputs, outer, op->outputs, op->output_count));
    }
    return FERRY_OK;
}

/* An initializer runs before its graph, which is the same unless an earlier operator could tell. */
static ferry_status note_use(resolution *self, resource_variable *variable) {
    bool was_used = false;
    for (int32_t i = 0; !was_used && i < self->used.count; i++)
        was_used = self->used.items[i] == variable;
    if (was_used && self->initializing)
        return FAIL(self->error, FERRY_UNSUPPORTED,
                    "the variable \"%.200s\" is used before the CALL_ONCE that sets it up",
                    variable->tensor.name);
    return was_used || self->initializing || LIST_PUSH(&self->scratch, self->used, variable)
               ? FERRY_OK
               : FAIL_NO_MEMORY(self->error);
}

/* The first value that is met gives a variable its type and shape. */
static ferry_status give_room(resolution *self, resource_variable *variable,
                              const ferry_tensor *like) {
    variable_store *store = self->program->store;
    size_t bytes = ferry_tensor_bytes(like), limit = self->program->backends.budget.limit;
    if (variable->data)
        return FERRY_OK;
    self->bytes += bytes;
    if (limit && self->bytes > limit)
        return FAIL(self->error, FERRY_NO_MEMORY,
                    "the variables pass the memory limit of %zu bytes", limit);
    variable->tensor.type = like->type;
    variable->tensor.shape = like->shape;
    variable->data = pool_uninitialized(&store->memory, bytes ? bytes : 1);
    return variable->data ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

static ferry_status resolve_access(resolution *self, const ferry_graph *graph,
                                   const ferry_operator *op, resource_variable *variable) {
    int32_t id = accessed_value(op);
    if (id < 0 || is_handle(graph, id))
        return FAIL(self->error, FERRY_BAD_MODEL, "its value is missing, or is a handle");
    const ferry_tensor *passed = graph->tensors[id];
    if (passed->type == FERRY_STRING)
        return FAIL(self->error, FERRY_UNSUPPORTED, "a variable cannot hold strings");
    FERRY_TRY(note_use(self, variable));
    FERRY_TRY(give_room(self, variable, passed));
    if (passed->type != variable->tensor.type)
        return FAIL(self->error, FERRY_BAD_MODEL,
                    "its value is %s, but the variable \"%.200s\" is %s",
                    ferry_type_name(passed->type), variable->tensor.name,
                    ferry_type_name(variable->tensor.type));
    return FERRY_OK;
}

static ferry_status resolve_table(resolution *self, int32_t subgraph, int32_t position,
                                  resource_variable *target) {
    const ferry_graph *graph = self->program->graphs[subgraph];
    const ferry_operator *op = graph->operators[position];
    for (int32_t i = 1; i < op->input_count; i++) {
        ferry_type wanted = (i == 1) == target->table->has_string_keys ? FERRY_STRING : FERRY_INT64;
        if (op->inputs[i] < 0 || graph->tensors[op->inputs[i]]->type != wanted)
            return FAIL(self->error, FERRY_BAD_MODEL, "its input %d must be %s for this table", i,
                        ferry_type_name(wanted));
    }
    void **state = program_state_place(self->program, subgraph, position);
    if (!state)
        return FAIL_NO_MEMORY(self->error);
    *state = target->table;
    return note_use(self, target);
}

static bool makes_handle(const ferry_operator *op) {
    return op->type == FERRY_OP_VAR_HANDLE || op->type == FERRY_OP_HASHTABLE;
}

static ferry_status resolve_operator(resolution *self, int32_t subgraph, int32_t position) {
    program *shared = self->program;
    const ferry_graph *graph = shared->graphs[subgraph];
    const ferry_operator *op = graph->operators[position];
    resource_variable **targets = self->targets[subgraph];
    const operator_info *info = operator_find(op->type);
    if (info->traits & OPERATOR_CONTROL)
        return resolve_bodies(self, op, targets);
    if (!(info->traits & (OPERATOR_RESOURCE | OPERATOR_TABLE)))
        return any_handle(graph, op->inputs, op->input_count) ||
                       any_handle(graph, op->outputs, op->output_count)
                   ? FAIL(self->error, FERRY_UNSUPPORTED, "it does not take a resource handle")
                   : FERRY_OK;
    if (op->input_count != info->min_inputs || op->output_count != info->min_outputs)
        return FAIL(self->error, FERRY_BAD_MODEL,
                    "it has %d inputs and %d outputs, but takes %d and %d", op->input_count,
                    op->output_count, info->min_inputs, info->min_outputs);
    if (op->type == FERRY_OP_CALL_ONCE) {
        int32_t body = op->params.subgraphs[0];
        if (!LIST_PUSH(self->memory, shared->resources[subgraph].initializers, body))
            return FAIL_NO_MEMORY(self->error);
        self->initializing++;
        FERRY_TRY(resolve_graph(self, body));
        self->initializing--;
        return FERRY_OK;
    }
    if (makes_handle(op)) {
        if (!is_handle(graph, op->outputs[0]))
            return FAIL(self->error, FERRY_BAD_MODEL, "its output must have the type resource");
        targets[op->outputs[0]] = variable_store_find(shared->store, op);
        return targets[op->outputs[0]] ? FERRY_OK : FAIL_NO_MEMORY(self->error);
    }
    resource_variable *target = op->inputs[0] < 0 ? NULL : targets[op->inputs[0]];
    bool needs_table = info->traits & OPERATOR_TABLE;
    if (!target || needs_table != (target->table != NULL))
        return FAIL(self->error, FERRY_UNSUPPORTED, "its input 0 comes from no %s",
                    needs_table ? "HASHTABLE" : "VAR_HANDLE");
    return needs_table ? resolve_table(self, subgraph, position, target)
                       : resolve_access(self, graph, op, target);
}

static ferry_status resolve_graph(resolution *self, int32_t subgraph) {
    const ferry_graph *graph = self->program->graphs[subgraph];
    if (self->visited[subgraph])
        return FERRY_OK;
    self->visited[subgraph] = true;
    if (!targets_of(self, subgraph))
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < graph->operator_count; i++) {
        ferry_status status = resolve_operator(self, subgraph, i);
        if (status == FERRY_OK)
            continue;
        error_name_operator(self->error, graph->operators[i], graph->tensors);
        if (subgraph != self->program->subgraph)
            error_prefix(self->error, "subgraph %d, ", subgraph);
        return status;
    }
    return FERRY_OK;
}

/* A copy of the operator that names the variable's own tensor; NULL without memory. */
static const ferry_operator *name_variable(resolution *self, graph_resources *held,
                                           const ferry_operator *op, resource_variable *variable) {
    int32_t place = 0;
    while (place < held->variables.count && held->variables.items[place] != variable)
        place++;
    ferry_operator *made = pool_copy(self->memory, op, sizeof *op);
    int32_t *inputs =
        pool_copy(self->memory, op->inputs, (size_t)op->input_count * sizeof(int32_t));
    if (!made || !inputs ||
        (place == held->variables.count && !LIST_PUSH(self->memory, held->variables, variable)))
        return NULL;
    inputs[0] = held->first + place;
    made->inputs = inputs;
    return made;
}

/* Nothing reads a handle any longer, so a constant will do to pass to IF and WHILE. */
static const ferry_tensor *as_constant(resolution *self, const ferry_tensor *handle) {
    static const _Alignas(MEMORY_ALIGNMENT) int32_t unread[MEMORY_ALIGNMENT / sizeof(int32_t)];
    ferry_tensor made = {
        .size = sizeof made, .name = handle->name, .type = FERRY_RESOURCE, .data = unread};
    return pool_copy(self->memory, &made, sizeof made);
}

static ferry_status rewrite_graph(resolution *self, int32_t subgraph) {
    program *shared = self->program;
    const ferry_graph *old = shared->graphs[subgraph];
    graph_resources *held = &shared->resources[subgraph];
    held->first = old->tensor_count;
    ferry_graph *graph = (ferry_graph *)program_edit_graph(shared, subgraph);
    const ferry_operator **operators =
        POOL_NEW(self->memory, const ferry_operator *, old->operator_count);
    const ferry_tensor **tensors =
        POOL_NEW(self->memory, const ferry_tensor *, old->tensor_count + old->operator_count);
    if (!graph || !operators || !tensors)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t id = 0; id < old->tensor_count; id++)
        tensors[id] = old->tensors[id];
    for (int32_t i = 0; i < old->operator_count; i++) {
        const ferry_operator *op = old->operators[i];
        operators[i] = accesses_variable(op)
                           ? name_variable(self, held, op, self->targets[subgraph][op->inputs[0]])
                           : op;
        if (!operators[i] || (makes_handle(op) && !(tensors[op->outputs[0]] = as_constant(
                                                        self, tensors[op->outputs[0]]))))
            return FAIL_NO_MEMORY(self->error);
    }
    for (int32_t i = 0; i < held->variables.count; i++)
        tensors[held->first + i] = &held->variables.items[i]->tensor;
    graph->operators = operators;
    graph->tensors = tensors;
    graph->tensor_count += held->variables.count;
    return FERRY_OK;
}

static ferry_status resolve(resolution *self, variable_store **list,
                            const ferry_allocator *allocator) {
    program *shared = self->program;
    const ferry_graph *graph = shared->graphs[shared->subgraph];
    int32_t count = shared->model->graph_count;
    bool *surveyed = POOL_NEW(&self->scratch, bool, 2 * (size_t)count);
    if (!surveyed)
        return FAIL_NO_MEMORY(self->error);
    if (!needs_resolving(shared, shared->subgraph, surveyed))
        return FERRY_OK;
    if (shared->trains)
        return training_refuse_variables(self->error);
    if (any_handle(graph, graph->inputs, graph->input_count) ||
        any_handle(graph, graph->outputs, graph->output_count))
        return FAIL(self->error, FERRY_UNSUPPORTED,
                    "an input or an output is a resource handle, which an app cannot hold");
    self->visited = surveyed + count;
    self->targets = POOL_NEW(&self->scratch, resource_variable **, count);
    shared->resources = POOL_NEW(self->memory, graph_resources, count);
    shared->store = variable_store_join(list, allocator, shared->model, shared->subgraph);
    if (!self->targets || !shared->resources || !shared->store)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(resolve_graph(self, shared->subgraph));
    for (int32_t i = 0; i < count; i++)
        if (self->visited[i])
            FERRY_TRY(rewrite_graph(self, i));
    return FERRY_OK;
}

ferry_status program_resolve_variables(program *self, variable_store **shared,
                                       const ferry_allocator *allocator, ferry_error *error) {
    pool *memory = &self->backends.memory;
    resolution pass = {self, memory, {.allocator = memory->allocator}, .error = error};
    ferry_status status = resolve(&pass, shared, shared ? allocator : &memory->allocator);
    pool_release(&pass.scratch);
    return status;
}
