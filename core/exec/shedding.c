/* Giving back what a session keeps for shapes that it met before, when its memory limit is near. */
#include "exec/session.h"

/* Keeps the buffer that it has if there is no room for the smaller one. */
static void shrink(value *held, const ferry_allocator *allocator) {
    value smaller = {0};
    if (held->bytes >= held->own_bytes || value_copy(&smaller, allocator, held, NULL) != FERRY_OK)
        return;
    memory_release(allocator, held->own);
    held->own = held->data = smaller.own;
    held->own_bytes = smaller.own_bytes;
}

/* A value that is borrowed, as a target is, stays where it is. */
static void shed_value(value *held, bool needed, const ferry_allocator *allocator) {
    void *borrowed = held->data == held->own ? NULL : held->data;
    if (needed && held->own && held->data == held->own) {
        shrink(held, allocator);
        return;
    }
    value_release(held, allocator);
    held->data = borrowed;
}

static void shed_values(ferry_session *self, int32_t subgraph) {
    executor *engine = &self->executor;
    const ferry_graph *graph = engine->program.graphs[subgraph];
    frame *used = engine->frames[subgraph];
    bool has_features = used == self->frame && self->from_features;
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        shed_value(&used->slots[id], has_features || graph->tensors[id]->is_variable,
                   executor_allocator(engine));
        if (used->spares)
            value_release(&used->spares[id], executor_allocator(engine));
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        shed_value(&used->slots[target_slot(graph, i)], true, executor_allocator(engine));
}

void session_shed(ferry_session *self) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    backend_set *set = &shared->backends;
    for (int32_t i = 0; i < shared->model->graph_count; i++)
        if (engine->frames[i])
            plan_cache_clear(&engine->frames[i]->first_stages);
    program_release_constants(shared, true);
    for (int32_t i = 0; i < set->loaded.count; i++)
        backend_drop_arena(set->loaded.items[i]);
    value_release(&engine->tail_scratch, executor_allocator(engine));
    for (int32_t i = 0; i < self->graph->output_count; i++)
        value_release(&self->outputs[i].value, executor_allocator(engine));
    for (int32_t i = 0; i < shared->model->graph_count; i++)
        if (engine->frames[i])
            shed_values(self, i);
    self->has_results = false;
}

bool session_made_room(ferry_session *self, ferry_status status) {
    budget *account = &self->executor.program.backends.budget;
    if (status != FERRY_NO_MEMORY || !account->was_reached)
        return false;
    session_shed(self);
    account->was_reached = false;
    return true;
}
