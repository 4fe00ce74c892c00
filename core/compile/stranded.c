/* The one exception to the user's order: reshapes and elementwise operators that would be stranded
 * between another backend's partitions join them, since two permutes cost more than they do. */
#include "compile/passes.h"

/* Connected light nodes on one backend, which move together or not at all. */
typedef struct island {
    int32_t leader;
    backend *around;
    bool fed, drained, stays;
} island;

static bool is_light(const node *at) {
    return at->op && !at->pinned &&
           operator_find(at->op->type)->traits & (OPERATOR_RESHAPES | OPERATOR_ELEMENTWISE);
}

static island *island_of(island *islands, int32_t index) {
    while (islands[index].leader != index)
        index = islands[index].leader = islands[islands[index].leader].leader;
    return &islands[index];
}

static void join_edge(island *islands, node *const *nodes, int32_t from, int32_t to) {
    if (is_light(nodes[from]) && is_light(nodes[to]) && nodes[from]->backend == nodes[to]->backend)
        island_of(islands, to)->leader = island_of(islands, from)->leader;
}

static void note_neighbour(island *shore, backend *neighbour) {
    shore->stays |= shore->around && shore->around != neighbour;
    shore->around = neighbour;
}

static void survey_edge(island *islands, node *const *nodes, int32_t from, int32_t to) {
    island *source = island_of(islands, from);
    island *destination = island_of(islands, to);
    if (source == destination)
        return;
    note_neighbour(source, nodes[to]->backend);
    note_neighbour(destination, nodes[from]->backend);
    source->drained = destination->fed = true;
    /* Two islands side by side would swap places. */
    if (is_light(nodes[from]) && is_light(nodes[to]))
        (source->leader < destination->leader ? destination : source)->stays = true;
}

static void visit_edges(const plan *made, const int32_t *producers, island *islands,
                        void (*visit)(island *, node *const *, int32_t, int32_t)) {
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const node *at = made->nodes.items[index];
        for (int32_t i = 0; i < at->input_count; i++)
            if (at->inputs[i] >= 0 && producers[at->inputs[i]] >= 0)
                visit(islands, made->nodes.items, producers[at->inputs[i]], index);
    }
}

static bool may_move(const island *shore, const node *member) {
    return is_light(member) && !shore->stays && shore->fed && shore->drained &&
           shore->around != member->backend;
}

ferry_status join_stranded_nodes(compilation *self) {
    const plan *made = self->plan;
    const backend_set *set = &self->program->backends;
    int32_t *producers = tensor_table(self);
    island *islands = POOL_NEW(&self->scratch, island, made->nodes.count);
    if (!producers || !islands)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const node *at = made->nodes.items[index];
        islands[index].leader = index;
        for (int32_t i = 0; i < at->output_count; i++)
            producers[at->outputs[i]] = index;
    }
    visit_edges(made, producers, islands, join_edge);
    visit_edges(made, producers, islands, survey_edge);
    for (int32_t index = 0; index < made->nodes.count; index++) {
        island *shore = island_of(islands, index);
        const node *at = made->nodes.items[index];
        ferry_claim claim;
        shore->stays |= !may_move(shore, at) || shore->around == set->builtin ||
                        !backend_claims(self, shore->around, at, &claim);
    }
    for (int32_t index = 0; index < made->nodes.count; index++) {
        const island *shore = island_of(islands, index);
        node *at = made->nodes.items[index];
        ferry_claim claim;
        if (shore->stays || !backend_claims(self, shore->around, at, &claim))
            continue;
        at->backend = shore->around;
        at->claim = claim;
        at->reason = "it joins its neighbours, between which it would be stranded";
    }
    return FERRY_OK;
}
