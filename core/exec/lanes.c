/* Walks a plan whose devices work beside each other. A lane holds the job that one of them is busy
 * with, and the thread for it if its steps block. */
#include "exec/executor.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "base/job_thread.h"

typedef struct lane {
    struct lane *next;
    backend *device;
    job_thread thread;
    const plan *stage;
    const device_job *job; /* NULL while it is idle */
    int32_t first, end;
    ferry_status status;
    ferry_error error;
    ferry_error failure; /* for host->fail(), while other backends may fail too */
} lane;

static lane *find_lane(const executor *self, const backend *device) {
    lane *found = self->lanes;
    while (found && found->device != device)
        found = found->next;
    return found;
}

ferry_status executor_make_lanes(executor *self, const plan *stage, ferry_error *error) {
    for (int32_t i = 0; i < stage->jobs.count; i++) {
        backend *device = stage->jobs.items[i].device;
        if (find_lane(self, device))
            continue;
        lane *made = POOL_NEW(&self->program.backends.memory, lane, 1);
        if (!made)
            return FAIL_NO_MEMORY(error);
        made->device = device;
        made->next = self->lanes;
        self->lanes = made;
    }
    return FERRY_OK;
}

void executor_stop_lanes(executor *self) {
    for (lane *at = self->lanes; at; at = at->next)
        job_thread_stop(&at->thread);
}

static void work(void *user) {
    lane *self = user;
    float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    self->status = stage_run_in_order(self->stage, self->first, self->end, &self->error);
}

static ferry_status begin_job(lane *self, const plan *stage, const device_job *job, int32_t first,
                              int32_t end, ferry_error *error) {
    if (!backend_blocks(self->device)) {
        self->job = job;
        return stage_run_in_order(stage, first, end, error);
    }
    FERRY_TRY(job_thread_start(&self->thread, error));
    self->stage = stage;
    self->job = job;
    self->first = first;
    self->end = end;
    self->device->opened->own_failure = &self->failure;
    job_thread_post(&self->thread, work, self);
    return FERRY_OK;
}

static ferry_status await_job(lane *self, ferry_error *error) {
    self->job = NULL;
    if (!backend_blocks(self->device))
        return backend_wait(self->device, error);
    job_thread_wait(&self->thread);
    self->device->opened->own_failure = NULL;
    return error_pass(self->status, &self->error, error);
}

static ferry_status walk(executor *self, const plan *stage, int32_t index, int32_t end,
                         ferry_error *error) {
    const device_job *job = stage->jobs.items, *last = job + stage->jobs.count;
    while (index < end) {
        for (lane *at = self->lanes; at; at = at->next)
            if (at->job && at->job->awaited_at <= index)
                FERRY_TRY(await_job(at, error));
        while (job < last && job->end <= index)
            job++;
        const bool is_job = job < last && job->first <= index;
        const int32_t next = !is_job ? index + 1 : job->end < end ? job->end : end;
        FERRY_TRY(is_job ? begin_job(find_lane(self, job->device), stage, job, index, next, error)
                         : stage_run_in_order(stage, index, next, error));
        index = next;
    }
    return FERRY_OK;
}

ferry_status executor_run_side_by_side(executor *self, const plan *stage, int32_t first,
                                       int32_t end, ferry_error *error) {
    thread_pool *threads = self->program.backends.threads;
    thread_pool_set_shared(threads, true);
    ferry_status status = walk(self, stage, first, end, error);
    /* After a failure too, no device may be left writing. */
    for (lane *at = self->lanes; at; at = at->next) {
        ferry_status ended = at->job ? await_job(at, status == FERRY_OK ? error : NULL) : FERRY_OK;
        status = status == FERRY_OK ? ended : status;
    }
    thread_pool_set_shared(threads, false);
    return status;
}
