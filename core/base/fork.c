#include "base/fork.h"

#include "base/clock.h"

#include <unistd.h>

enum { NAP_MICROSECONDS = 100 };
/* A holder may itself be waiting for the forking thread, which must then go on. */
#define LONGEST_WAIT_NANOSECONDS (5ULL * 1000 * 1000 * 1000)

static _Atomic(uint32_t) generation = 1;
static atomic_int holders, waiting_forks;
static atomic_bool renewing;

static void before_fork(void) {
    waiting_forks++;
    uint64_t deadline = clock_nanoseconds() + LONGEST_WAIT_NANOSECONDS;
    while (holders > 0 && clock_nanoseconds() < deadline)
        usleep(NAP_MICROSECONDS);
}

static void in_parent(void) {
    waiting_forks--;
}

static void in_child(void) {
    generation++;
    holders = waiting_forks = 0;
    renewing = false;
}

/* When the library is loaded, so that no fork falls between a first use and this. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

uint32_t fork_generation(void) {
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

void forks_hold(void) {
    for (holders++; waiting_forks > 0; holders++) {
        holders--;
        while (waiting_forks > 0)
            usleep(NAP_MICROSECONDS);
    }
}

void forks_allow(void) {
    holders--;
}

static void renew(fork_mutex *self) {
    while (atomic_exchange(&renewing, true))
        usleep(NAP_MICROSECONDS);
    if (self->generation != generation) {
        self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        self->generation = generation;
    }
    renewing = false;
}

bool fork_mutex_lock(fork_mutex *self) {
    if (self->generation != generation)
        renew(self);
    pthread_mutex_lock(&self->mutex);
    bool was_held = self->held;
    self->held = true;
    atomic_signal_fence(memory_order_seq_cst);
    return !was_held;
}

void fork_mutex_unlock(fork_mutex *self) {
    atomic_signal_fence(memory_order_seq_cst);
    self->held = false;
    pthread_mutex_unlock(&self->mutex);
}
