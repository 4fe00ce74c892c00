/* A context: the threads, opened backends and arenas that sessions share, one call at a time. */
#ifndef FERRY_EXEC_CONTEXT_H
#define FERRY_EXEC_CONTEXT_H

#include "base/fair_lock.h"
#include "plugin/backend.h"

/* The end of a session or a buffer, which needs the context to itself. */
typedef struct disposal {
    struct disposal *next;
    void (*release)(void *object);
    void *object;
} disposal;

struct ferry_context {
    backend_set backends;
    atomic_int references; /* the app's, and one for each session and buffer */
    fair_lock lock;
    disposal *disposals; /* asked for from a callback, and done when the call in progress ends */
    uint64_t buffers_made;
    struct variable_store *stores; /* those that signatures share, the oldest first */
};

/* These three pass over a NULL context. */
ferry_context *context_retain(ferry_context *self);
/* Waits until `holder` has the context to itself, and shows `cancel` to the backends. */
ferry_status context_enter(ferry_context *self, const void *holder, const ferry_cancel_flag *cancel,
                           ferry_error *error);
/* Passes `status` on. */
ferry_status context_leave(ferry_context *self, ferry_status status);

/* Releases an object, and then its reference to the context. `end` lies in the object. Nothing is
 * released in a context that a fork has left half changed. */
void context_dispose(ferry_context *self, disposal *end);

/* Gives a session's options what they leave to their context, and refuses what differs from it. */
ferry_status context_complete_options(ferry_options *options, ferry_error *error);

#endif
