/* Runs that return at once: the session's own thread, and the fences before and after them. */
#include "exec/session.h"

#include "base/cancel.h"
#include "exec/tensor_buffer.h"
#include "ferry/devices.h"
#include "platform/fence.h"

#include <string.h>

/* How often a run that waits for a fence looks whether it has been cancelled. */
enum { LOOK_MILLISECONDS = 4 };

typedef struct started_run {
    ferry_session *session;
    job_thread thread;
    ferry_start start;
    bool was_started;
    int fences[FERRY_MAX_FENCES];
    backend *device; /* that computes all, with every port in its memory; or NULL */

    /* Under the thread's lock. */
    bool is_undecided; /* the device may yet give a fence */
    bool is_over, is_ending;
    int device_fence, ends[2];
    ferry_error result;
} started_run;

static ferry_cancel_flag *cancel_flag(ferry_session *session) {
    return &session->executor.program.backends.cancel;
}

/* ---- On the session's thread ---- */

/* Gives ferry_session_fence() the device's fence, or for -1 leaves it to make a pipe. */
static void decide_fence(started_run *self, int fence) {
    pthread_mutex_lock(&self->thread.lock);
    self->device_fence = fence;
    self->is_undecided = false;
    pthread_cond_broadcast(&self->thread.changed);
    pthread_mutex_unlock(&self->thread.lock);
}

static ferry_status await_on_host(started_run *self, int32_t index, ferry_error *error) {
    fence_state state = self->fences[index] < 0 ? FENCE_SIGNALLED : FENCE_PENDING;
    while (state == FENCE_PENDING) {
        FERRY_TRY(cancel_check(cancel_flag(self->session), error));
        state = fence_poll(self->fences[index], LOOK_MILLISECONDS);
    }
    if (state == FENCE_FAILED)
        return FAIL(error, FERRY_BAD_DATA, "the work behind fence %d has failed", index);
    return FERRY_OK;
}

static ferry_status hand_over_fences(void *user, ferry_error *error) {
    started_run *self = user;
    backend *device = self->device;
    for (int32_t i = 0; i < self->start.fence_count; i++) {
        if (self->fences[i] >= 0 && fence_poll(self->fences[i], 0) == FENCE_PENDING) {
            ferry_status status = device_result(
                device, device->tables.await_fence(device->context, self->fences[i]), error);
            if (status == FERRY_OK)
                continue;
            if (status != FERRY_UNSUPPORTED)
                return status;
            decide_fence(self, -1);
        }
        FERRY_TRY(await_on_host(self, i, error));
    }
    return FERRY_OK;
}

static ferry_status take_device_fence(void *user, ferry_error *error) {
    started_run *self = user;
    backend *device = self->device;
    int fence = -1;
    if (!self->is_undecided)
        return FERRY_OK;
    ferry_status status =
        device_result(device, device->tables.make_fence(device->context, &fence), error);
    decide_fence(self, status == FERRY_OK ? fence : -1);
    return status == FERRY_UNSUPPORTED ? FERRY_OK : status;
}

static bool has_fences(const backend *device) {
    return device->tables.wait && !backend_in_host_memory(device) &&
           (device->tables.await_fence || device->tables.make_fence);
}

/* The device that a run only enqueues on, so that the host touches none of its data; or NULL. */
static backend *find_sole_device(const ferry_session *session, const plan *stage) {
    const ferry_graph *graph = session->graph;
    backend *device = stage->steps.count ? stage->steps.items[0].backend : NULL;
    if (!device || !has_fences(device) || stage->tail || session->frame->resources ||
        executor_is_watched(&session->executor))
        return NULL;
    for (int32_t i = 0; i < stage->steps.count; i++)
        if (stage->steps.items[i].backend != device)
            return NULL;
    for (int32_t i = 0; i < graph->input_count + graph->output_count; i++)
        if (!plan_reaches_port(stage, i) || stage->bindings[i].device != device)
            return NULL;
    return device;
}

/* A run keeps its context while its device waits. A pipe may be another session's fence, which
 * needs that context to be signalled. */
