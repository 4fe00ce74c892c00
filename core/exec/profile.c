#include "exec/profile.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"

#include <string.h>

enum { FIRST_BUCKETS = 64, CLOCK_TRIALS = 8, CLOCK_READINGS = 16 };

void profile_set_root(profile *self, const plan *first) {
    uint64_t root = hash_word(hash_word(1, first->request.mode), first->request.from_features);
    for (int32_t i = 0; i < first->received_count; i++) {
        const ferry_shape *shape = &plan_tensor_at(first, first->received[i])->tensor.shape;
        root = hash_bytes(root, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    }
    self->root = root;
}

void profile_clear(profile *self) {
    pool_release(&self->memory);
    *self = (profile){.on = self->on, .memory = self->memory};
}

void profile_resume(profile *self) {
    uint64_t least = UINT64_MAX;
    for (int trial = 0; trial < CLOCK_TRIALS; trial++) {
        uint64_t start = clock_nanoseconds(), end = start;
        for (int i = 0; i < CLOCK_READINGS; i++)
            end = clock_nanoseconds();
        least = end - start < least ? end - start : least;
    }
    self->clock_cost = least / CLOCK_READINGS;
    self->on = true;
}

/* Keeps the profile's own work out of the time of the loop or branch that it is done in. */
static void count_since(profile *self, uint64_t start) {
    self->nanoseconds += clock_nanoseconds() - start + self->clock_cost;
}

static const node *tail_of(const plan *stage) {
    return &stage->operators[stage->end - stage->first];
}

static const node *computed_by(const node *at) {
    return at->forward ? at->forward : at;
}

/* Each of the file's operators once, however many nodes lie in it. */
static void list_operator(const node *at, int32_t *indices, int32_t *count) {
    enum { FURTHEST = 64 };
    for (int32_t i = *count - 1; at->op && i >= 0 && i >= *count - FURTHEST; i--)
        if (indices[i] == at->op->index)
            return;
    if (at->op)
        indices[(*count)++] = at->op->index;
}

ferry_status step_describe(const plan *stage, int32_t index, pool *memory,
                           ferry_step_report *report, ferry_error *error) {
    const plan_step *step = index < stage->steps.count ? &stage->steps.items[index] : NULL;
    const node *tail = step ? NULL : tail_of(stage);
    const node *const *nodes = step ? (const node *const *)step->details->nodes : &tail;
    int32_t count = step ? step->details->declared.node_count : 1;
    int32_t room = count;
    for (int32_t i = 0; i < count; i++)
        room += computed_by(nodes[i])->part_count;
    int32_t *indices = POOL_NEW(memory, int32_t, room);
    *report = (ferry_step_report){
        .size = sizeof *report,
        .subgraph = stage->subgraph,
        .backend = (step ? step->backend : tail->backend)->name,
        .kernel = pool_format(memory, "%s", step ? step->details->declared.kernel : tail->kernel),
        .phase = step ? step_phase(step) : "forward",
        .operators = indices};
    if (!indices || !report->kernel)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < count; i++) {
        const node *whole = computed_by(nodes[i]);
        list_operator(nodes[i], indices, &report->operator_count);
        for (int32_t k = 0; k < whole->part_count; k++)
            list_operator(whole->parts[k], indices, &report->operator_count);
    }
    const permute_layer *layer = count ? nodes[0]->permute : NULL;
    for (int32_t i = 0; layer && i < layer->pairs.count; i++)
        report->moved_bytes += ferry_tensor_bytes(layer->pairs.items[i].to.tensor);
    return FERRY_OK;
}

/* What makes steps of two plans the same one. Never 0. */
static uint64_t identity_of(const plan *stage, int32_t index) {
    uint64_t place = hash_word(hash_word(1, (uint64_t)stage->subgraph), (uint64_t)stage->first);
    place = hash_word(hash_word(place, (uint64_t)stage->depth), (uint64_t)stage->request.mode);
    if (index == stage->steps.count)
        return place | 1U;
    const plan_step *step = &stage->steps.items[index];
    step_details *details = step->details;
    if (details->identity)
        return details->identity;
    uint64_t hash = hash_word(hash_word(place, (uint64_t)index), (uintptr_t)step->backend);
    hash = hash_bytes(hash, details->declared.kernel, strlen(details->declared.kernel));
    for (int32_t i = 0; i < details->declared.node_count; i++)
        if (details->nodes[i]->op)
            hash = hash_word(hash, (uint64_t)details->nodes[i]->op->index);
    return details->identity = hash | 1U;
}

static profile_entry **bucket_of(const profile *self, uint64_t key) {
    return &self->buckets[key >> 32U & (self->bucket_count - 1)];
}

profile_entry *profile_find(const profile *self, const plan *stage, int32_t index) {
    if (!self->buckets)
        return NULL;
    uint64_t key = identity_of(stage, index) ^ self->root;
    profile_entry *entry = *bucket_of(self, key);
    while (entry && entry->key != key)
        entry = entry->next_alike;
    return entry;
}

static void link_entry(profile *self, profile_entry *entry) {
    entry->next_alike = *bucket_of(self, entry->key);
    *bucket_of(self, entry->key) = entry;
}

static bool make_room(profile *self) {
    if ((size_t)self->entries.count < self->bucket_count)
        return true;
    size_t count = self->bucket_count ? 2 * self->bucket_count : FIRST_BUCKETS;
    profile_entry **buckets = POOL_NEW(&self->memory, profile_entry *, count);
    if (!buckets)
        return false;
    self->buckets = buckets;
    self->bucket_count = count;
    for (int32_t i = 0; i < self->entries.count; i++)
        link_entry(self, self->entries.items[i]);
    return true;
}

static ferry_status add_entry(profile *self, const plan *stage, int32_t index,
                              profile_entry **result, ferry_error *error) {
    profile_entry *entry = POOL_NEW(&self->memory, profile_entry, 1);
    if (!entry || !make_room(self))
        return FAIL_NO_MEMORY(error);
    FERRY_TRY(step_describe(stage, index, &self->memory, &entry->report, error));
    if (!LIST_PUSH(&self->memory, self->entries, entry))
        return FAIL_NO_MEMORY(error);
    entry->key = identity_of(stage, index) ^ self->root;
    entry->root = self->root;
    link_entry(self, entry);
    *result = entry;
    return FERRY_OK;
}

ferry_status profile_prepare(profile *self, const plan *stage, ferry_error *error) {
    uint64_t start = clock_nanoseconds();
    for (int32_t i = 0; i < stage->steps.count + (stage->tail != NULL); i++) {
        profile_entry *entry = profile_find(self, stage, i);
        if (!entry)
            FERRY_TRY(add_entry(self, stage, i, &entry, error));
    }
    count_since(self, start);
    return FERRY_OK;
}

void profile_add(profile *self, const plan *stage, int32_t index, uint64_t start, uint64_t end,
                 bool is_run) {
    profile_entry *entry = profile_find(self, stage, index);
    if (!entry)
        return;
    ferry_step_report *times = &entry->report;
    double ms = end > start + self->clock_cost ? (double)(end - start - self->clock_cost) / 1e6 : 0;
    if (is_run && (times->timed_runs++ == 0 || ms < times->min_ms))
        times->min_ms = ms;
    times->total_ms += ms;
    count_since(self, start);
}
