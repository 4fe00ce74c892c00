#include "base/job_thread.h"

#include "base/error.h"
#include "base/fork.h"
#include "platform/cores.h"

#include <string.h>

static void *serve(void *argument) {
    job_thread *self = argument;
    bool is_gone = false;
    pthread_mutex_lock(&self->lock);
    self->is_gone = &is_gone;
    while (self->job || !self->quits) {
        void (*job)(void *) = self->job;
        void *user = self->user;
        if (!job) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        self->job = NULL;
        self->is_busy = true;
        pthread_mutex_unlock(&self->lock);
        job(user);
        if (is_gone)
            return NULL; // NOLINT(clang-analyzer-core.StackAddressEscape): the job_thread has ended
        pthread_mutex_lock(&self->lock);
        self->is_busy = false;
        pthread_cond_broadcast(&self->changed);
    }
    self->is_gone = NULL;
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

bool job_thread_exists(const job_thread *self) {
    return self->generation == fork_generation();
}

bool job_thread_is_caller(const job_thread *self) {
    return job_thread_exists(self) && pthread_equal(self->thread, pthread_self());
}

ferry_status job_thread_start(job_thread *self, ferry_error *error) {
    if (job_thread_exists(self))
        return FERRY_OK;
    *self = (job_thread){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int failure = platform_start_thread(&self->thread, serve, self);
    if (failure)
        return FAIL(error, FERRY_NO_MEMORY, "cannot start a thread: %s", strerror(failure));
    self->generation = fork_generation();
    return FERRY_OK;
}

void job_thread_post(job_thread *self, void (*job)(void *user), void *user) {
    pthread_mutex_lock(&self->lock);
    self->job = job;
    self->user = user;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

void job_thread_wait(job_thread *self) {
    pthread_mutex_lock(&self->lock);
    while (self->job || self->is_busy)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

void job_thread_stop(job_thread *self) {
    if (!job_thread_exists(self))
        return;
    pthread_mutex_lock(&self->lock);
    self->quits = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (job_thread_is_caller(self)) {
        *self->is_gone = true;
        pthread_detach(self->thread);
    } else {
        pthread_join(self->thread, NULL);
    }
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    self->generation = 0;
}
