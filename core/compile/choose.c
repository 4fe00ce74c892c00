/* Shows the whole graph to each backend that asks to see it, and notes the nodes that it gives up.
 */
#include "compile/edges.h"
#include "compile/refusals.h"
#include "compile/rewrite/operands.h"

typedef struct choice {
    ferry_choice abi; /* first, so that a service finds the rest from it */
    compilation *compilation;
    backend *chooser;
    ferry_status status; /* the first failure of a service */
} choice;

/* NULL unless the node is the chooser's to give up. */
static const node *own_node(const choice *self, int32_t position) {
    const plan *made = self->compilation->plan;
    const node *at =
        position >= 0 && position < made->nodes.count ? made->nodes.items[position] : NULL;
    return at && at->backend == self->chooser && self->status == FERRY_OK ? at : NULL;
}

/* Whether it is not pinned, and has somewhere else to go. Any copy costs less than builtin. */
static bool is_free(const choice *self, const node *at) {
    const backend_set *set = &self->compilation->program->backends;
    uint32_t others = at->candidates;
    for (int32_t i = 0; i < set->listed.count; i++)
        if (set->listed.items[i] == self->chooser || set->listed.items[i] == set->builtin)
            others &= ~position_bit(i);
    return others && !at->pinned && !node_pin(self->compilation, at).backend;
}

static void decline(ferry_choice *abi, int32_t position, const char *why) {
    choice *self = (choice *)abi;
    const node *at = own_node(self, position);
    if (!at || self->compilation->attempts->count >= PATIENT_TRIES)
        return;
    /* What prepares the operands of a fused operator goes with it. */
    bool can_go = at->is_rewritten ? at->part_count > 0 : is_free(self, at);
    for (int32_t i = 0; i < at->part_count; i++)
        can_go = can_go && is_free(self, at->parts[i]);
    if (can_go)
        self->status = refusal_add(self->compilation, at, true, why ? why : "declines it");
}

static void refuse(ferry_choice *abi, int32_t position, const char *why) {
    choice *self = (choice *)abi;
    compilation *c = self->compilation;
    const node *at = own_node(self, position);
    if (at && c->attempts->count >= 2 * PATIENT_TRIES)
        self->status = FAIL(c->error, FERRY_BACKEND_ERROR, "it does not settle on a choice");
    else if (at)
        self->status = refusal_add(c, at, false, why ? why : "does not take it");
}

static ferry_status show_nodes(choice *self) {
    compilation *c = self->compilation;
    const plan *made = c->plan;
    const ferry_node **nodes = POOL_NEW(&c->scratch, const ferry_node *, made->nodes.count);
    if (!nodes)
        return FAIL_NO_MEMORY(c->error);
    for (int32_t i = 0; i < made->nodes.count; i++) {
        reordered_node room, *kept = NULL;
        nodes[i] = node_as_offered(made->nodes.items[i], self->chooser, &room);
        if (nodes[i] != &room.abi)
            continue;
        if (!(kept = POOL_NEW(&c->scratch, reordered_node, 1)))
            return FAIL_NO_MEMORY(c->error);
        nodes[i] = node_as_offered(made->nodes.items[i], self->chooser, kept);
    }
    usage *usages = count_usages(c);
    if (!usages)
        return FAIL_NO_MEMORY(c->error);
    edges whole;
    FERRY_TRY(find_edges(c, usages, 0, made->nodes.count, &whole));
    self->abi = (ferry_choice){.size = sizeof self->abi,
                               .host = &self->chooser->host,
                               .node_count = made->nodes.count,
                               .tensor_count = made->tensors.count,
                               .input_count = whole.inputs.count,
                               .output_count = whole.outputs.count,
                               .nodes = nodes,
                               .tensors = plan_tensor_list(made),
                               .inputs = whole.inputs.items,
                               .outputs = whole.outputs.items,
                               .decline = decline,
                               .refuse = refuse};
    return FERRY_OK;
}

static ferry_status show_pieces(choice *self) {
    compilation *c = self->compilation;
    node *const *nodes = c->plan->nodes.items;
    const int32_t count = c->plan->nodes.count;
    const ferry_piece **pieces = POOL_NEW(&c->scratch, const ferry_piece *, count);
    int32_t *positions = POOL_NEW(&c->scratch, int32_t, count);
    int32_t *node_pieces = POOL_NEW(&c->scratch, int32_t, count);
    usage *usages = count_usages(c);
    if (!pieces || !positions || !node_pieces || !usages)
        return FAIL_NO_MEMORY(c->error);
    self->abi.pieces = pieces;
    self->abi.node_pieces = node_pieces;
    for (int32_t first = 0, end = 0; first < count; first = end) {
        const bool is_own = nodes[first]->backend == self->chooser;
        for (; end < count && nodes[end]->backend == nodes[first]->backend &&
               nodes[end]->round == nodes[first]->round;
             end++) {
            positions[end] = end;
            node_pieces[end] = is_own ? self->abi.piece_count : -1;
        }
        if (!is_own)
            continue;
        edges found;
        FERRY_TRY(find_edges(c, usages, first, end, &found));
        const ferry_piece piece = {sizeof piece,        end - first,       found.inputs.count,
                                   found.outputs.count, positions + first, found.inputs.items,
                                   found.outputs.items};
        if (!(pieces[self->abi.piece_count++] = pool_copy(&c->scratch, &piece, sizeof piece)))
            return FAIL_NO_MEMORY(c->error);
    }
    return FERRY_OK;
}

static bool has_nodes(const plan *made, const backend *asked) {
    for (int32_t i = 0; i < made->nodes.count; i++)
        if (made->nodes.items[i]->backend == asked)
            return true;
    return false;
}

static ferry_status ask(compilation *self, backend *chooser) {
    choice asked = {.compilation = self, .chooser = chooser};
    FERRY_TRY(show_nodes(&asked));
    FERRY_TRY(show_pieces(&asked));
    self->culprit = chooser;
    FERRY_TRY(backend_result(chooser, chooser->generator.choose(chooser->context, &asked.abi),
                             self->error));
    FERRY_TRY(asked.status);
    self->culprit = NULL;
    return FERRY_OK;
}

/* What one backend gives up changes the pieces of those after it, so they wait for the next try. */
ferry_status let_backends_choose(compilation *self) {
    const backend_set *set = &self->program->backends;
    const int32_t known = self->attempts->refusal_count;
    for (int32_t i = 0; i < set->loaded.count && !self->starts_again; i++) {
        backend *chooser = set->loaded.items[i];
        if (chooser->generator.choose && has_nodes(self->plan, chooser))
            FERRY_TRY(ask(self, chooser));
        self->starts_again = self->attempts->refusal_count > known;
    }
    return FERRY_OK;
}
