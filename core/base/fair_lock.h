/* A lock that threads get in the order in which they asked, and whose wait can be cancelled. */
#ifndef FERRY_BASE_FAIR_LOCK_H
#define FERRY_BASE_FAIR_LOCK_H

#include "base/fork.h"
#include "ferry/operators.h"

/* Starts zeroed. */
typedef struct fair_lock {
    fork_mutex guard; /* of the members below */
    const void *holder;
    pthread_t thread;
    uint32_t generation; /* in which it was taken */
    int32_t depth;       /* only the holder's thread uses this */
    bool is_lost;
    struct lock_waiter *waiters;
} fair_lock;

typedef enum lock_result {
    LOCK_TAKEN,
    LOCK_CANCELLED,
    LOCK_REENTERED, /* this thread has it for another holder, so waiting would never end */
    LOCK_LOST,      /* it was held at a fork(), and this is the child */
} lock_result;

/* A holder may take it again on the same thread, and then gives it back as often. */
lock_result fair_lock_take(fair_lock *self, const void *holder, const ferry_cancel_flag *cancel);
void fair_lock_give(fair_lock *self);

#endif
