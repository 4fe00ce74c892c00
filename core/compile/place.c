/* Gives each node to a backend, and says why. */
#include "compile/refusals.h"
#include "compile/rewrite/operands.h"

#include "plugin/abi.h"

#include <string.h>

static bool touches(const compilation *self, const node *at, bool (*test)(const ferry_tensor *)) {
    for (int32_t i = 0; i < at->input_count + at->output_count; i++) {
        int32_t id = i < at->input_count ? at->inputs[i] : at->outputs[i - at->input_count];
        if (id >= 0 && test(&tensor_at(self, id)->tensor))
            return true;
    }
    return false;
}

static bool reaches_variables(const compilation *self, const backend *asked, const node *at) {
    for (int32_t i = 0; i < at->input_count + at->output_count; i++) {
        int32_t id = i < at->input_count ? at->inputs[i] : at->outputs[i - at->input_count];
        if (id >= 0 && tensor_at(self, id)->tensor.is_variable &&
            !backend_reaches_variable(self, asked, tensor_at(self, id)))
            return false;
    }
    return true;
}

static bool is_empty(const ferry_tensor *tensor) {
    return ferry_tensor_elements(tensor) == 0;
}

/* An empty list of axes, say, is no data: its meaning is in the geometry. */
static bool has_empty_data(const compilation *self, const node *at) {
    if (!at->op || !touches(self, at, is_empty))
        return false;
    uint32_t value_inputs = operator_find(at->op->type)->value_inputs;
    for (int32_t i = 0; i < at->input_count; i++)
        if (at->inputs[i] >= 0 && !(value_inputs & position_bit(i)) &&
            is_empty(&tensor_at(self, at->inputs[i])->tensor))
            return true;
    for (int32_t i = 0; i < at->output_count; i++)
        if (is_empty(&tensor_at(self, at->outputs[i])->tensor))
            return true;
    return false;
}

static bool has_rare_types(const compilation *self, const node *at) {
    return at->op && operator_has_rare_types(at->op, plan_tensor_list(self->plan));
}

/* The one rare mix that is offered to a backend, if that takes rewrites. */
static bool quantizes_to_int32(const compilation *self, const node *at) {
    return at->op->type == FERRY_OP_QUANTIZE &&
           tensor_at(self, at->outputs[0])->tensor.type == FERRY_INT32;
}

static const char *host_objection(const compilation *self, const backend *asked,
                                  const node *offered) {
    if (asked != self->builtin && accesses_variable(offered->op))
        return "leaves resource variables to builtin";
    if (asked != self->builtin && offered->state)
        return "leaves tables and random numbers to builtin";
    if (!backend_in_host_memory(asked) && !reaches_variables(self, asked, offered))
        return "cannot reach its state, which is kept in host memory";
    if (asked != self->builtin && has_rare_types(self, offered) &&
        !(asked->generator.takes_rewrites && quantizes_to_int32(self, offered)))
        return "is not offered that mix of types";
    const char *novelty =
        abi_objection(asked->tables.abi_minor, &offered->abi, plan_tensor_list(self->plan));
    if (novelty)
        return novelty;
    bool is_fused = offered->op && (operator_is_fused(offered->op->type) ||
                                    offered->op->params.padding == FERRY_PADDING_EXPLICIT ||
                                    offered->op->params.weight_only);
    /* builtin computes what a model holds, so that it is a check on the rules too. */
    if (!asked->generator.takes_rewrites &&
        (offered->is_rewritten || (is_fused && asked != self->builtin)))
        return "takes only the operators of files";
    if (asked == self->builtin && offered->custom && !offered->custom->run)
        return "has no kernel for it";
    return NULL;
}

/* Also true for a node that the backend has declined by choice, for which `claim` has a refusal. */
static bool backend_can_take(const compilation *self, backend *asked, const node *offered,
                             ferry_claim *claim) {
    *claim = (ferry_claim){.size = sizeof *claim,
                           .kept_inputs = UINT32_MAX,
                           .kept_outputs = UINT32_MAX,
                           .refusal = host_objection(self, asked, offered)};
    if (claim->refusal)
        return false;
    reordered_node room;
    if (!asked->generator.claim(asked->context, node_as_offered(offered, asked, &room),
                                plan_tensor_list(self->plan), claim)) {
        claim->refusal = claim->refusal ? claim->refusal : "does not take it";
        return false;
    }
    claim->layout = claim->layout == FERRY_NCHW ? FERRY_NCHW : FERRY_NHWC;
    if (claim->float_type != FERRY_FLOAT16 || self->program->trains)
        claim->float_type = FERRY_FLOAT32;
    const refusal *earlier = refusal_find(self, asked, offered);
    claim->refusal = earlier ? earlier->why : NULL;
    return !earlier || earlier->is_choice;
}

bool backend_claims(const compilation *self, backend *asked, const node *offered,
                    ferry_claim *claim) {
    return backend_can_take(self, asked, offered, claim) && !claim->refusal;
}

