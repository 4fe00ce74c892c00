/* Calling a backend in another process, so that a crash or a hang is a finding. */
#ifndef FERRY_CLI_CONFORM_ISOLATE_H
#define FERRY_CLI_CONFORM_ISOLATE_H

#include "ferry/types.h"

/* Zeroed, and seen by both processes; NULL on failure. */
void *shared_allocate(size_t bytes);
void shared_release(void *memory, size_t bytes);

/* Runs `work` in a child, which may set an alarm(). Fails with FERRY_BACKEND_ERROR, saying how the
 * child ended, unless `work` returns. */
ferry_status run_isolated(void (*work)(void *user), void *user, ferry_error *error);

#endif
