/* Descriptors that become readable when some work is done. Each call that can fail returns 0, or
 * else an errno. */
#ifndef FERRY_PLATFORM_FENCE_H
#define FERRY_PLATFORM_FENCE_H

#include <stdbool.h>

typedef enum fence_state { FENCE_PENDING, FENCE_SIGNALLED, FENCE_FAILED } fence_state;

int fence_duplicate(int fence, int *copy);
/* Passes over a negative one, and leaves -1. */
void fence_close(int *fence);
/* Waits at most so long, or for -1 without end. It may return early. */
fence_state fence_poll(int fence, int milliseconds);
bool fence_is_pipe(int fence);

/* A fence that the process signals itself: `ends[0]` is the one to poll. */
int fence_make_pipe(int ends[2]);
/* Never blocks, and is safe in a signal handler. */
void fence_signal(int writing_end);
void fence_clear(int reading_end);

#endif
