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

static ferry_status find_spans(compilation *self, spans *lives) {
    const plan *made = self->plan;
    *lives = (spans){self, tensor_table(self), tensor_table(self)};
    if (!lives->first || !lives->last)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t index = 0; index < made->steps.count; index++) {
        const ferry_step *step = &made->steps.items[index].details->declared;
        touch(lives, step->writes, step->write_count, index);
        touch(lives, step->reads, step->read_count, index);
    }
    return FERRY_OK;
}

ferry_status update_in_place(compilation *self) {
    plan *made = self->plan;
    if (!made->changes_state)
        return FERRY_OK;
    spans lives;
    FERRY_TRY(find_spans(self, &lives));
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

/* ---- Resource variables ---- */

/* A stage's last assignment of one variable, and the last read before that. */
typedef struct variable_uses {
    int32_t read, assigned; /* tensors */
    int32_t read_at, assigned_at, read_count, assign_count;
} variable_uses;

/* NULL unless the step reads or assigns a variable. */
static const ferry_operator *access_at(const plan *made, int32_t index) {
    const step_details *step = made->steps.items[index].details;
    const ferry_operator *op = step->declared.node_count ? step->nodes[0]->op : NULL;
    return accesses_variable(op) ? op : NULL;
}

static void count_uses(const plan *made, variable_uses *uses) {
    for (int32_t index = made->steps.count; index-- > 0;) {
        const ferry_operator *op = access_at(made, index);
        if (!op)
            continue;
        variable_uses *known = &uses[op->inputs[0]];
        if (op->type == FERRY_OP_ASSIGN_VARIABLE && known->assign_count++ == 0) {
            known->assigned = accessed_value(op);
            known->assigned_at = index;
        }
        if (op->type == FERRY_OP_READ_VARIABLE && known->assign_count && known->read_count++ == 0) {
            known->read = accessed_value(op);
            known->read_at = index;
        }
    }
}

/* The root of a tensor that could lie in a variable, or FERRY_NO_TENSOR. */
static int32_t movable_root(const spans *lives, const bool *is_padded, int32_t id) {
    const plan *made = lives->compilation->plan;
    int32_t root = plan_root(made, id);
    const plan_tensor *held = plan_tensor_at(made, root);
    return held->storage == STORAGE_ARENA && backend_in_host_memory(held->owner) &&
                   !is_padded[root] && lives->first[root] >= 0
               ? root
               : FERRY_NO_TENSOR;
}

/* Several assignments, or several reads before the one, keep their copies. */
static void share_update(const spans *lives, const bool *is_padded, int32_t variable,
                         variable_uses uses) {
    if (uses.read_count > 1 || uses.assign_count != 1)
        return;
    int32_t old = uses.read_count ? movable_root(lives, is_padded, uses.read) : FERRY_NO_TENSOR;
    int32_t result = movable_root(lives, is_padded, uses.assigned);
    if (uses.read_count && result >= 0 && lives->first[result] <= uses.read_at)
        result = FERRY_NO_TENSOR;
    if (old >= 0) {
        bool is_dead = lives->last[old] < (result >= 0 ? lives->first[result] : uses.assigned_at);
        if (!is_dead && !(result >= 0 && join_chain(lives, old, result)))
            old = FERRY_NO_TENSOR;
    }
    if (old >= 0)
        tensor_at(lives->compilation, old)->alias = variable;
    if (result >= 0)
        tensor_at(lives->compilation, result)->alias = variable;
}

ferry_status share_variables(compilation *self) {
    const plan *made = self->plan;
    /* When backends are checked, their tensors stay in the arena, where they have guards. */
    if (!self->program->store || self->program->backends.settings.options.check_backends)
        return FERRY_OK;
    spans lives;
    FERRY_TRY(find_spans(self, &lives));
    variable_uses *uses = POOL_NEW(&self->scratch, variable_uses, made->tensors.count);
    bool *is_padded = POOL_NEW(&self->scratch, bool, made->tensors.count);
    if (!uses || !is_padded)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t id = 0; id < made->tensors.count; id++) {
        const plan_tensor *held = tensor_at(self, id);
        is_padded[plan_root(made, id)] |= room_of(held) != ferry_tensor_bytes(&held->tensor);
    }
    count_uses(made, uses);
    for (int32_t id = 0; id < made->tensors.count; id++)
        share_update(&lives, is_padded, id, uses[id]);
    /* What is read after the last assignment stays true to the stage's end. */
    for (int32_t index = 0; index < made->steps.count; index++) {
        const ferry_operator *op = access_at(made, index);
        if (!op || op->type != FERRY_OP_READ_VARIABLE || index < uses[op->inputs[0]].assigned_at)
            continue;
        int32_t root = movable_root(&lives, is_padded, accessed_value(op));
        if (root >= 0)
            tensor_at(self, root)->alias = op->inputs[0];
    }
    return FERRY_OK;
}
