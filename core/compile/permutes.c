/* Gives each tensor its producer's form, and makes one copy of it for each other form that a reader
 * wants. The copies that a round needs are made by one permute layer in front of it. */
#include "compile/layouts.h"

typedef struct form {
    backend *owner;
    ferry_layout layout;
    ferry_type type;
} form;

/* One backend's use of a tensor. */
typedef struct use {
    struct use *next;
    backend *reader;
    int32_t source, id; /* they are the same where memory is shared */
    backend *supplier;
    bool passes_back;
} use;

typedef struct wiring {
    compilation *compilation;
    int32_t known;   /* the tensors that there were before any copy */
    int32_t *rounds; /* in which each is produced; -1 if it comes from outside */
    const bool *planar;
    use **uses;
} wiring;

static form wanted_form(const node *user, const plan_tensor *held, bool row_major) {
    bool permutable = held->tensor.shape.rank == 4 && !row_major;
    bool halved = held->declared_type == FERRY_FLOAT32 && user->claim.float_type == FERRY_FLOAT16;
    return (form){user->backend, permutable ? user->claim.layout : FERRY_NHWC,
                  halved ? FERRY_FLOAT16 : held->declared_type};
}

/* Bound buffers are row-major, and a node beside one uses it so if it can. */
static bool stays_row_major(const wiring *self, const node *user, int32_t id) {
    const plan_tensor *held = tensor_at(self->compilation, id);
    bool is_buffer = held->keeper == user->backend->home && held->tensor.layout == FERRY_NHWC;
    return user->claim.any_layout && (is_buffer || !self->planar[id]);
}

static bool has_form(const plan_tensor *held, form wanted) {
    return held->owner->home == wanted.owner->home && held->tensor.layout == wanted.layout &&
           held->tensor.type == wanted.type;
}

static void take_form(plan_tensor *held, form wanted) {
    held->owner = wanted.owner;
    held->tensor.layout = wanted.layout;
    held->tensor.type = wanted.type;
}

static ferry_status add_copy(compilation *self, int32_t source, form wanted, int32_t *id) {
    const plan_tensor *from = tensor_at(self, source);
    FERRY_TRY(
        plan_add_tensor(self->plan, &from->tensor, wanted.owner, from->origin, id, self->error));
    plan_tensor *copy = tensor_at(self, *id);
    take_form(copy, wanted);
    copy->wanted = from->wanted;
    if (from->storage == STORAGE_CONSTANT) {
        copy->storage = STORAGE_CONSTANT;
        copy->stable = from->stable;
        copy->transient = from->transient;
        copy->identity = from->identity;
        copy->deferred = from->deferred;
    }
    return FERRY_OK;
}

/* What a host backend takes from the app in place has not crossed anything. */
static ferry_status note_crossing(compilation *self, crossing noted) {
    bool shared = noted.from == noted.to;
    if (shared && (noted.from_backend == noted.to_backend || noted.from_backend == self->builtin ||
                   noted.to_backend == self->builtin))
        return FERRY_OK;
    return LIST_PUSH(&self->plan->memory, self->plan->crossings, noted)
               ? FERRY_OK
               : FAIL_NO_MEMORY(self->error);
}

static ferry_status settle_weight(compilation *self, int32_t id, form wanted) {
    plan_tensor *held = tensor_at(self, id);
    weight *trained = held->weight;
    backend *owner = trained->owner;
    if (!owner || owner == self->builtin)
        FERRY_TRY(choose_weight_owner(self, id, wanted.owner, &owner));
    if (!trained->owner) {
        ferry_layout layout = owner == wanted.owner ? wanted.layout : FERRY_NHWC;
        self->culprit = owner;
        FERRY_TRY(weight_place(&self->program->weights, trained, owner, layout, self->error));
        self->culprit = NULL;
    }
    trained->owner = owner;
    take_form(held, (form){owner, trained->tensor.layout, FERRY_FLOAT32});
    held->buffer = (ferry_buffer){trained->parts[0]};
    return FERRY_OK;
}

static ferry_status add_use(wiring *self, int32_t id, form wanted, node **layer, use **result) {
    compilation *c = self->compilation;
    const plan_tensor *source = tensor_at(c, id);
    int32_t holder = has_form(source, wanted) ? id : FERRY_NO_TENSOR;
    for (use *known = self->uses[id]; known; known = known->next) {
        if (!has_form(tensor_at(c, known->id), wanted))
            continue;
        holder = known->id;
        *result = known;
        if (known->reader == wanted.owner)
            return FERRY_OK;
    }
    use *made = *result = POOL_NEW(&c->scratch, use, 1);
    if (!made)
        return FAIL_NO_MEMORY(c->error);
    *made = (use){self->uses[id], wanted.owner, holder, holder};
    self->uses[id] = made;
    if (holder == FERRY_NO_TENSOR) {
        made->source = id;
        FERRY_TRY(add_copy(c, id, wanted, &made->id));
    }
    made->supplier = tensor_at(c, made->source)->owner;
    if (source->storage == STORAGE_CONSTANT)
        return FERRY_OK;
    if (holder == FERRY_NO_TENSOR)
        FERRY_TRY(add_permute_pair(c, layer, id, made->id, false));
    return note_crossing(c, (crossing){made->source, made->id, made->supplier, made->reader});
}

