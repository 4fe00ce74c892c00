/* The backends of one session, or of a context. A session in a context has entries of its own,
 * which borrow what the context's entries have opened. */
#ifndef FERRY_PLUGIN_BACKEND_H
#define FERRY_PLUGIN_BACKEND_H

#include "base/budget.h"
#include "base/fork.h"
#include "base/threads.h"
#include "plugin/catalog.h"

#define MAX_LISTED_BACKENDS 32

enum { MAX_ARENA_BLOCKS = 32 };

typedef struct backend {
    ferry_host host; /* first, so that a service finds the backend from it */
    struct backend_set *set;
    struct backend *opened; /* the entry that owns `context` and the arena: this, or a context's */
    const manifest *manifest;
    const char *name;
    ferry_backend tables;
    ferry_kernel_generator generator;
    void *context;
    ferry_error *own_failure;  /* in `opened`, while its steps run on another thread; or NULL */
    uint32_t bound_generation; /* the only one in which it can be called; 0 if it survives a fork */

    /* The backend whose memory holds this one's tensors: itself, or builtin for host memory. The
     * members below are a home's. */
    struct backend *home;
    ferry_tensor_builder builder;
    ferry_tensor_registry registry;
    /* Its blocks, in `opened`. All plans share it, since only one runs at a time. */
    void *arena[MAX_ARENA_BLOCKS];
    size_t block_bytes;
    size_t arena_bytes;  /* in an entry that borrows, as many as its own plans need */
    int32_t arena_users; /* the entries that borrow it */
} backend;

/* Must not move once it is open. */
typedef struct backend_set {
    struct backend_set *shared; /* has the threads, and opens the backends: this, or a context's */
    struct backend_set *next;   /* a list from a context's set through those of its sessions */
    budget budget;
    pool memory; /* its allocator is the session's */
    settings settings;
    catalog catalog;
    thread_pool *threads;
    manifest builtin_manifest;
    backend *builtin;
    LIST(backend *) loaded;           /* builtin first */
    LIST(backend *) listed;           /* in the user's order */
    LIST(const char *) option_values; /* that backends have been given */
    backend *spare;                   /* left by one that failed to open */
    const char *cache_folder;         /* once a backend has asked for it */
    uint64_t arena_moves;             /* counts up, so that a plan sees when to bind again */
    ferry_error failure;              /* the last message given to host->fail() */
    ferry_cancel_flag cancel;
    uint32_t generation; /* of the process that last used it */
} backend_set;

/* Reads the settings, finds the backends and loads builtin. Close the set even if this fails. */
ferry_status backend_set_open(backend_set *set, const ferry_backend *builtin,
                              const ferry_options *options, const ferry_model *model,
                              ferry_error *error);
/* The same for a session of the context that has `shared`. */
ferry_status backend_set_join(backend_set *set, backend_set *shared, const ferry_options *options,
                              const ferry_model *model, ferry_error *error);
void backend_set_close(backend_set *set);
/* Gives a context's backends the flag of the session that is about to use them. */
void backend_set_show_cancel(backend_set *set, const ferry_cancel_flag *cancel);

/* By name or alias, builtin included. An unknown name is FERRY_BAD_ARGUMENT. */
ferry_status backend_set_find(const backend_set *set, span name, const manifest **result,
                              ferry_error *error);
/* Gives the backend of that manifest, loading it unless that is done. */
ferry_status backend_load(backend_set *set, const manifest *from, bool named, backend **result,
                          ferry_error *error);
/* The same by name. */
ferry_status backend_load_named(backend_set *set, span name, backend **result, ferry_error *error);
/* The same in a context, outside any session. */
ferry_status backend_open_named(backend_set *shared, span name, backend **result,
                                ferry_error *error);
const char *backend_description(const backend *self);

/* Passes on the status of a call into a backend, with the message that it gave to host->fail(). */
ferry_status backend_result(const backend *self, ferry_status status, ferry_error *error);
/* Puts the backend's name in front of a message, unless it is builtin or the name is there. */
void backend_name_in(const backend *self, ferry_error *error);
/* backend_result(), with that name. */
ferry_status device_result(const backend *self, ferry_status status, ferry_error *error);
ferry_status backend_wait(const backend *self, ferry_error *error);

static inline bool backend_in_host_memory(const backend *self) {
    return self->home == self->set->builtin;
}

/* Whether its steps get a thread of their own. It must ask, since a driver may be bound to one. */
static inline bool backend_blocks(const backend *self) {
    return !self->tables.wait && self->tables.blocks_on_device;
}

static inline bool backend_is_device(const backend *self) {
    return self->tables.wait || self->tables.blocks_on_device || !backend_in_host_memory(self);
}

/* Where host->fail() leaves its message. */
static inline ferry_error *backend_failure(const backend *self) {
    return self->opened->own_failure ? self->opened->own_failure : &self->set->shared->failure;
}

/* ---- host.c ---- */
ferry_host host_services(const backend_set *set, bool named);

/* ---- cache.c: the services of the same names ---- */
void *host_load_cached(const ferry_host *host, uint64_t key, size_t *bytes);
void host_save_cached(const ferry_host *host, uint64_t key, const void *data, size_t bytes);

/* ---- inherited.c ---- */
/* Whether this is a child of fork() in which no call into the backend may be made. */
static inline bool backend_is_lost(const backend *self) {
    return self->bound_generation && self->bound_generation != fork_generation();
}
/* Before `create`. Fails if the backend was lost in an earlier fork. */
ferry_status backend_note_start(backend *self, ferry_error *error);
ferry_status backend_check_alive(const backend *self, ferry_error *error);
/* Before any work. In a child of fork() it starts new workers, or fails for a lost backend. */
ferry_status backend_set_resume(backend_set *set, ferry_error *error);

/* ---- selection.c ---- */
/* Fills `listed` from the user's list, or by priority. */
ferry_status backend_set_select(backend_set *set, bool training, ferry_error *error);
/* Whether a backend is left out unless the user names it. */
bool backend_needs_naming(const manifest *entry);

#endif
