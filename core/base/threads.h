/* A session's one pool of threads. The thread that calls it is worker 0. */
#ifndef FERRY_BASE_THREADS_H
#define FERRY_BASE_THREADS_H

#include "base/memory.h"
#include "ferry/backend.h"
#include "platform/cores.h"

typedef struct thread_pool thread_pool;

/* The pool lies in `memory`, which must outlive thread_pool_stop(). Threads past the number of fast
 * cores go to little ones, if there are any. */
ferry_status thread_pool_start(pool *memory, int32_t count, platform_cores cores,
                               thread_pool **result, ferry_error *error);
/* In a child of fork(), starts new workers. Until then thread_pool_for() works alone, and
 * thread_pool_run() must not be called. */
ferry_status thread_pool_resume(thread_pool *threads, ferry_error *error);
void thread_pool_stop(thread_pool *threads);
/* While a run is in progress, idle workers spin for longer before they sleep. */
void thread_pool_set_running(thread_pool *threads, bool running);
/* While it is set, the caller of thread_pool_for() does every worker's range itself. */
void thread_pool_set_alone(thread_pool *threads, bool alone);
/* While it is set, several threads may call the pool, and take turns. */
void thread_pool_set_shared(thread_pool *threads, bool shared);
/* How many calls of thread_pool_for() have had more than one range. */
uint64_t thread_pool_splits(const thread_pool *threads);

/* The workers of the calls below: the threads that are not on little cores. */
int32_t thread_pool_workers(const thread_pool *threads);
/* The workers of thread_pool_share(): one for a thread on a little core, and then several for each
 * other thread, which take them as they come free. With no such thread, one for each. */
int32_t thread_pool_shares(const thread_pool *threads);
void thread_pool_share(thread_pool *threads, size_t count, size_t grain, ferry_range_task *task,
                       void *user);

/* As in ferry_host. */
void thread_pool_for(thread_pool *threads, size_t count, size_t grain, ferry_range_task *task,
                     void *user);
void thread_pool_run(thread_pool *threads, ferry_worker_task *task, void *user);
void thread_pool_barrier(thread_pool *threads);

#endif
