#include "base/threads.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/fork.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SPINS_PER_CHECK = 256,
    SPINS_BEFORE_YIELD = 2048,
    IDLE_SPIN_NANOSECONDS = 200 * 1000,
    RUNNING_SPIN_NANOSECONDS = 3 * 1000 * 1000,
};

typedef enum job_state { JOB_NONE, JOB_OFFERED, JOB_TAKEN, JOB_QUIT } job_state;

/* A job fits one cache line, so that handing it over and back moves only that line. */
typedef struct worker {
    _Alignas(MEMORY_ALIGNMENT) atomic_int state;
    atomic_bool sleeping;
    ferry_range_task *range_task;
    ferry_worker_task *worker_task;
    void *user;
    size_t begin, end;

    _Alignas(MEMORY_ALIGNMENT) thread_pool *owner;
    int32_t index;
    pthread_t thread;
} worker;

struct thread_pool {
    int32_t count, started;
    uint32_t generation; /* of the process that has the workers; 0 if none has */
    worker *workers;     /* entry 0, the caller, is unused */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Alignas(MEMORY_ALIGNMENT) uint64_t splits;
    bool alone;
    _Alignas(MEMORY_ALIGNMENT) atomic_bool running;
    _Alignas(MEMORY_ALIGNMENT) atomic_uint_fast64_t barrier_arrivals;
};

int32_t usable_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/* Yielding lets the thread that is waited for run, where there are fewer cores than threads. */
static void relax(uint32_t *spins) {
    if (++*spins > SPINS_BEFORE_YIELD && *spins % SPINS_PER_CHECK == 0)
        sched_yield();
#if defined(__SSE2__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void sleep_until_offered(worker *self) {
    thread_pool *threads = self->owner;
    pthread_mutex_lock(&threads->lock);
    atomic_store(&self->sleeping, true);
    /* One wait is enough: a worker that wakes to find its job taken should spin for the next. */
    int state = atomic_load(&self->state);
    if (state != JOB_OFFERED && state != JOB_QUIT)
        pthread_cond_wait(&threads->wake, &threads->lock); // NOLINT(bugprone-spuriously-wake-up-*)
    atomic_store(&self->sleeping, false);
    pthread_mutex_unlock(&threads->lock);
}

static bool take_job(worker *slot) {
    int offered = JOB_OFFERED;
    return atomic_load_explicit(&slot->state, memory_order_relaxed) == JOB_OFFERED &&
           atomic_compare_exchange_strong(&slot->state, &offered, JOB_TAKEN);
}

/* False when it is time to quit. */
static bool await_job(worker *self) {
    uint64_t idle_since = 0;
    uint32_t spins = 0;
    while (!take_job(self)) {
        relax(&spins);
        if (spins % SPINS_PER_CHECK)
            continue;
        if (atomic_load(&self->state) == JOB_QUIT)
            return false;
        uint64_t now = clock_nanoseconds();
        idle_since = idle_since ? idle_since : now;
        bool running = atomic_load_explicit(&self->owner->running, memory_order_relaxed);
        if (now - idle_since > (running ? RUNNING_SPIN_NANOSECONDS : IDLE_SPIN_NANOSECONDS)) {
            sleep_until_offered(self);
            idle_since = spins = 0;
        }
    }
    return true;
}

static void do_job(worker *slot) {
    if (slot->range_task)
        slot->range_task(slot->user, slot->begin, slot->end, slot->index);
    else
        slot->worker_task(slot->user, slot->index, slot->owner->count);
    atomic_store_explicit(&slot->state, JOB_NONE, memory_order_release);
}

static void *work(void *argument) {
    float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    while (await_job(argument))
        do_job(argument);
    return NULL;
}

static void offer(thread_pool *threads, int32_t workers, job_state state) {
    bool any_sleeps = false;
    for (int32_t i = 1; i < workers; i++) {
        atomic_store(&threads->workers[i].state, state);
        any_sleeps |= atomic_load(&threads->workers[i].sleeping);
    }
    if (any_sleeps) {
        pthread_mutex_lock(&threads->lock);
        pthread_mutex_unlock(&threads->lock);
        pthread_cond_broadcast(&threads->wake);
    }
}

static void await_workers(thread_pool *threads, int32_t workers) {
    uint32_t spins = 0;
    for (int32_t i = 1; i < workers; i++)
        while (atomic_load_explicit(&threads->workers[i].state, memory_order_acquire) != JOB_NONE)
            relax(&spins);
}

