/* Finds the memory in which each piece of state lies: the buffers that the app has bound, and the
 * variables that a device may hold. */
#include "compile/passes.h"

static bool lies_as_planned(const compilation *self, const port_binding *port,
                            const plan_tensor *held) {
    return !self->plan->tail && ferry_shape_equal(&port->shape, &held->tensor.shape);
}

/* One that is handed on, to the app or to a later stage, must keep its value. */
static bool can_reach_input(const plan_tensor *held) {
    return held->storage == STORAGE_GIVEN && !held->escapes && !held->tensor.is_variable;
}

static void locate_input(compilation *self, port_binding *port, int32_t id) {
    plan_tensor *held = tensor_at(self, id);
    if (!port->device || !can_reach_input(held) || !lies_as_planned(self, port, held))
        return;
    port->tensor = id;
    held->keeper = held->owner = port->device;
    held->buffer = (ferry_buffer){port->memory};
}

static void locate_output(compilation *self, port_binding *port, int32_t id) {
    plan *made = self->plan;
    plan_tensor *held = tensor_at(self, id);
    if (held->storage != STORAGE_ARENA || !held->escapes)
        return;
    if (port->device) {
        if (!lies_as_planned(self, port, held))
            return;
        held->keeper = port->device;
    } else {
        int32_t old = port->other_end < 0 ? FERRY_NO_TENSOR : made->received[port->other_end];
        if (old == FERRY_NO_TENSOR || !can_reach_input(tensor_at(self, old)))
            return;
        made->bindings[port->other_end].tensor = old;
        tensor_at(self, old)->keeper = self->builtin;
    }
    port->tensor = id;
    held->port = port;
    made->changes_state |= port->other_end >= 0;
}

bool node_carries_state(const compilation *self, const node *at) {
    return at->op && at->input_count > 0 && at->inputs[0] >= 0 &&
           tensor_at(self, at->inputs[0])->keeper &&
           (operator_updates_input(at->op->type) ||
            operator_find(at->op->type)->traits & OPERATOR_RESHAPES);
}

static ferry_status locate_buffers(compilation *self) {
    plan *made = self->plan;
    const ferry_graph *graph = made->graph;
    /* A tensor that is at several ports passes through host memory. */
    int32_t *ports = POOL_NEW(&self->scratch, int32_t, made->tensors.count);
    if (!ports)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < graph->output_count; i++)
        ports[graph->outputs[i]]++;
    for (int32_t i = 0; i < graph->input_count; i++)
        locate_input(self, &made->bindings[i], made->received[i]);
    for (int32_t i = 0; i < graph->output_count; i++)
        if (ports[graph->outputs[i]] == 1)
            locate_output(self, &made->bindings[graph->input_count + i], graph->outputs[i]);
    for (int32_t i = 0; i < made->nodes.count; i++) {
        const node *at = made->nodes.items[i];
        if (node_carries_state(self, at) && !tensor_at(self, at->outputs[0])->keeper)
            tensor_at(self, at->outputs[0])->keeper = tensor_at(self, at->inputs[0])->keeper;
    }
    return FERRY_OK;
}

static bool any_holds_state(const backend_set *set) {
    for (int32_t i = 0; i < set->loaded.count; i++)
        if (set->loaded.items[i]->tables.holds_state)
            return true;
    return false;
}

/* A variable can leave host memory if one node alone uses it, at the shape that the file gives. */
static ferry_status find_movable_variables(compilation *self) {
    const plan *made = self->plan;
    int32_t *users = tensor_table(self);
    if (!users)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const node *at = made->nodes.items[index];
        for (int32_t i = 0; i < at->input_count; i++) {
            int32_t id = at->inputs[i];
            plan_tensor *held = id < 0 ? NULL : tensor_at(self, id);
            if (!held || held->storage != STORAGE_VARIABLE || users[id] == index)
                continue;
            held->is_movable =
                users[id] < 0 && !held->escapes &&
                ferry_shape_equal(&held->tensor.shape, &made->graph->tensors[held->origin]->shape);
            users[id] = index;
        }
    }
    return FERRY_OK;
}

ferry_status locate_state(compilation *self) {
    const plan *made = self->plan;
    const program *shared = self->program;
    if (self->previous || made->subgraph != shared->subgraph || shared->trains)
        return FERRY_OK;
    if (made->bindings)
        FERRY_TRY(locate_buffers(self));
    return !made->tail && any_holds_state(&shared->backends) ? find_movable_variables(self)
                                                             : FERRY_OK;
}

bool backend_reaches_variable(const compilation *self, const backend *asked,
                              const plan_tensor *variable) {
    if (backend_in_host_memory(asked))
        return true;
    if (!asked->tables.holds_state || !variable->is_movable)
        return false;
    const held_variable *held = program_held_variable(self->program, variable->origin);
    return !held || held->device == asked;
}

ferry_status settle_variable(compilation *self, int32_t id, backend *device) {
    program *shared = self->program;
    plan_tensor *variable = tensor_at(self, id);
    if (!shared->held_variables &&
        !(shared->held_variables =
              POOL_NEW(&shared->graph_memory, held_variable, self->plan->graph->tensor_count)))
        return FAIL_NO_MEMORY(self->error);
    held_variable *held = &shared->held_variables[variable->origin];
    if (!held->device) {
        held->bytes = backend_tensor_bytes(device, &variable->tensor);
        self->culprit = device;
        FERRY_TRY(backend_allocate(device, held->bytes, &held->memory, self->error));
        self->culprit = NULL;
        held->device = device;
    }
    variable->owner = device;
    variable->buffer = (ferry_buffer){held->memory};
    return FERRY_OK;
}

void program_release_variables(program *self) {
    for (int32_t id = 0; self->held_variables && id < self->graphs[self->subgraph]->tensor_count;
         id++) {
        const held_variable *held = &self->held_variables[id];
        backend_release(held->device, held->memory, held->bytes);
    }
}
