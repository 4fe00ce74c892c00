#include "base/threads.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/fork.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SPINS_PER_CHECK = 256,
    SPINS_BEFORE_YIELD = 2048,
    IDLE_SPIN_NANOSECONDS = 200 * 1000,
    RUNNING_SPIN_NANOSECONDS = 3 * 1000 * 1000,
    SHARES_OF_A_FAST_CORE = 4, /* beside a little core's one */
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
    /* `workers` has the `count` threads on fast cores, then spare shares that have no thread, and
     * from `first_little` the threads on little cores. So a small job stays on fast cores. */
    int32_t count, first_little, shares;
    int32_t started;     /* the entries before this one have their threads */
    bool keeps_to_fast;  /* the processor has little cores */
    uint32_t generation; /* of the process that has the workers; 0 if none has */
    worker *workers;     /* entry 0, the caller, is unused */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Alignas(MEMORY_ALIGNMENT) uint64_t splits;
    bool alone, is_shared;
    pthread_mutex_t turn; /* held by a caller, while the pool is shared */
    _Alignas(MEMORY_ALIGNMENT) atomic_bool running;
    _Alignas(MEMORY_ALIGNMENT) atomic_uint_fast64_t barrier_arrivals;
};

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

static void take_untaken(thread_pool *threads, int32_t begin, int32_t end) {
    for (int32_t i = begin; i < end; i++)
        if (take_job(&threads->workers[i]))
            do_job(&threads->workers[i]);
}

static bool has_thread(const thread_pool *threads, int32_t index) {
    return index < threads->count || index >= threads->first_little;
}

static void *work(void *argument) {
    worker *self = argument;
    thread_pool *threads = self->owner;
    const bool is_fast = self->index < threads->count;
    if (is_fast && threads->keeps_to_fast)
        platform_keep_to_fast_cores();
    float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    while (await_job(self)) {
        do_job(self);
        if (is_fast)
            take_untaken(threads, threads->count, threads->first_little);
    }
    return NULL;
}

static void offer(thread_pool *threads, int32_t workers, job_state state) {
    bool any_sleeps = false;
    /* Backwards, so that a thread finds the spare shares there once it has its own. */
    for (int32_t i = workers - 1; i > 0; i--) {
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

static void take_turn(thread_pool *threads) {
    if (threads->is_shared)
        pthread_mutex_lock(&threads->turn);
}

static void end_turn(thread_pool *threads) {
    if (threads->is_shared)
        pthread_mutex_unlock(&threads->turn);
}

static void split(thread_pool *threads, int32_t workers, size_t count, ferry_range_task *task,
                  void *user) {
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
    take_untaken(threads, threads->count,
                 workers < threads->first_little ? workers : threads->first_little);
    /* A worker that is asleep, or has lost its core, holds nobody up. */
    take_untaken(threads, 1, workers);
    await_workers(threads, workers);
}

static void spread(thread_pool *threads, int32_t most, size_t count, size_t grain,
                   ferry_range_task *task, void *user) {
    size_t ranges = grain > 1 ? count / grain : count;
    int32_t workers = ranges < (size_t)most ? (int32_t)ranges : most;
    if (workers <= 1) {
        if (count)
            task(user, 0, count, 0);
        return;
    }
    take_turn(threads);
    split(threads, workers, count, task, user);
    end_turn(threads);
}

void thread_pool_for(thread_pool *threads, size_t count, size_t grain, ferry_range_task *task,
                     void *user) {
    spread(threads, threads->count, count, grain, task, user);
}

void thread_pool_share(thread_pool *threads, size_t count, size_t grain, ferry_range_task *task,
                       void *user) {
    spread(threads, threads->shares, count, grain, task, user);
}

int32_t thread_pool_workers(const thread_pool *threads) {
    return threads->count;
}

int32_t thread_pool_shares(const thread_pool *threads) {
    return threads->shares;
}

void thread_pool_run(thread_pool *threads, ferry_worker_task *task, void *user) {
    take_turn(threads);
    for (int32_t i = 1; i < threads->count; i++) {
        threads->workers[i].range_task = NULL;
        threads->workers[i].worker_task = task;
        threads->workers[i].user = user;
    }
    offer(threads, threads->count, JOB_OFFERED);
    task(user, 0, threads->count);
    await_workers(threads, threads->count);
    end_turn(threads);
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

void thread_pool_set_shared(thread_pool *threads, bool shared) {
    threads->is_shared = shared;
}

uint64_t thread_pool_splits(const thread_pool *threads) {
    return threads->splits;
}

static int start_workers(thread_pool *threads) {
    for (; threads->started < threads->shares; threads->started++) {
        worker *slot = &threads->workers[threads->started];
        slot->owner = threads;
        slot->index = threads->started;
        const int failure =
            has_thread(threads, slot->index) ? platform_start_thread(&slot->thread, work, slot) : 0;
        if (failure)
            return failure;
    }
    return 0;
}

ferry_status thread_pool_resume(thread_pool *threads, ferry_error *error) {
    if (threads->generation == fork_generation())
        return FERRY_OK;
    memset(threads->workers, 0, (size_t)threads->shares * sizeof *threads->workers);
    *threads = (thread_pool){.count = threads->count,
                             .first_little = threads->first_little,
                             .shares = threads->shares,
                             .started = 1,
                             .keeps_to_fast = threads->keeps_to_fast,
                             .generation = fork_generation(),
                             .workers = threads->workers,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .turn = PTHREAD_MUTEX_INITIALIZER,
                             .wake = PTHREAD_COND_INITIALIZER};
    int failure = start_workers(threads);
    if (!failure)
        return FERRY_OK;
    thread_pool_stop(threads);
    return FAIL(error, FERRY_NO_MEMORY, "cannot start %d threads: %s",
                threads->count + threads->shares - threads->first_little, strerror(failure));
}

ferry_status thread_pool_start(pool *memory, int32_t count, platform_cores cores,
                               thread_pool **result, ferry_error *error) {
    const bool is_mixed = cores.little && count > cores.fast &&
                          count + cores.fast * (SHARES_OF_A_FAST_CORE - 1) <= FERRY_MAX_THREADS;
    const int32_t fast = is_mixed ? cores.fast : count;
    const int32_t first_little = is_mixed ? fast * SHARES_OF_A_FAST_CORE : fast;
    const int32_t shares = first_little + count - fast;
    thread_pool *threads = pool_aligned(memory, sizeof *threads);
    worker *workers = pool_aligned(memory, (size_t)shares * sizeof *workers);
    if (!threads || !workers)
        return FAIL_NO_MEMORY(error);
    *threads = (thread_pool){.count = fast,
                             .first_little = first_little,
                             .shares = shares,
                             .keeps_to_fast = cores.little,
                             .workers = workers};
    *result = threads;
    return thread_pool_resume(threads, error);
}

void thread_pool_stop(thread_pool *threads) {
    if (!threads || threads->generation != fork_generation())
        return;
    offer(threads, threads->started, JOB_QUIT);
    for (int32_t i = 1; i < threads->started; i++)
        if (has_thread(threads, i))
            pthread_join(threads->workers[i].thread, NULL);
    pthread_cond_destroy(&threads->wake);
    pthread_mutex_destroy(&threads->lock);
    pthread_mutex_destroy(&threads->turn);
    threads->generation = 0;
}
