#include "compile/plan.h"

#include "base/error.h"
#include "graph/operator_table.h"

static int32_t port_count(const ferry_graph *graph) {
    return graph->input_count + graph->output_count;
}

plan *plan_create(program *owner, int32_t subgraph, plan_request request) {
    pool memory = {.allocator = owner->backends.memory.allocator};
    const ferry_graph *graph = owner->graphs[subgraph];
    plan *self = POOL_NEW(&memory, plan, 1);
    if (self && request.targets)
        request.targets = pool_copy(&memory, request.targets, (size_t)graph->output_count);
    port_binding *bindings =
        self && request.bindings
            ? pool_copy(&memory, request.bindings, (size_t)port_count(graph) * sizeof *bindings)
            : NULL;
    if (!self || (has_loss(request) && !request.targets) || (request.bindings && !bindings)) {
        pool_release(&memory);
        return NULL;
    }
    for (int32_t i = 0; bindings && i < port_count(graph); i++)
        bindings[i].tensor = FERRY_NO_TENSOR;
    request.bindings = bindings;
    *self = (plan){.memory = memory,
                   .program = owner,
                   .graph = graph,
                   .subgraph = subgraph,
                   .request = request,
                   .bindings = bindings};
    return self;
}

void plan_destroy(plan *self) {
    /* Stages can chain for longer than the stack is deep, so they wait in a list. */
    while (self) {
        plan_cache *next = &self->next;
        while (next->count > 1)
            plan_destroy(next->plans[--next->count]);
        plan *following = next->count ? next->plans[0] : NULL;
        for (int32_t i = self->steps.count - 1; i >= 0; i--) {
            const ferry_step *step = &self->steps.items[i].details->declared;
            if (step->destroy && !backend_is_lost(self->steps.items[i].backend))
                step->destroy(step->state);
        }
        for (int32_t i = 0; i < self->blocks.count; i++) {
            const device_block *block = &self->blocks.items[i];
            backend_release(block->home, block->memory, block->bytes);
        }
        pool_release(&self->memory);
        self = following;
    }
}

void plan_cache_clear(plan_cache *cache) {
    while (cache->count > 0)
        plan_destroy(cache->plans[--cache->count]);
}

static plan_tensor *take_spare_tensor(plan *self) {
    if (self->spare_tensor_count == 0) {
        int32_t count = 1 + self->tensors.count / 8;
        self->spare_tensors =
            pool_uninitialized(&self->memory, (size_t)count * sizeof(plan_tensor));
        if (!self->spare_tensors)
            return NULL;
        self->spare_tensor_count = count;
    }
    self->spare_tensor_count--;
    return self->spare_tensors++;
}

ferry_status plan_add_tensor(plan *self, const ferry_tensor *like, backend *owner, int32_t origin,
                             int32_t *id, ferry_error *error) {
    plan_tensor *made = take_spare_tensor(self);
    if (!made || !LIST_PUSH(&self->memory, self->tensors, made))
        return FAIL_NO_MEMORY(error);
    *made = (plan_tensor){.tensor = *like,
                          .declared_type = like->type,
                          .owner = owner,
                          .origin = origin,
                          .slot = -1,
                          .alias = FERRY_NO_TENSOR};
    made->tensor.is_variable = false;
    *id = self->tensors.count - 1;
    return FERRY_OK;
}

int32_t plan_root(const plan *self, int32_t id) {
    int32_t root = id;
    while (plan_tensor_at(self, root)->alias != FERRY_NO_TENSOR)
        root = plan_tensor_at(self, root)->alias;
    while (id != root) {
        int32_t *link = &plan_tensor_at(self, id)->alias;
        id = *link;
        *link = root;
    }
    return root;
}

static bool is_listed(const plan *self, const int32_t *ids, int32_t from, int32_t to,
                      int32_t root) {
    for (int32_t i = from; i < to; i++)
        if (ids[i] != FERRY_NO_TENSOR && plan_root(self, ids[i]) == root)
            return true;
    return false;
}

