#include "base/thread_choice.h"

enum {
    ROUND_RUNS = 5,
    ROUND_NANOSECONDS = 400 * 1000, /* time for a worker to wake */
    /* A longer run gains too little alone for the trials to be worth their delay. */
    LONGEST_NANOSECONDS = 500 * 1000,
    LEAST_BACKOFF = 2,
    /* The time with workers changes as threads are moved, and the time alone hardly does. */
    MOST_BACKOFF_ALONE = 64,
    MOST_BACKOFF_TOGETHER = 1024,
};

static uint64_t median_of_three(const uint64_t v[3]) {
    uint64_t low = v[0] < v[1] ? v[0] : v[1], high = v[0] < v[1] ? v[1] : v[0];
    return v[2] < low ? low : v[2] > high ? high : v[2];
}

/* A draw goes to the way that leaves the other cores idle. */
static bool alone_is_better(const thread_choice *self) {
    return self->typical[true] && self->typical[true] < self->typical[false] * 33 / 32;
}

static void end_round(thread_choice *self) {
    self->typical[self->alone] = median_of_three(self->latest);
    bool trial = self->on_trial, lost = alone_is_better(self) != self->alone;
    self->on_trial = false;
    if (lost || trial) {
        self->alone ^= lost;
        uint32_t most = self->alone ? MOST_BACKOFF_ALONE : MOST_BACKOFF_TOGETHER;
        self->backoff = lost && trial ? 2 * self->backoff : 0;
        self->backoff = self->backoff < LEAST_BACKOFF ? LEAST_BACKOFF
                        : self->backoff > most        ? most
                                                      : self->backoff;
        self->rounds = 0;
    } else if ((self->alone || self->typical[false] <= LONGEST_NANOSECONDS) &&
               ++self->rounds >= self->backoff) {
        self->alone = !self->alone;
        self->on_trial = true;
    }
}

void thread_choice_record(thread_choice *self, uint64_t nanoseconds) {
    self->latest[self->runs++ % 3] = nanoseconds;
    self->spent += nanoseconds;
    if (self->runs >= ROUND_RUNS && self->spent >= ROUND_NANOSECONDS) {
        end_round(self);
        self->spent = self->runs = 0;
    }
}