static bool takes_fences(const started_run *self, const backend *device) {
    for (int32_t i = 0; i < self->start.fence_count; i++)
        if (self->fences[i] >= 0 && fence_poll(self->fences[i], 0) == FENCE_PENDING &&
            (!device->tables.await_fence || fence_is_pipe(self->fences[i])))
            return false;
    return true;
}

/* Leaves `device` NULL, and runs nothing, if the host has a part in the run. */
static ferry_status try_on_device(started_run *self, plan_request request, ferry_error *error) {
    ferry_session *session = self->session;
    plan *stage = NULL;
    FERRY_TRY(session_plan_allowed(session, request, &stage, error));
    backend *device = find_sole_device(session, stage);
    if (!device || !takes_fences(self, device))
        return FERRY_OK;
    self->device = device;
    if (!device->tables.make_fence)
        decide_fence(self, -1);
    const enqueue_hooks hooks = {hand_over_fences, take_device_fence, self};
    session->executor.hooks = &hooks;
    ferry_status status = session_execute_allowed(session, request, error);
    session->executor.hooks = NULL;
    return status;
}

static ferry_status perform(started_run *self, ferry_error *error) {
    ferry_session *session = self->session;
    plan_request request = session_request(session, MODE_RUN);
    self->device = NULL;
    if (self->is_undecided) {
        FERRY_TRY(session_enter_context(session, error));
        FERRY_TRY(context_leave(session->context, try_on_device(self, request, error)));
        if (!self->device)
            decide_fence(self, -1);
    }
    /* A device starts after a fence that has failed too, so those that it had are looked at now. */
    for (int32_t i = 0; i < self->start.fence_count; i++)
        if (!self->device || fence_poll(self->fences[i], 0) == FENCE_FAILED)
            FERRY_TRY(await_on_host(self, i, error));
    if (self->start.only_prepares)
        return session_prepare_allowed(session, error);
    return self->device ? FERRY_OK : session_execute_allowed(session, request, error);
}

static void close_fences(started_run *self, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        fence_close(&self->fences[i]);
}

static void work(void *user) {
    started_run *self = user;
    ferry_session *session = self->session;
    const ferry_start start = self->start;
    ferry_error error = {0};
    const ferry_status status = error.status = perform(self, &error);
    session->has_results &= status == FERRY_OK;
    close_fences(self, start.fence_count);
    cancel_end(cancel_flag(session));

    pthread_mutex_lock(&self->thread.lock);
    self->result = error;
    self->is_over = true;
    self->is_undecided = false;
    session->started_in = 0;
    if (self->ends[1] >= 0)
        fence_signal(self->ends[1]);
    pthread_cond_broadcast(&self->thread.changed);
    pthread_mutex_unlock(&self->thread.lock);
    /* It may destroy the session. */
    if (start.done)
        start.done(start.user, status, status == FERRY_OK ? NULL : &error);
}

/* ---- On the app's threads ---- */

static ferry_status get_thread(ferry_session *session, ferry_error *error) {
    if (!session->started) {
        started_run *made = POOL_NEW(&session->executor.program.backends.memory, started_run, 1);
        if (!made)
            return FAIL_NO_MEMORY(error);
        *made = (started_run){.session = session, .device_fence = -1, .ends = {-1, -1}};
        session->started = made;
    }
    return job_thread_start(&session->started->thread, error);
}

static ferry_status keep_fences(started_run *self, const ferry_start *start, ferry_error *error) {
    if (start->fence_count < 0 || (start->fence_count > 0 && !start->fences))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the list of %d fences is missing",
                    start->fence_count);
    if (start->fence_count > FERRY_MAX_FENCES)
        return FAIL(error, FERRY_OVER_LIMIT, "there are %d fences, and the limit is %d",
                    start->fence_count, FERRY_MAX_FENCES);
    for (int32_t i = 0; i < start->fence_count; i++) {
        self->fences[i] = -1;
        int failure =
            start->fences[i] < 0 ? 0 : fence_duplicate(start->fences[i], &self->fences[i]);
        if (failure) {
            close_fences(self, i);
            return FAIL(error, FERRY_BAD_ARGUMENT, "cannot use fence %d: %s", i, strerror(failure));
        }
    }
    return FERRY_OK;
}

static void close_own_fences(started_run *self) {
    fence_close(&self->device_fence);
    fence_close(&self->ends[0]);
    fence_close(&self->ends[1]);
}

