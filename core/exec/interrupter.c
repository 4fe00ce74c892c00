#include "exec/interrupter.h"

#include "base/cancel.h"
#include "platform/fence.h"

#include <string.h>

/* An interrupt that comes just before the driver is entered is lost, so they are repeated. */
enum { REPEAT_MILLISECONDS = 2 };

static void watch(void *user) {
    interrupter *self = user;
    for (bool is_asked = false, quits = false; !quits;) {
        fence_poll(self->ends[0], is_asked ? REPEAT_MILLISECONDS : -1);
        fence_clear(self->ends[0]);
        pthread_mutex_lock(&self->thread.lock);
        quits = self->quits;
        is_asked = self->is_armed && cancel_was_asked(self->cancel);
        for (int32_t i = 0;
             is_asked && ferry_cancel_flag_is_set(self->cancel) && i < self->targets.count; i++)
            self->targets.items[i]->tables.interrupt(self->targets.items[i]->context);
        pthread_mutex_unlock(&self->thread.lock);
    }
}

static void close_pipe(interrupter *self) {
    if (!atomic_exchange(&self->has_pipe, false))
        return;
    fence_close(&self->ends[0]);
    fence_close(&self->ends[1]);
}

static ferry_status start(interrupter *self, ferry_error *error) {
    close_pipe(self); /* after a fork, it is the parent's */
    int failure = fence_make_pipe(self->ends);
    if (failure)
        return FAIL(error, FERRY_IO_ERROR, "cannot make a pipe: %s", strerror(failure));
    self->has_pipe = true;
    FERRY_TRY(job_thread_start(&self->thread, error));
    job_thread_post(&self->thread, watch, self);
    return FERRY_OK;
}

ferry_status interrupter_arm(interrupter *self, backend_set *set, ferry_error *error) {
    for (; self->seen < set->loaded.count; self->seen++) {
        const backend *loaded = set->loaded.items[self->seen];
        if (loaded->tables.interrupt && !LIST_PUSH(&set->memory, self->targets, loaded))
            return FAIL_NO_MEMORY(error);
    }
    if (self->targets.count == 0)
        return FERRY_OK;
    self->cancel = &set->cancel;
    if (!job_thread_exists(&self->thread))
        FERRY_TRY(start(self, error));
    pthread_mutex_lock(&self->thread.lock);
    self->is_armed = true;
    pthread_mutex_unlock(&self->thread.lock);
    if (cancel_was_asked(self->cancel))
        interrupter_wake(self);
    return FERRY_OK;
}

void interrupter_disarm(interrupter *self) {
    if (!self->is_armed)
        return;
    pthread_mutex_lock(&self->thread.lock);
    self->is_armed = false;
    pthread_mutex_unlock(&self->thread.lock);
}

void interrupter_wake(interrupter *self) {
    if (self->has_pipe)
        fence_signal(self->ends[1]);
}

void interrupter_release(interrupter *self) {
    if (job_thread_exists(&self->thread)) {
        pthread_mutex_lock(&self->thread.lock);
        self->quits = true;
        pthread_mutex_unlock(&self->thread.lock);
        interrupter_wake(self);
        job_thread_stop(&self->thread);
    }
    close_pipe(self);
}