static void assign(node *target, backend *chosen, const ferry_claim *claim, const char *reason) {
    target->backend = chosen;
    target->claim = *claim;
    target->claim.refusal = NULL;
    target->reason = reason;
}

/* Fills the candidates, takes the first, and lists the refusals before it in `refusals`. */
static void ask_listed(const compilation *self, node *target, ferry_error *refusals) {
    const backend_set *set = &self->program->backends;
    refusals->message[0] = '\0';
    for (int32_t i = 0; i < set->listed.count; i++) {
        backend *asked = set->listed.items[i];
        ferry_claim claim;
        bool takes = backend_can_take(self, asked, target, &claim);
        target->candidates |= (uint32_t)takes << (uint32_t)i;
        if (!target->backend && takes && !claim.refusal)
            assign(target, asked, &claim, "the first in the list");
        else if (!target->backend)
            error_append(refusals, "%s%s %s", refusals->message[0] ? "; " : "", asked->name,
                         claim.refusal);
    }
}

/* The tail of the stage before, which found only its shape. Like any tail, it needs no backend. */
static bool is_resumed_tail(const compilation *self, const node *target) {
    return self->previous && tail_only_shapes(self->previous) && target == self->plan->operators;
}

static ferry_status apply_pin(compilation *self, node *target, pin wanted) {
    static const char *const reasons[] = {[PIN_MEASURED] = "chosen by the placement file",
                                          [PIN_ALL] = "pinned with all operators",
                                          [PIN_TYPE] = "pinned by type",
                                          [PIN_INDEX] = "pinned by index"};
    const bool may_stay = target->custom || is_resumed_tail(self, target);
    ferry_claim claim;
    target->pinned = backend_can_take(self, wanted.backend, target, &claim);
    if (target->pinned)
        assign(target, wanted.backend, &claim, reasons[wanted.strength]);
    else if (wanted.strength != PIN_MEASURED && !(wanted.strength == PIN_ALL && may_stay))
        return FAIL(self->error, FERRY_UNSUPPORTED, "it is pinned to %s, but %s %s",
                    wanted.backend->name, wanted.backend->name, claim.refusal);
    return FERRY_OK;
}

pin node_pin(const compilation *self, const node *target) {
    const pins *all = &self->program->pins;
    if (!target->source)
        return (pin){0};
    /* A batch may have changed the type of the node's own copy. */
    const ferry_operator *op = plan_file_operator(self->plan, target->source);
    pin found = pins_find(all, op, self->plan->subgraph == self->program->subgraph);
    /* Inside a composite, as in a body, types are pinned too. */
    pin inner = op == target->source ? found : pins_find(all, target->source, false);
    return inner.strength > found.strength ? inner : found;
}

static bool offer(const compilation *self, node *target, backend *asked, const char *reason) {
    ferry_claim claim;
    bool takes = backend_claims(self, asked, target, &claim);
    if (takes)
        assign(target, asked, &claim, reason);
    return takes;
}

static bool is_claimed_in_list(const compilation *self, const node *target) {
    const backend_set *set = &self->program->backends;
    ferry_claim claim;
    for (int32_t i = 0; i < set->listed.count; i++)
        if (set->listed.items[i] != self->builtin &&
            backend_claims(self, set->listed.items[i], target, &claim))
            return true;
    return false;
}

static bool insist(const compilation *self, node *target) {
    const backend_set *set = &self->program->backends;
    ferry_claim claim;
    for (int32_t i = 0; !target->backend && i < set->listed.count; i++)
        if (target->candidates & position_bit(i) &&
            backend_can_take(self, set->listed.items[i], target, &claim))
            assign(target, set->listed.items[i], &claim, "no other backend wants it");
    return target->backend;
}

/* Moving a whole state for the sake of one update would cost more than any backend could save. */
static bool keep_beside_buffer(const compilation *self, node *target) {
    const backend *keeper = tensor_at(self, target->inputs[0])->keeper;
    const backend_set *set = &self->program->backends;
    for (int32_t i = 0; !target->pinned && i < set->listed.count; i++)
        if (set->listed.items[i]->home == keeper)
            target->pinned = offer(self, target, set->listed.items[i], "beside its buffer");
    return target->pinned;
}

static bool all_read_constants_late(const backend_set *set) {
    for (int32_t i = 0; i < set->loaded.count; i++)
        if (!set->loaded.items[i]->tables.reads_constants_late)
            return false;
    return true;
}

ferry_status node_show_constants(compilation *self, const node *offered) {
    if (all_read_constants_late(&self->program->backends))
        return FERRY_OK;
    return constants_borrow(self, offered->inputs, offered->input_count);
}

