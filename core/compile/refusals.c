#include "compile/refusals.h"

static refusal describe(const backend *by, const node *at) {
    at = at->forward ? at->forward : at;
    return (refusal){.by = by,
                     .source = at->source,
                     .type = at->op ? (int32_t)at->op->type : INT32_MIN + (int32_t)at->abi.kind,
                     .is_rewritten = at->is_rewritten};
}

static refusal **list_of(const attempts *tries, const node *at) {
    return &tries->by_operator[at->op ? (at->op->index + 1) % tries->list_count : 0];
}

const refusal *refusal_find(const compilation *self, const backend *asked, const node *offered) {
    const attempts *tries = self->attempts;
    for (const refusal *known = tries->of_backends; known; known = known->next)
        if (known->by == asked)
            return known;
    if (!tries->by_operator)
        return NULL;
    const refusal like = describe(asked, offered);
    for (const refusal *known = *list_of(tries, offered); known; known = known->next)
        if (known->by == asked && known->source == like.source && known->type == like.type &&
            known->is_rewritten == like.is_rewritten)
            return known;
    return NULL;
}

static ferry_status prepend(compilation *self, refusal **list, refusal made, const char *why) {
    attempts *tries = self->attempts;
    made.next = *list;
    made.why = pool_format(&tries->memory, "%.300s", why);
    refusal *kept = made.why ? pool_copy(&tries->memory, &made, sizeof made) : NULL;
    if (!kept)
        return FAIL_NO_MEMORY(self->error);
    *list = kept;
    tries->refusal_count++;
    return FERRY_OK;
}

static ferry_status add(compilation *self, const backend *by, const node *at, bool is_choice,
                        const char *why) {
    attempts *tries = self->attempts;
    const refusal *known = refusal_find(self, by, at);
    if (known && (is_choice || !known->is_choice))
        return FERRY_OK;
    if (!tries->by_operator) {
        tries->list_count = self->plan->graph->operator_count + 1;
        if (!(tries->by_operator = POOL_NEW(&tries->memory, refusal *, tries->list_count)))
            return FAIL_NO_MEMORY(self->error);
    }
    refusal made = describe(by, at);
    made.is_choice = is_choice;
    return prepend(self, list_of(tries, at), made, why);
}

static ferry_status add_with_parts(compilation *self, const node *placed, bool with_parts,
                                   bool is_choice, const char *why) {
    const node *whole = placed->forward ? placed->forward : placed;
    for (int32_t i = 0; with_parts && i < whole->part_count; i++)
        FERRY_TRY(add(self, placed->backend, whole->parts[i], is_choice, why));
    return add(self, placed->backend, placed, is_choice, why);
}

/* A backend that cannot run a fused operator may still want its parts. */
ferry_status refusal_add(compilation *self, const node *placed, bool is_choice, const char *why) {
    return add_with_parts(self, placed, is_choice, is_choice, why);
}

static const char *explain(const compilation *self, const char *what, ferry_error *room) {
    error_write(room, FERRY_OK, "failed %s (%.200s)", what, self->error->message);
    return room->message;
}

ferry_status fail_node(compilation *self, const node *placed, bool with_parts) {
    ferry_error room;
    const char *why = explain(self, with_parts ? "to prepare its partition" : "at it", &room);
    return add_with_parts(self, placed, with_parts, false, why);
}

ferry_status fail_partition(compilation *self, const node *member) {
    for (int32_t i = 0; i < self->plan->nodes.count; i++) {
        const node *at = self->plan->nodes.items[i];
        if (at->backend == member->backend && at->partition == member->partition)
            FERRY_TRY(fail_node(self, at, true));
    }
    return FERRY_OK;
}

ferry_status fail_backend(compilation *self, const backend *culprit) {
    for (const refusal *known = self->attempts->of_backends; known; known = known->next)
        if (known->by == culprit)
            return FERRY_OK;
    ferry_error room;
    return prepend(self, &self->attempts->of_backends, (refusal){.by = culprit},
                   explain(self, "to prepare the plan", &room));
}

/* A wrong option, or a host that is out of memory, would fail the next backend too. */
bool next_backend_may_help(const compilation *self, ferry_status status) {
    const backend *culprit = self->culprit;
    return culprit && culprit != self->builtin && self->program->backends.listed.count > 1 &&
           status != FERRY_BAD_ARGUMENT && status != FERRY_CANCELLED &&
           !(status == FERRY_NO_MEMORY && backend_in_host_memory(culprit));
}
