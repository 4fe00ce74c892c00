/* Lets the old and the new value of a state share one buffer. The steps say whether they can: the
 * old value must be dead when the new one is first written, or be taken over by that very step.
 * Otherwise the new value is computed in the arena, and copied at the end. */
#include "compile/passes.h"

/* The first and the last step that touch each tensor, by the one that others are aliases of. */
typedef struct spans {
    compilation *compilation;
    int32_t *first, *last;
} spans;

static void touch(const spans *self, const int32_t *ids, int32_t count, int32_t step) {
    for (int32_t i = 0; i < count; i++) {
        if (ids[i] == FERRY_NO_TENSOR)
            continue;
        int32_t root = plan_root(self->compilation->plan, ids[i]);
        self->first[root] = self->first[root] < 0 ? step : self->first[root];
        self->last[root] = step;
    }
}

static size_t room_of(const plan_tensor *held) {
    return held->bytes ? held->bytes : backend_tensor_bytes(held->owner->home, &held->tensor);
}

/* The tensor whose memory `id` can take over as it is first written: `old` if possible, else one in
 * the arena, else FERRY_NO_TENSOR. */
static int32_t predecessor(const spans *self, int32_t id, int32_t old) {
    const plan *made = self->compilation->plan;
    int32_t index = self->first[id];
    const ferry_step *step = &made->steps.items[index].details->declared;
    const plan_tensor *written = plan_tensor_at(made, id);
    int32_t found = FERRY_NO_TENSOR;
    if (step->write_count == 0 || step->writes[0] < 0 || plan_root(made, step->writes[0]) != id)
        return found;
    for (int32_t i = 0; found != old && i < step->read_count; i++) {
        if (!step_can_overwrite(made, step, i))
            continue;
        int32_t root = plan_root(made, step->reads[i]);
        const plan_tensor *read = plan_tensor_at(made, root);
        bool is_earlier = read->storage == STORAGE_ARENA && self->first[root] < index;
        if (self->last[root] == index && read->owner->home == written->owner->home &&
            room_of(read) == room_of(written) && (root == old || (is_earlier && found < 0)))
            found = root;
    }
    return found;
}

/* If steps lead from the old value to the new, each in place, all between them joins the buffer. */
static bool join_chain(const spans *self, int32_t old, int32_t result) {
    int32_t id = result;
    while (id != old && id != FERRY_NO_TENSOR)
        id = predecessor(self, id, old);
    if (id != old)
        return false;
    for (id = predecessor(self, result, old); id != old;) {
        int32_t earlier = predecessor(self, id, old);
        tensor_at(self->compilation, id)->alias = result;
        id = earlier;
    }
    return true;
}

static ferry_status copy_at_end(compilation *self, port_binding *port, node **layer) {
    plan *made = self->plan;
    int32_t id = port->tensor;
    plan_tensor *computed = tensor_at(self, id);
    backend *owner = computed->owner;
    FERRY_TRY(plan_add_tensor(made, &computed->tensor, owner, computed->origin, &port->tensor,
                              self->error));
    plan_tensor *result = tensor_at(self, port->tensor);
    result->storage = STORAGE_RESULT;
    result->slot = computed->slot;
    result->buffer = computed->buffer;
    computed->storage = STORAGE_ARENA;
    computed->buffer = (ferry_buffer){0};
    if (!LIST_PUSH(&made->memory, made->crossings, (crossing){id, port->tensor, owner, owner}))
        return FAIL_NO_MEMORY(self->error);
    return add_permute_pair(self, layer, id, port->tensor, false);
}

ferry_status update_in_place(compilation *self) {
    plan *made = self->plan;
    if (!made->changes_state)
        return FERRY_OK;
    spans lives = {self, tensor_table(self), tensor_table(self)};
    if (!lives.first || !lives.last)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t index = 0; index < made->steps.count; index++) {
        const ferry_step *step = &made->steps.items[index].details->declared;
        touch(&lives, step->writes, step->write_count, index);
        touch(&lives, step->reads, step->read_count, index);
    }
    node *layer = NULL;
    for (int32_t i = 0; i < made->graph->output_count; i++) {
        port_binding *port = &made->bindings[made->graph->input_count + i];
        int32_t old =
            port->other_end < 0 ? FERRY_NO_TENSOR : made->bindings[port->other_end].tensor;
        /* A result that no step writes is the backend's fault, which the next pass reports. */
        if (old < 0 || port->tensor < 0 || lives.first[port->tensor] < 0)
            continue;
        if (join_chain(&lives, old, port->tensor) || lives.last[old] < lives.first[port->tensor])
            continue;
        lives.last[port->tensor] = made->steps.count;
        FERRY_TRY(copy_at_end(self, port, &layer));
    }
    return layer ? generate_last_node(self) : FERRY_OK;
}
