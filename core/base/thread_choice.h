/* Chooses from their times whether the runs of a short plan use the workers.
 *
 * Handing work to another core costs from tens of nanoseconds to microseconds, by where the
 * system has put the threads and whether they were asleep, so no rule about shapes can tell. Runs
 * are judged in rounds, and now and then a round tries the other way. */
#ifndef FERRY_BASE_THREAD_CHOICE_H
#define FERRY_BASE_THREAD_CHOICE_H

#include <stdbool.h>
#include <stdint.h>

/* It starts as zeros. */
typedef struct thread_choice {
    bool alone; /* for the next run */
    bool on_trial;
    uint32_t runs, backoff, rounds; /* in this round; rounds between trials, and since the last */
    uint64_t spent, latest[3];      /* in this round */
    uint64_t typical[2];            /* by `alone`; 0 until it has been tried */
} thread_choice;

void thread_choice_record(thread_choice *self, uint64_t nanoseconds);

#endif
