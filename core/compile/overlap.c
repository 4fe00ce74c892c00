/* Finds how long each device can be left to work while the host goes on with later steps.
 *
 * A device with `wait` and memory of its own needs nothing from here: its registry waits for it.
 * One whose steps block is given them on another thread, until something else would call it. One
 * that works in host memory is awaited before another step touches what it writes, or writes what
 * it reads. */
#include "compile/passes.h"

typedef struct hazards {
    const plan *plan;
    int32_t *twins;          /* by tensor: the old value of a state, for its new one; or -1 */
    int32_t *read, *written; /* by tensor: the first step of the last job that did so */
    const device_job *job;
} hazards;

static int32_t memory_of(const hazards *self, int32_t id) {
    int32_t root = plan_root(self->plan, id);
    return self->twins[root] < 0 ? root : self->twins[root];
}

static void pair_states(const hazards *self) {
    const plan *made = self->plan;
    for (int32_t i = 0; made->bindings && i < made->graph->output_count; i++) {
        const port_binding *port = &made->bindings[made->graph->input_count + i];
        int32_t old = port->other_end < 0 ? -1 : made->bindings[port->other_end].tensor;
        if (old >= 0 && port->tensor >= 0)
            self->twins[plan_root(made, port->tensor)] = plan_root(made, old);
    }
}

static void mark(const hazards *self, int32_t *table, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] != FERRY_NO_TENSOR)
            table[memory_of(self, ids[i])] = self->job->first;
}

static bool clashes(const hazards *self, const int32_t *ids, int32_t count, bool writes) {
    const device_job *job = self->job;
    for (int32_t i = 0; i < count; i++) {
        if (ids[i] == FERRY_NO_TENSOR)
            continue;
        int32_t memory = memory_of(self, ids[i]);
        if (plan_tensor_at(self->plan, ids[i])->owner->home == job->device ||
            self->written[memory] == job->first || (writes && self->read[memory] == job->first))
            return true;
    }
    return false;
}

static bool needs_jobs(const backend *device) {
    return backend_blocks(device) || (device->tables.wait && backend_in_host_memory(device));
}

static const node *first_node(const plan_step *step) {
    return step->details->declared.node_count ? step->details->nodes[0] : NULL;
}

/* The end of what the host begins in one go: a step, or a device's steps in one round. */
static int32_t find_end(const plan *made, int32_t first) {
    const plan_step *steps = made->steps.items;
    const node *before = NULL;
    if (!needs_jobs(steps[first].backend))
        return first + 1;
    int32_t end = first;
    for (; end < made->steps.count && steps[end].backend == steps[first].backend; end++) {
        const node *at = first_node(&steps[end]);
        if (at && before && at->round != before->round)
            break;
        before = at ? at : before;
    }
    return end;
}

static bool must_wait(const hazards *self, int32_t first, int32_t end) {
    for (int32_t index = first; index < end; index++) {
        const plan_step *later = &self->plan->steps.items[index];
        const ferry_step *step = &later->details->declared;
        if (later->backend == self->job->device ||
            clashes(self, step->reads, step->read_count, false) ||
            clashes(self, step->writes, step->write_count, true))
            return true;
    }
    return false;
}

/* The first step that must wait for the job; or its end, if nothing is computed before that. */
static int32_t find_need(const hazards *self) {
    const device_job *job = self->job;
    const plan *made = self->plan;
    for (int32_t index = job->first; index < job->end; index++) {
        const ferry_step *step = &made->steps.items[index].details->declared;
        mark(self, self->read, step->reads, step->read_count);
        mark(self, self->written, step->writes, step->write_count);
    }
    bool computes = false;
    int32_t index = job->end;
    while (index < made->steps.count) {
        const int32_t end = find_end(made, index);
        if (must_wait(self, index, end))
            break;
        const node *at = first_node(&made->steps.items[index]);
        computes |= !at || !at->permute;
        index = end;
    }
    return computes ? index : job->end;
}

static ferry_status add_job(compilation *self, hazards *known, device_job job) {
    if (!known->twins) {
        *known = (hazards){self->plan, tensor_table(self), tensor_table(self), tensor_table(self)};
        if (!known->twins || !known->read || !known->written)
            return FAIL_NO_MEMORY(self->error);
        pair_states(known);
    }
    known->job = &job;
    /* In training, several tensors may lie in one weight. */
    bool is_traced = !self->program->trains || !backend_in_host_memory(job.device);
    job.awaited_at = is_traced ? find_need(known) : job.end;
    known->job = NULL;
    if (job.awaited_at == job.end && backend_blocks(job.device))
        return FERRY_OK;
    return LIST_PUSH(&self->plan->memory, self->plan->jobs, job) ? FERRY_OK
                                                                 : FAIL_NO_MEMORY(self->error);
}

ferry_status find_overlaps(compilation *self) {
    const plan *made = self->plan;
    hazards known = {0};
    for (int32_t first = 0, end = 0; first < made->steps.count; first = end) {
        backend *device = made->steps.items[first].backend;
        end = find_end(made, first);
        if (needs_jobs(device))
            FERRY_TRY(add_job(self, &known, (device_job){device, first, end}));
    }
    return FERRY_OK;
}
