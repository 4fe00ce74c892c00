/* Wakes one waiting thread. Apple's systems have no nameless POSIX semaphores. */
#ifndef FERRY_PLATFORM_WAKEUP_H
#define FERRY_PLATFORM_WAKEUP_H

#ifdef __APPLE__
#include <dispatch/dispatch.h>
#include <time.h>

/* Without memory it is NULL, and a wait then only sleeps. */
typedef dispatch_semaphore_t platform_semaphore;

static inline void platform_semaphore_start(platform_semaphore *self) {
    *self = dispatch_semaphore_create(0);
}

static inline void platform_semaphore_end(platform_semaphore *self) {
    if (*self)
        dispatch_release(*self);
}

static inline void platform_semaphore_post(platform_semaphore *self) {
    if (*self)
        dispatch_semaphore_signal(*self);
}

static inline void platform_semaphore_wait(platform_semaphore *self, long nanoseconds) {
    if (*self)
        dispatch_semaphore_wait(*self, dispatch_time(DISPATCH_TIME_NOW, nanoseconds));
    else
        nanosleep(&(struct timespec){0, nanoseconds}, NULL);
}

#else
#include <semaphore.h>
#include <time.h>

typedef sem_t platform_semaphore;

static inline void platform_semaphore_start(platform_semaphore *self) {
    sem_init(self, 0, 0);
}

static inline void platform_semaphore_end(platform_semaphore *self) {
    sem_destroy(self);
}

static inline void platform_semaphore_post(platform_semaphore *self) {
    sem_post(self);
}

/* For less than a second. */
static inline void platform_semaphore_wait(platform_semaphore *self, long nanoseconds) {
    enum { SECOND = 1000 * 1000 * 1000 };
    struct timespec until = {0};
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += nanoseconds;
    until.tv_sec += until.tv_nsec / SECOND;
    until.tv_nsec %= SECOND;
    sem_timedwait(self, &until);
}
#endif

#endif
