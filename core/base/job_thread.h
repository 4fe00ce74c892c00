/* A thread that sleeps until it is handed a job: a call that would hold up the thread that has it.
 */
#ifndef FERRY_BASE_JOB_THREAD_H
#define FERRY_BASE_JOB_THREAD_H

#include "ferry/types.h"

#include <pthread.h>

/* Starts zeroed, and must not move. */
typedef struct job_thread {
    uint32_t generation; /* of the process that has the thread; 0 if none has */
    pthread_t thread;
    /* While there is a thread, the owner may use these two for its own state as well. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    void (*job)(void *user); /* that has not begun */
    void *user;
    bool is_busy, quits;
    bool *is_gone; /* on the thread's stack */
} job_thread;

/* False in a child of fork(), until it is started again. */
bool job_thread_exists(const job_thread *self);
bool job_thread_is_caller(const job_thread *self);
/* Does nothing if it has a thread. */
ferry_status job_thread_start(job_thread *self, ferry_error *error);
/* One job may wait behind the one in progress. */
void job_thread_post(job_thread *self, void (*job)(void *user), void *user);
/* Returns when there is no job. Not for use from one. */
void job_thread_wait(job_thread *self);
/* Ends the thread after its jobs. From a job it returns at once, drops a job that waits, and the
 * job_thread's memory is not touched again. */
void job_thread_stop(job_thread *self);

#endif
