/* Backends in a child of fork(). */
#include "plugin/backend.h"

#include "base/error.h"

enum { MOST_STARTED = 64 };

/* The backends that are lost in a fork, each with the generation that first started it. */
static struct {
    _Atomic(const ferry_kernel_generator *) identity;
    _Atomic(uint32_t) generation;
} started[MOST_STARTED];

#define LOST_ADVICE "use it only after the fork, or start the child with exec or spawn"

/* The generation that first started the backend, which is this one if none has. */
static uint32_t note_start(const ferry_kernel_generator *identity) {
    for (size_t i = 0; i < MOST_STARTED; i++) {
        const ferry_kernel_generator *found = NULL;
        if (!atomic_compare_exchange_strong(&started[i].identity, &found, identity) &&
            found != identity)
            continue;
        uint32_t none = 0;
        atomic_compare_exchange_strong(&started[i].generation, &none, fork_generation());
        return started[i].generation;
    }
    return fork_generation();
}

ferry_status backend_note_start(backend *self, ferry_error *error) {
    if (!self->tables.lost_in_fork)
        return FERRY_OK;
    self->bound_generation = note_start(self->tables.generator);
    if (backend_is_lost(self))
        return FAIL(
            error, FERRY_UNSUPPORTED,
            "its driver was started before fork(), and does not work in the child; " LOST_ADVICE);
    return FERRY_OK;
}

ferry_status backend_check_alive(const backend *self, ferry_error *error) {
    if (backend_is_lost(self))
        return FAIL(error, FERRY_BACKEND_ERROR,
                    "the session was made before fork() with backend %s, whose driver does not "
                    "work in the child; " LOST_ADVICE,
                    self->name);
    return FERRY_OK;
}

ferry_status backend_set_resume(backend_set *set, ferry_error *error) {
    if (set->generation == fork_generation())
        return FERRY_OK;
    for (int32_t i = 0; i < set->loaded.count; i++)
        FERRY_TRY(backend_check_alive(set->loaded.items[i], error));
    FERRY_TRY(thread_pool_resume(set->threads, error));
    set->generation = fork_generation();
    return FERRY_OK;
}
