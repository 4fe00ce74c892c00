/* What the core needs to go on in a child of fork(), where only the forking thread exists. */
#ifndef FERRY_BASE_FORK_H
#define FERRY_BASE_FORK_H

#include "ferry/types.h"

#include <pthread.h>
#include <stdatomic.h>

/* Never 0, and higher in a child than in its parent. What was started under another number was
 * inherited. */
uint32_t fork_generation(void);

/* Between these, a fork in another thread waits. They do not nest. */
void forks_hold(void);
void forks_allow(void);

/* A mutex that a child can take even if another thread of its parent held it. Starts zeroed. */
typedef struct fork_mutex {
    _Atomic(uint32_t) generation;
    pthread_mutex_t mutex;
    bool held;
} fork_mutex;

/* False if the last holder was lost in a fork, so that what it guards may be half changed. */
bool fork_mutex_lock(fork_mutex *self);
void fork_mutex_unlock(fork_mutex *self);

#endif
