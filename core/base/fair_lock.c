#include "base/fair_lock.h"

#include "platform/wakeup.h"

/* A cancel can come from a signal handler, which only sets the flag, so waiters look at it. */
enum { LOOK_NANOSECONDS = 2 * 1000 * 1000 };

typedef struct lock_waiter {
    struct lock_waiter *next;
    const void *holder;
    pthread_t thread;
    platform_semaphore woken;
    bool has_lock;
} lock_waiter;

static lock_waiter **link_to(fair_lock *self, const lock_waiter *waiter) {
    lock_waiter **link = &self->waiters;
    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

/* Called with the guard, and returns with it. */
static lock_result wait_in_line(fair_lock *self, const void *holder,
                                const ferry_cancel_flag *cancel) {
    lock_waiter waiter = {.holder = holder, .thread = pthread_self()};
    platform_semaphore_start(&waiter.woken);
    *link_to(self, NULL) = &waiter;
    while (!waiter.has_lock && !ferry_cancel_flag_is_set(cancel)) {
        fork_mutex_unlock(&self->guard);
        platform_semaphore_wait(&waiter.woken, LOOK_NANOSECONDS);
        fork_mutex_lock(&self->guard);
    }
    if (!waiter.has_lock)
        *link_to(self, &waiter) = waiter.next;
    platform_semaphore_end(&waiter.woken);
    return waiter.has_lock ? LOCK_TAKEN : LOCK_CANCELLED;
}

lock_result fair_lock_take(fair_lock *self, const void *holder, const ferry_cancel_flag *cancel) {
    bool is_whole = fork_mutex_lock(&self->guard);
    self->is_lost |= !is_whole || (self->holder && self->generation != fork_generation());
    lock_result result = LOCK_TAKEN;
    if (self->is_lost) {
        result = LOCK_LOST;
    } else if (!self->holder) {
        self->holder = holder;
        self->thread = pthread_self();
        self->generation = fork_generation();
    } else if (!pthread_equal(self->thread, pthread_self())) {
        result = wait_in_line(self, holder, cancel);
    } else if (self->holder != holder) {
        result = LOCK_REENTERED;
    }
    fork_mutex_unlock(&self->guard);
    if (result == LOCK_TAKEN)
        self->depth++;
    return result;
}

void fair_lock_give(fair_lock *self) {
    if (--self->depth > 0)
        return;
    fork_mutex_lock(&self->guard);
    lock_waiter *next = self->waiters;
    self->holder = next ? next->holder : NULL;
    if (next) {
        self->waiters = next->next;
        self->thread = next->thread;
        next->has_lock = true;
        platform_semaphore_post(&next->woken);
    }
    fork_mutex_unlock(&self->guard);
}
