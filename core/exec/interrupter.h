/* Carries a cancel to backends that are blocked in their drivers. A cancel may come from a signal
 * handler, which can only write to a pipe, so a thread waits on that. */
#ifndef FERRY_EXEC_INTERRUPTER_H
#define FERRY_EXEC_INTERRUPTER_H

#include "base/job_thread.h"
#include "plugin/backend.h"

/* Starts zeroed. It has no thread and no pipe until a backend has `interrupt`. */
typedef struct interrupter {
    job_thread thread;
    int ends[2];
    atomic_bool has_pipe;
    const ferry_cancel_flag *cancel;
    LIST(const backend *) targets;
    int32_t seen; /* how many of the loaded backends */
    bool is_armed, quits;
} interrupter;

/* False once it is known that no backend has `interrupt`. */
static inline bool interrupter_is_needed(const interrupter *self, const backend_set *set) {
    return self->targets.count || self->seen != set->loaded.count;
}

/* Backends are interrupted only between these two, while the session has them to itself. */
ferry_status interrupter_arm(interrupter *self, backend_set *set, ferry_error *error);
void interrupter_disarm(interrupter *self);
/* After the flag is set. Safe in a signal handler. */
void interrupter_wake(interrupter *self);
void interrupter_release(interrupter *self);

#endif