static ferry_status wire_input(wiring *self, node *user, int32_t position, node **layer) {
    compilation *c = self->compilation;
    int32_t id = user->inputs[position];
    const plan_tensor *source = tensor_at(c, id);
    bool row_major =
        user->claim.row_major_inputs & position_bit(position) || stays_row_major(self, user, id);
    form wanted = wanted_form(user, source, row_major);
    if (source->storage == STORAGE_CONSTANT || source->tensor.is_variable)
        wanted = (form){user->backend, FERRY_NHWC, source->declared_type};
    if (source->tensor.is_variable && !backend_in_host_memory(user->backend))
        FERRY_TRY(settle_variable(c, id, user->backend));
    if (source->weight && !source->buffer.memory)
        FERRY_TRY(settle_weight(c, id, wanted));
    use *found = NULL;
    FERRY_TRY(add_use(self, id, wanted, layer, &found));
    user->inputs[position] = found->id;
    if (found->id != id)
        user->abi.reads = NULL; /* to be listed again */
    if (!source->wanted || !user->abi.differentiated || found->passes_back)
        return FERRY_OK;
    found->passes_back = true;
    return note_crossing(
        c, (crossing){found->id, found->source, found->reader, found->supplier, true});
}

/* Wires either the inputs that the node's own round produces, or the others. */
static ferry_status wire_inputs(wiring *self, node *user, bool own_round, node **layer) {
    for (int32_t i = 0; i < user->input_count; i++) {
        int32_t id = user->inputs[i];
        if (id >= 0 && id < self->known && (self->rounds[id] == user->round) == own_round)
            FERRY_TRY(wire_input(self, user, i, layer));
    }
    return FERRY_OK;
}

static ferry_status wire_round(wiring *self, node *const *nodes, int32_t count) {
    plan *made = self->compilation->plan;
    node *layer = NULL;
    for (int32_t i = 0; i < count; i++)
        FERRY_TRY(wire_inputs(self, nodes[i], false, &layer));
    for (int32_t i = 0; i < count; i++) {
        node *user = nodes[i];
        layer = NULL;
        FERRY_TRY(wire_inputs(self, user, true, &layer));
        if (user->loss) {
            user->loss->prediction = user->inputs[0];
            user->loss->target = user->inputs[1];
            user->loss->row_weights = user->input_count > 2 ? user->inputs[2] : FERRY_NO_TENSOR;
        }
        if (!LIST_PUSH(&made->memory, made->nodes, user))
            return FAIL_NO_MEMORY(self->compilation->error);
    }
    return FERRY_OK;
}

/* When backends are checked, results go through the arena, where they have guards. */
static ferry_status deliver(compilation *self, int32_t id, node **layer) {
    plan_tensor *held = tensor_at(self, id);
    port_binding *port = held->port;
    form plain = {port && port->device ? port->device : self->builtin, FERRY_NHWC,
                  held->declared_type};
    if (held->weight && !held->buffer.memory)
        FERRY_TRY(settle_weight(self, id, plain));
    int32_t result = id;
    if (held->weight || !has_form(held, plain) ||
        self->program->backends.settings.options.check_backends) {
        FERRY_TRY(add_copy(self, id, plain, &result));
        FERRY_TRY(add_permute_pair(self, layer, id, result, false));
        if (!has_form(held, plain))
            FERRY_TRY(note_crossing(self, (crossing){id, result, held->owner, plain.owner}));
    }
    tensor_at(self, result)->storage = STORAGE_RESULT;
    tensor_at(self, result)->slot = held->slot;
    if (port) {
        port->tensor = result;
        tensor_at(self, result)->buffer = (ferry_buffer){port->memory};
    }
    return FERRY_OK;
}

static ferry_status wire_nodes(wiring *self) {
    plan *made = self->compilation->plan;
    node *const *nodes = made->nodes.items;
    int32_t count = made->nodes.count;
    made->nodes.items = NULL;
    made->nodes.count = made->nodes.capacity = 0;
    self->uses = POOL_NEW(&self->compilation->scratch, use *, self->known);
    if (!self->uses)
        return FAIL_NO_MEMORY(self->compilation->error);
    for (int32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && nodes[end]->round == nodes[first]->round)
            end++;
        FERRY_TRY(wire_round(self, nodes + first, end - first));
    }
    return FERRY_OK;
}

/* Such a node reads the app's tensors, the constants and its own backend's results as they are. */
static bool is_plain(const node *user) {
    return backend_in_host_memory(user->backend) && user->claim.layout == FERRY_NHWC &&
           user->claim.float_type == FERRY_FLOAT32;
}

ferry_status insert_permutes(compilation *self) {
    plan *made = self->plan;
    wiring wires = {self, made->tensors.count, tensor_table(self), find_planar_tensors(self)};
    if (!wires.rounds || !wires.planar)
        return FAIL_NO_MEMORY(self->error);
    bool needs_wiring = self->is_split || self->program->trains || made->bindings;
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const node *at = made->nodes.items[index];
        needs_wiring |= !is_plain(at);
        for (int32_t i = 0; i < at->output_count; i++) {
            plan_tensor *output = tensor_at(self, at->outputs[i]);
            take_form(output, wanted_form(at, output, stays_row_major(&wires, at, at->outputs[i])));
            wires.rounds[at->outputs[i]] = at->round;
        }
    }
    if (needs_wiring)
        FERRY_TRY(wire_nodes(&wires));
    node *layer = NULL;
    for (int32_t id = 0; id < wires.known; id++) {
        const plan_tensor *held = tensor_at(self, id);
        if (held->escapes &&
            (held->weight || (held->storage == STORAGE_ARENA && wires.rounds[id] >= 0)))
            FERRY_TRY(deliver(self, id, &layer));
    }
    return FERRY_OK;
}