static bool may_leave_to_device(const ferry_session *session) {
    const port *output = session->graph->output_count ? session->outputs : NULL;
    return output && port_on_device(output) && has_fences(output->buffer->device);
}

ferry_status ferry_session_start(ferry_session *session, const ferry_start *start,
                                 ferry_error *error) {
    REQUIRE_SESSION(session, error);
    if (start && start->size < sizeof start->size)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the start has no size: use FERRY_START()");
    ferry_start given;
    copy_sized(&given, sizeof given, start);
    FERRY_TRY(get_thread(session, error));
    started_run *self = session->started;
    FERRY_TRY(keep_fences(self, &given, error));

    pthread_mutex_lock(&self->thread.lock);
    const bool is_ending = self->is_ending;
    if (!is_ending) {
        close_own_fences(self);
        self->start = given;
        self->was_started = true;
        self->is_over = session->has_results = false;
        self->is_undecided = !given.only_prepares && may_leave_to_device(session);
        session->started_in = fork_generation();
        cancel_allow(cancel_flag(session));
    }
    pthread_mutex_unlock(&self->thread.lock);
    if (is_ending) {
        close_fences(self, given.fence_count);
        return FAIL(error, FERRY_CANCELLED, "the session is being destroyed");
    }
    job_thread_post(&self->thread, work, self);
    return FERRY_OK;
}

/* Fails where waiting would never end. */
static ferry_status check_can_wait(const ferry_session *session, ferry_error *error) {
    if (!session)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the session is NULL");
    FERRY_TRY(session_check_stranded(session, error));
    if (session->started_in && job_thread_is_caller(&session->started->thread))
        return FAIL(error, FERRY_BAD_ARGUMENT, "a session's own thread cannot wait for its run");
    return FERRY_OK;
}

static int make_pipe(started_run *self) {
    int failure = fence_make_pipe(self->ends);
    if (!failure && self->is_over)
        fence_signal(self->ends[1]);
    return failure;
}

ferry_status ferry_session_fence(ferry_session *session, int *fence, ferry_error *error) {
    if (!fence)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the fence");
    *fence = -1;
    if (!session)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the session is NULL");
    FERRY_TRY(session_check_stranded(session, error));
    started_run *self = session->started;
    if (!self || !self->was_started || !job_thread_exists(&self->thread))
        return FAIL(error, FERRY_BAD_ARGUMENT, "no run has been started");
    pthread_mutex_lock(&self->thread.lock);
    /* A `done` that has started the next run would be waiting for itself. */
    if (job_thread_is_caller(&self->thread))
        self->is_undecided = false;
    while (self->is_undecided)
        pthread_cond_wait(&self->thread.changed, &self->thread.lock);
    int failure = self->device_fence < 0 && self->ends[0] < 0 ? make_pipe(self) : 0;
    if (!failure)
        failure =
            fence_duplicate(self->device_fence < 0 ? self->ends[0] : self->device_fence, fence);
    pthread_mutex_unlock(&self->thread.lock);
    return failure ? FAIL(error, FERRY_IO_ERROR, "cannot make a fence: %s", strerror(failure))
                   : FERRY_OK;
}

ferry_status ferry_session_wait(ferry_session *session, ferry_error *error) {
    FERRY_TRY(check_can_wait(session, error));
    started_run *self = session->started;
    if (!self)
        return FERRY_OK;
    if (job_thread_exists(&self->thread) && !job_thread_is_caller(&self->thread))
        job_thread_wait(&self->thread);
    return error_pass(self->result.status, &self->result, error);
}

bool session_end_started(ferry_session *session) {
    started_run *self = session->started;
    if (!self)
        return true;
    if (job_thread_exists(&self->thread)) {
        pthread_mutex_lock(&self->thread.lock);
        const bool was_ending = self->is_ending;
        self->is_ending = true;
        pthread_mutex_unlock(&self->thread.lock);
        if (was_ending)
            return false;
        ferry_session_cancel(session);
        /* A `done` has started a run and now destroys the session: that run is owed its own. */
        if (session->started_in && job_thread_is_caller(&self->thread))
            work(self);
        job_thread_stop(&self->thread);
    }
    close_own_fences(self);
    return true;
}
