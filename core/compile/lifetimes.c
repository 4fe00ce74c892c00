/* Plans memory from the steps: when each tensor lives, which can be overwritten in place, and
 * where each lies in its home's arena. */
#include "compile/passes.h"

#include "compile/offsets.h"

/* By the tensor that others are aliases of; -1 for one that no step touches. */
typedef struct lifetimes {
    compilation *compilation;
    int32_t *first, *last;
    LIST(int32_t) born;    /* those in an arena, in the order of `first` */
    LIST(int32_t) slotted; /* the tensors that lie in a slot, aliases too */
} lifetimes;

static void blame_writer(compilation *self, int32_t id) {
    self->culprit = tensor_at(self, id)->owner;
    for (int32_t index = 0; index < self->plan->nodes.count; index++) {
        const node *at = self->plan->nodes.items[index];
        for (int32_t i = 0; at->backend == self->culprit && i < at->abi.write_count; i++)
            if (at->abi.writes[i] == id)
                self->culprit_node = at;
    }
}

static ferry_status touch(lifetimes *self, int32_t id, int32_t step, bool written) {
    compilation *c = self->compilation;
    if (id == FERRY_NO_TENSOR)
        return FERRY_OK;
    int32_t root = plan_root(c->plan, id);
    plan_tensor *held = tensor_at(c, root);
    bool is_computed = held->storage == STORAGE_ARENA || held->storage == STORAGE_RESULT;
    if (self->first[root] < 0 && is_computed && !written) {
        blame_writer(c, root);
        return FAIL(c->error, FERRY_BACKEND_ERROR, "\"%.200s\" is read before any step writes it",
                    held->tensor.name);
    }
    if (self->first[root] < 0) {
        self->first[root] = held->born_at = step;
        if (held->storage == STORAGE_ARENA && !LIST_PUSH(&c->scratch, self->born, root))
            return FAIL_NO_MEMORY(c->error);
    }
    self->last[root] = step;
    return FERRY_OK;
}

static ferry_status find_lifetimes(lifetimes *self) {
    const plan *made = self->compilation->plan;
    for (int32_t index = 0; index < made->steps.count; index++) {
        const step_details *details = made->steps.items[index].details;
        const ferry_step *step = &details->declared;
        FERRY_TRY(touch(self, details->scratch, index, true));
        for (int32_t i = 0; i < step->write_count; i++)
            FERRY_TRY(touch(self, step->writes[i], index, true));
        for (int32_t i = 0; i < step->read_count; i++)
            FERRY_TRY(touch(self, step->reads[i], index, false));
    }
    return FERRY_OK;
}

static void keep_until(lifetimes *self, const int32_t *ids, int32_t count, int32_t step) {
    for (int32_t i = 0; i < count; i++) {
        int32_t root = ids[i] < 0 ? -1 : plan_root(self->compilation->plan, ids[i]);
        if (root >= 0 && self->last[root] < step)
            self->last[root] = step;
    }
}

/* A device in host memory may touch its job's tensors at any time until it is awaited. */
static void outlast_jobs(lifetimes *self) {
    const plan *made = self->compilation->plan;
    for (int32_t i = 0; i < made->jobs.count; i++) {
        const device_job job = made->jobs.items[i];
        if (!backend_in_host_memory(job.device) || job.awaited_at == job.end)
            continue;
        for (int32_t index = job.first; index < job.end; index++) {
            const step_details *details = made->steps.items[index].details;
            const ferry_step *step = &details->declared;
            keep_until(self, &details->scratch, 1, job.awaited_at);
            keep_until(self, step->reads, step->read_count, job.awaited_at);
            keep_until(self, step->writes, step->write_count, job.awaited_at);
        }
    }
}

/* A tensor takes the room of the largest of its aliases. */
static ferry_status measure_tensors(lifetimes *self) {
    compilation *c = self->compilation;
    const plan *made = c->plan;
    for (int32_t id = 0; id < made->tensors.count; id++) {
        const plan_tensor *held = plan_tensor_at(made, id);
        plan_tensor *root = plan_tensor_at(made, plan_root(made, id));
        if (root->storage >= STORAGE_GIVEN && !LIST_PUSH(&c->scratch, self->slotted, id))
            return FAIL_NO_MEMORY(c->error);
        if (root->storage != STORAGE_ARENA)
            continue;
        size_t bytes =
            held->bytes ? held->bytes : backend_tensor_bytes(held->owner->home, &held->tensor);
        root->bytes = bytes > root->bytes ? bytes : root->bytes;
    }
    return FERRY_OK;
}