bool step_can_overwrite(const plan *self, const ferry_step *step, int32_t position) {
    if (position >= step->reusable_reads || step->reads[position] == FERRY_NO_TENSOR)
        return false;
    int32_t root = plan_root(self, step->reads[position]);
    return !is_listed(self, step->reads, step->reusable_reads, step->read_count, root) &&
           !is_listed(self, step->writes, 0, step->write_count, root);
}

bool plan_serves_bindings(const plan *self, const port_binding *bindings) {
    if (!self->bindings || !bindings)
        return !self->bindings && !bindings;
    for (int32_t i = 0; i < port_count(self->graph); i++) {
        const port_binding *known = &self->bindings[i];
        if (known->device != bindings[i].device || known->other_end != bindings[i].other_end ||
            !ferry_shape_equal(&known->shape, &bindings[i].shape))
            return false;
    }
    return true;
}

void plan_take_buffers(plan *self, const port_binding *bindings) {
    for (int32_t i = 0; self->bindings && i < port_count(self->graph); i++) {
        port_binding *known = &self->bindings[i];
        if (known->tensor == FERRY_NO_TENSOR || known->serial == bindings[i].serial)
            continue;
        known->serial = bindings[i].serial;
        plan_tensor_at(self, known->tensor)->buffer.memory = bindings[i].memory;
        self->bound_at = 0;
    }
}

/* C lets nothing be added to a null pointer, not even 0, so no bytes still have an address. */
static ferry_buffer addressable(const backend *owner, ferry_buffer buffer) {
    static _Alignas(MEMORY_ALIGNMENT) char nothing[1];
    return buffer.memory || !backend_in_host_memory(owner) ? buffer : (ferry_buffer){nothing};
}

ferry_status plan_bind(plan *self, backend **culprit, ferry_error *error) {
    const backend_set *set = self->program->backends.shared;
    if (self->bound_at == set->arena_moves + 1)
        return FERRY_OK;
    for (int32_t i = 0; i < self->arenas.count; i++) {
        *culprit = self->arenas.items[i].home;
        FERRY_TRY(backend_reserve_arena(*culprit, self->arenas.items[i].bytes, error));
    }
    for (int32_t id = 0; id < self->tensors.count; id++) {
        const plan_tensor *root = plan_tensor_at(self, plan_root(self, id));
        self->buffers[id] = root->buffer;
        if (root->storage == STORAGE_ARENA)
            self->buffers[id] =
                addressable(root->owner, backend_arena_at(root->owner->home, root->buffer.offset));
    }
    for (int32_t i = 0; i < self->steps.count; i++) {
        plan_step *step = &self->steps.items[i];
        const step_details *details = step->details;
        *culprit = step->backend;
        self->unbound = step;
        step->call.buffers = self->buffers;
        step->call.scratch = details->scratch != FERRY_NO_TENSOR
                                 ? self->buffers[details->scratch]
                                 : addressable(step->backend, (ferry_buffer){0});
        if (details->declared.bind)
            FERRY_TRY(
                step_result(self, step, details->declared.bind(step->state, &step->call), error));
    }
    *culprit = NULL;
    self->unbound = NULL;
    self->bound_at = set->arena_moves + 1;
    return FERRY_OK;
}

void plan_name_operator(const plan *self, const ferry_operator *op, ferry_error *error) {
    error_name_operator(error, plan_file_operator(self, op), self->graph->tensors);
}

const char *step_phase(const plan_step *step) {
    static const char *const phases[] = {"forward", "backward", "loss", "apply", "check"};
    const step_details *details = step->details;
    const node *first = details->declared.node_count ? details->nodes[0] : NULL;
    if (first && first->repeats)
        return "recompute";
    return !first ? "forward" : first->permute ? "permute" : phases[first->abi.kind];
}

ferry_status step_result(const plan *self, const plan_step *step, ferry_status status,
                         ferry_error *error) {
    if (status == FERRY_OK)
        return FERRY_OK;
    status = backend_result(step->backend, status, error);
    const step_details *details = step->details;
    if (status == FERRY_BACKEND_ERROR || backend_is_device(step->backend))
        backend_name_in(step->backend, error);
    const ferry_operator *op = details->declared.node_count ? details->nodes[0]->op : NULL;
    if (op)
        plan_name_operator(self, op, error);
    return status;
}