void thread_pool_for(thread_pool *threads, size_t count, size_t grain, ferry_range_task *task,
                     void *user) {
    size_t ranges = grain > 1 ? count / grain : count;
    int32_t workers = ranges < (size_t)threads->count ? (int32_t)ranges : threads->count;
    if (workers <= 1) {
        if (count)
            task(user, 0, count, 0);
        return;
    }
    threads->splits++;
    if (threads->alone || threads->generation != fork_generation()) {
        for (size_t i = 0; i < (size_t)workers; i++)
            task(user, count * i / (size_t)workers, count * (i + 1) / (size_t)workers, (int32_t)i);
        return;
    }
    for (int32_t i = 1; i < workers; i++) {
        worker *slot = &threads->workers[i];
        slot->range_task = task;
        slot->user = user;
        slot->begin = count * (size_t)i / (size_t)workers;
        slot->end = count * (size_t)(i + 1) / (size_t)workers;
    }
    offer(threads, workers, JOB_OFFERED);
    task(user, 0, count / (size_t)workers, 0);
    /* A worker that is asleep, or has lost its core, holds nobody up. */
    for (int32_t i = 1; i < workers; i++)
        if (take_job(&threads->workers[i]))
            do_job(&threads->workers[i]);
    await_workers(threads, workers);
}

void thread_pool_run(thread_pool *threads, ferry_worker_task *task, void *user) {
    for (int32_t i = 1; i < threads->count; i++) {
        threads->workers[i].range_task = NULL;
        threads->workers[i].worker_task = task;
        threads->workers[i].user = user;
    }
    offer(threads, threads->count, JOB_OFFERED);
    task(user, 0, threads->count);
    await_workers(threads, threads->count);
}

void thread_pool_barrier(thread_pool *threads) {
    uint_fast64_t count = (uint_fast64_t)threads->count;
    if (count == 1)
        return;
    uint_fast64_t all_here = (atomic_fetch_add(&threads->barrier_arrivals, 1) / count + 1) * count;
    uint32_t spins = 0;
    while (atomic_load_explicit(&threads->barrier_arrivals, memory_order_acquire) < all_here)
        relax(&spins);
}

void thread_pool_set_running(thread_pool *threads, bool running) {
    atomic_store_explicit(&threads->running, running, memory_order_relaxed);
}

void thread_pool_set_alone(thread_pool *threads, bool alone) {
    threads->alone = alone;
}

uint64_t thread_pool_splits(const thread_pool *threads) {
    return threads->splits;
}

/* Workers inherit a mask that leaves the app's signals to the app's own threads. */
static int start_workers(thread_pool *threads) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int failure = 0;
    while (!failure && threads->started < threads->count) {
        worker *slot = &threads->workers[threads->started];
        slot->owner = threads;
        slot->index = threads->started;
        failure = pthread_create(&slot->thread, NULL, work, slot);
        threads->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure;
}

ferry_status thread_pool_resume(thread_pool *threads, ferry_error *error) {
    if (threads->generation == fork_generation())
        return FERRY_OK;
    memset(threads->workers, 0, (size_t)threads->count * sizeof *threads->workers);
    *threads = (thread_pool){.count = threads->count,
                             .started = 1,
                             .generation = fork_generation(),
                             .workers = threads->workers,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .wake = PTHREAD_COND_INITIALIZER};
    int failure = threads->count > 1 ? start_workers(threads) : 0;
    if (!failure)
        return FERRY_OK;
    thread_pool_stop(threads);
    return FAIL(error, FERRY_NO_MEMORY, "cannot start %d threads: %s", threads->count,
                strerror(failure));
}

ferry_status thread_pool_start(pool *memory, int32_t count, thread_pool **result,
                               ferry_error *error) {
    thread_pool *threads = pool_aligned(memory, sizeof *threads);
    worker *workers = pool_aligned(memory, (size_t)count * sizeof *workers);
    if (!threads || !workers)
        return FAIL_NO_MEMORY(error);
    *threads = (thread_pool){.count = count, .workers = workers};
    *result = threads;
    return thread_pool_resume(threads, error);
}

void thread_pool_stop(thread_pool *threads) {
    if (!threads || threads->generation != fork_generation())
        return;
    offer(threads, threads->started, JOB_QUIT);
    for (int32_t i = 1; i < threads->started; i++)
        pthread_join(threads->workers[i].thread, NULL);
    pthread_cond_destroy(&threads->wake);
    pthread_mutex_destroy(&threads->lock);
    threads->generation = 0;
}