static void reuse_a_read(lifetimes *self, const ferry_step *step, int32_t index) {
    const plan *made = self->compilation->plan;
    int32_t result = plan_root(made, step->writes[0]);
    plan_tensor *written = plan_tensor_at(made, result);
    if (written->storage != STORAGE_ARENA || self->first[result] != index)
        return;
    for (int32_t i = 0; i < step->read_count; i++) {
        if (!step_can_overwrite(made, step, i))
            continue;
        int32_t root = plan_root(made, step->reads[i]);
        const plan_tensor *read = plan_tensor_at(made, root);
        if (read->storage != STORAGE_ARENA || self->last[root] != index ||
            read->bytes != written->bytes)
            continue;
        written->alias = root;
        self->last[root] = self->last[result];
        return;
    }
}

static ferry_status plan_arena(lifetimes *self, backend *home) {
    compilation *c = self->compilation;
    interval *intervals = POOL_NEW(&c->scratch, interval, self->born.count);
    plan_tensor **members = POOL_NEW(&c->scratch, plan_tensor *, self->born.count);
    if (!intervals || !members)
        return FAIL_NO_MEMORY(c->error);
    size_t alignment = home->builder.alignment;
    size_t guard = c->program->backends.settings.options.check_backends ? alignment : 0;
    size_t block = backend_block_bytes(home);
    int32_t count = 0;
    for (int32_t i = 0; i < self->born.count; i++) {
        int32_t id = self->born.items[i];
        plan_tensor *held = members[count] = tensor_at(c, id);
        if (held->alias >= 0 || held->owner->home != home)
            continue;
        size_t bytes =
            held->bytes <= FERRY_MAX_ARENA_BYTES ? held->bytes : FERRY_MAX_ARENA_BYTES + 1;
        bytes = align_up(bytes ? bytes : 1, alignment) + 2 * guard;
        if (bytes > block && bytes <= FERRY_MAX_ARENA_BYTES) {
            c->culprit = home;
            return FAIL(c->error, FERRY_BACKEND_ERROR, "%zu bytes pass its largest block", bytes);
        }
        intervals[count++] = (interval){self->first[id], self->last[id], bytes};
    }
    arena_size size = {0};
    if (count == 0)
        return FERRY_OK;
    if (!offsets_plan(&c->scratch, intervals, count, block, &size))
        return FAIL_NO_MEMORY(c->error);
    if (size.bytes > FERRY_MAX_ARENA_BYTES)
        return FAIL(c->error, FERRY_OVER_LIMIT,
                    "the tensors need an arena of %llu bytes or more, and the limit is %llu",
                    (unsigned long long)size.bytes, FERRY_MAX_ARENA_BYTES);
    for (int32_t i = 0; i < count; i++)
        members[i]->buffer.offset = (size_t)intervals[i].offset + guard;
    arena_need need = {home, (size_t)size.bytes, (size_t)size.peak_live_bytes};
    return LIST_PUSH(&c->plan->memory, c->plan->arenas, need) ? FERRY_OK : FAIL_NO_MEMORY(c->error);
}

/* Aliases come last, when their slots have been filled. */
static ferry_status list_slots(lifetimes *self, bool aliases) {
    compilation *c = self->compilation;
    plan *made = c->plan;
    for (int32_t i = 0; i < self->slotted.count; i++) {
        int32_t id = self->slotted.items[i];
        int32_t root = plan_root(made, id);
        const plan_tensor *held = tensor_at(c, root);
        if ((root != id) != aliases || (held->storage == STORAGE_GIVEN && self->first[root] < 0))
            continue;
        if (held->storage == STORAGE_RESULT && self->first[root] < 0) {
            blame_writer(c, root);
            return FAIL(c->error, FERRY_BACKEND_ERROR, "no step writes \"%.200s\"",
                        held->tensor.name);
        }
        /* A buffer on a device has no slot. */
        if (!backend_in_host_memory(held->owner) && held->storage != STORAGE_VARIABLE)
            continue;
        slot_binding binding = {id, held->slot, aliases ? STORAGE_GIVEN : held->storage};
        if (!LIST_PUSH(&made->memory, made->slots, binding))
            return FAIL_NO_MEMORY(c->error);
    }
    return FERRY_OK;
}

ferry_status plan_memory(compilation *self) {
    plan *made = self->plan;
    lifetimes lives = {self, tensor_table(self), tensor_table(self)};
    made->buffers = POOL_NEW(&made->memory, ferry_buffer, made->tensors.count);
    if (!lives.first || !lives.last || !made->buffers)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(find_lifetimes(&lives));
    outlast_jobs(&lives);
    FERRY_TRY(measure_tensors(&lives));
    for (int32_t index = 0; index < made->steps.count; index++) {
        const ferry_step *step = &made->steps.items[index].details->declared;
        if (step->reusable_reads > 0 && step->write_count > 0 && step->writes[0] >= 0)
            reuse_a_read(&lives, step, index);
    }
    const backend_set *set = &self->program->backends;
    for (int32_t i = 0; i < set->loaded.count; i++)
        if (set->loaded.items[i]->home == set->loaded.items[i])
            FERRY_TRY(plan_arena(&lives, set->loaded.items[i]));
    FERRY_TRY(list_slots(&lives, false));
    return list_slots(&lives, true);
}
