/* Decides between a fused operator and its parts. The whole goes to a backend only if that takes no
 * part away from where a pin or the user's order would have put it. */
#include "compile/rewrite/rule.h"

/* A backend that is not listed comes after all that are. */
static int32_t rank_of(const backend_set *set, const backend *asked) {
    int32_t rank = 0;
    while (rank < set->listed.count && set->listed.items[rank] != asked)
        rank++;
    return rank;
}

static bool takes_all(const rewriting *self, backend *asked) {
    for (int32_t i = 0; i < self->added_count; i++)
        if (!backend_claims(self->compilation, asked, self->added[i], &self->added[i]->claim))
            return false;
    return true;
}

static backend *find_taker(const rewriting *self, node *const *parts, int32_t count, bool *pinned) {
    const backend_set *set = &self->compilation->program->backends;
    backend *wanted = NULL;
    for (int32_t i = 0; i < count; i++) {
        backend *own = node_pin(self->compilation, parts[i]).backend;
        if (own && wanted && own != wanted)
            return NULL;
        wanted = own ? own : wanted;
    }
    *pinned = wanted;
    if (wanted)
        return takes_all(self, wanted) ? wanted : NULL;
    for (int32_t i = 0; i < set->listed.count; i++)
        if (takes_all(self, set->listed.items[i]))
            return set->listed.items[i];
    return NULL;
}

/* Moves an added node from the scratch pool into the plan. */
static ferry_status keep(compilation *self, node **added) {
    pool *memory = &self->plan->memory;
    const node *draft = *added;
    node *kept = pool_copy(memory, draft, sizeof *draft);
    ferry_operator *op = pool_copy(memory, draft->op, sizeof *op);
    int32_t *ids = pool_copy(memory, draft->inputs, (size_t)(draft->input_count + 1) * sizeof *ids);
    if (!kept || !op || !ids)
        return FAIL_NO_MEMORY(self->error);
    kept->abi.op = kept->op = op;
    op->inputs = kept->inputs = ids;
    op->outputs = kept->outputs = ids + draft->input_count;
    *added = kept;
    return FERRY_OK;
}

static ferry_status assign(rewriting *self, backend *taker, bool pinned, node *const *parts,
                           int32_t count) {
    compilation *c = self->compilation;
    for (int32_t i = 0; i < self->added_count; i++) {
        bool is_whole = self->added[i] == self->whole;
        FERRY_TRY(keep(c, &self->added[i]));
        self->whole = is_whole ? self->added[i] : self->whole;
        self->added[i]->backend = taker;
        /* What prepares the operands stays with the operator. */
        self->added[i]->pinned = pinned || self->added_count > 1;
    }
    self->whole->part_count = count;
    self->whole->parts = pool_copy(&c->plan->memory, parts, (size_t)count * sizeof(node *));
    for (int32_t i = 0; i < count; i++)
        parts[i]->whole = self->whole;
    return self->whole->parts ? FERRY_OK : FAIL_NO_MEMORY(c->error);
}

ferry_status rewrite_offer(rewriting *self, node *const *parts, int32_t part_count, bool *taken) {
    compilation *c = self->compilation;
    const backend_set *set = &c->program->backends;
    bool pinned = false;
    for (int32_t i = 0; i < self->added_count; i++) {
        FERRY_TRY(node_list_tensors(c, self->added[i]));
        FERRY_TRY(node_show_constants(c, self->added[i]));
    }
    backend *taker = find_taker(self, parts, part_count, &pinned);
    if (!taker)
        return FERRY_OK;
    const char *reasons[MOST_PARTS];
    uint32_t candidates[MOST_PARTS];
    for (int32_t i = 0; i < part_count; i++) {
        node alone = *parts[i];
        FERRY_TRY(node_list_tensors(c, &alone));
        ferry_status status = place_node(c, &alone, NULL);
        if (status == FERRY_NO_MEMORY)
            return status;
        /* A reshape is no work, so a backend that takes only that loses nothing. */
        bool is_work =
            !alone.is_view && !(operator_find(alone.op->type)->traits & OPERATOR_RESHAPES);
        if (is_work && !node_pin(c, &alone).backend &&
            rank_of(set, alone.backend) < rank_of(set, taker))
            return FERRY_OK;
        reasons[i] = status == FERRY_OK && alone.backend == taker ? alone.reason
                                                                  : "it takes the fused operator";
        candidates[i] = alone.candidates;
    }
    for (int32_t i = 0; i < part_count; i++) {
        parts[i]->reason = reasons[i];
        parts[i]->candidates = candidates[i];
    }
    *taken = true;
    return assign(self, taker, pinned, parts, part_count);
}