ferry_status place_node(compilation *self, node *target, backend *neighbour) {
    FERRY_TRY(node_show_constants(self, target));
    if (has_empty_data(self, target) &&
        offer(self, target, self->builtin, "one of its tensors is empty")) {
        target->pinned = true;
        return FERRY_OK;
    }
    if (accesses_variable(target->op) &&
        offer(self, target, self->builtin, "resource variables are builtin's")) {
        target->pinned = true;
        return FERRY_OK;
    }
    if (target->state &&
        offer(self, target, self->builtin, "tables and random numbers are builtin's")) {
        target->pinned = true;
        return FERRY_OK;
    }
    if (has_rare_types(self, target) && !is_claimed_in_list(self, target) &&
        offer(self, target, self->builtin, "only builtin has that mix of types")) {
        target->pinned = true;
        return FERRY_OK;
    }
    ferry_error refusals;
    ask_listed(self, target, &refusals);
    pin wanted = node_pin(self, target);
    if (wanted.backend)
        FERRY_TRY(apply_pin(self, target, wanted));
    if (node_carries_state(self, target) && keep_beside_buffer(self, target))
        return FERRY_OK;
    if (target->pinned || (neighbour && offer(self, target, neighbour, "beside its input")))
        return FERRY_OK;
    if (!target->backend && target->custom &&
        offer(self, target, self->builtin, "its definition comes with a kernel"))
        return FERRY_OK;
    if (!target->backend && insist(self, target))
        return FERRY_OK;
    if (!target->backend && is_resumed_tail(self, target) &&
        offer(self, target, self->builtin, "its output shape depends on data"))
        return FERRY_OK;
    if (!target->backend)
        return FAIL(
            self->error, FERRY_UNSUPPORTED, "%s: %s",
            target->op && target->abi.differentiated
                ? "training needs its derivative, and no backend has a backward kernel for it"
                : "no backend in the list takes it",
            refusals.message);
    if (refusals.message[0])
        target->reason = pool_format(&self->plan->memory, "%s", refusals.message);
    return target->reason ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

static ferry_status check_tail_pin(compilation *self) {
    const plan *made = self->plan;
    const node *tail = &made->operators[made->end - made->first];
    pin wanted = node_pin(self, tail);
    if (wanted.strength < PIN_TYPE || wanted.backend == self->builtin)
        return FERRY_OK;
    return blame_node(self, tail,
                      FAIL(self->error, FERRY_UNSUPPORTED,
                           "it is pinned to %s, but only builtin can run it: %s",
                           wanted.backend->name, tail->reason));
}

ferry_status place_nodes(compilation *self) {
    const plan *made = self->plan;
    ferry_error *error = self->error;
    ferry_error all = {.status = FERRY_OK};
    backend **producers = POOL_NEW(&self->scratch, backend *, made->tensors.count);
    if (!producers)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < made->nodes.count && all.message[sizeof all.message / 2] == '\0'; i++) {
        node *target = made->nodes.items[i];
        FERRY_TRY(node_list_tensors(self, target));
        backend *neighbour = target->loss || target->is_view ? producers[target->inputs[0]] : NULL;
        ferry_status status = target->is_rewritten
                                  ? FERRY_OK
                                  : blame_node(self, target, place_node(self, target, neighbour));
        for (int32_t j = 0; j < target->output_count; j++)
            producers[target->outputs[j]] = target->backend;
        self->is_split |= target->backend != made->nodes.items[0]->backend;
        if (status != FERRY_OK && status != FERRY_UNSUPPORTED)
            return status;
        if (status != FERRY_OK && !strstr(all.message, error->message)) {
            error_append(&all, "%s%s", all.status == FERRY_OK ? "" : "; ", error->message);
            all.status = status;
        }
    }
    if (all.status != FERRY_OK)
        return FAIL(error, all.status, "%s", all.message);
    if (made->tail && !tail_only_shapes(made))
        FERRY_TRY(check_tail_pin(self));
    return self->is_split ? join_stranded_nodes(self) : FERRY_OK;
}

ferry_status choose_weight_owner(compilation *self, int32_t tensor, backend *preferred,
                                 backend **owner) {
    const ferry_training *training = &self->program->training;
    int32_t slots = optimizer_slot_count(training);
    ferry_apply_node apply = {
        .size = sizeof apply,
        .optimizer = training->optimizer,
        .weight = tensor,
        .gradient = tensor,
        .slots = {slots > 0 ? tensor : FERRY_NO_TENSOR, slots > 1 ? tensor : FERRY_NO_TENSOR}};
    node offered = {.abi = {.size = sizeof(ferry_node), .kind = FERRY_NODE_APPLY, .apply = &apply}};
    FERRY_TRY(node_list_tensors(self, &offered));
    const backend_set *set = &self->program->backends;
    bool is_placed = tensor_at(self, tensor)->weight->owner;
    ferry_claim claim;
    for (int32_t i = -1; i < set->listed.count; i++) {
        *owner = i < 0 ? preferred : set->listed.items[i];
        bool can_reach = !is_placed || backend_in_host_memory(*owner);
        if (can_reach && backend_claims(self, *owner, &offered, &claim))
            return FERRY_OK;
    }
    return FAIL(self->error, FERRY_UNSUPPORTED, "no backend has an optimizer for \"%.200s\"",
                tensor_at(self, tensor)->tensor.name);
}
