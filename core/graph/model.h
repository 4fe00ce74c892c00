/* A model as the core sees it. Nothing changes once it is loaded or built, except `references` and
 * the packed constants, which have their own lock. */
#ifndef FERRY_GRAPH_MODEL_H
#define FERRY_GRAPH_MODEL_H

#include "base/file.h"
#include "base/fork.h"
#include "base/memory.h"
#include "ferry/inspect.h"
#include "ferry/train.h"
#include "graph/notes.h"

#include <stdatomic.h>

/* A line of an nnpackage's config file, under onert's name for it. */
typedef struct model_setting {
    const char *key, *value; /* a line that is not KEY=value is a key, with NULL */
} model_setting;

/* Where a tensor or an operator lies in the model's file, so that a writer can keep what Ferry does
 * not know of it. */
typedef struct model_origin {
    uint32_t table; /* 0 if it is not from that file */
    bool new_values;
    /* An operator may have other tensors. One with another type or options has no origin. */
    bool edited;
} model_origin;

/* Every tensor and operator of a model is the first member of one of these. One with a `refusal` is
 * more than Ferry can read, for that reason: no session runs it, and a writer keeps it as it is. */
typedef struct model_tensor {
    ferry_tensor tensor;
    model_origin origin;
    int32_t block_scales; /* while it is saved anew: that tensor, which the zero points follow */
    bool is_unranked;     /* the file gives it no shape, and does not say that it is a scalar */
    const char *refusal;
} model_tensor;

typedef struct model_operator {
    ferry_operator op;
    model_origin origin;
    const char *refusal;
    /* In a trainable model: the file's quantised operator that this float one stands for, or is a
     * part of the adapter of. */
    const ferry_operator *was;
    bool is_adapter;
} model_operator;

static inline const char *tensor_refusal(const ferry_tensor *of_model) {
    return ((const model_tensor *)of_model)->refusal;
}

static inline const char *operator_refusal(const ferry_operator *of_model) {
    return ((const model_operator *)of_model)->refusal;
}

typedef struct model_mapping {
    file_mapping file;
    const char *name;
} model_mapping;

/* A file of packed weights from the cache folder. */
typedef struct cached_file {
    struct cached_file *next;
    model_mapping mapping;
    bool is_spoilt; /* no more is taken from it */
} cached_file;

/* Constants that sessions have packed. */
typedef struct packed_store {
    pool memory;
    struct constant_cache *cache;
    LIST(void **) loose; /* the blocks that are not in `memory`; each may be NULL */
} packed_store;

struct ferry_model {
    pool memory; /* holds the model itself */
    atomic_int references;
    const ferry_model *parent; /* the model that this one was edited from, kept alive; or NULL */
    bool stands_for_parent;    /* it is made to train the parent's layers, which get the adapters */

    int32_t graph_count, signature_count, setting_count;
    const ferry_graph *const *graphs;
    const ferry_signature *const *signatures;
    const model_setting *settings;
    const ferry_training *training;
    ferry_model_info info;
    const port_note *notes;

    /* The FlatBuffer that the origins refer to; empty for a built model or a joined package. */
    const uint8_t *file;
    size_t file_bytes;
    LIST(model_mapping) mappings;       /* those that end with this model */
    const struct model_bundle *bundle;  /* the .litertlm or .task around `file`; see bundle_of() */
    const struct model_source *sources; /* the files that it was read from */

    fork_mutex packed_lock;
    packed_store packed;
    _Atomic(cached_file *) cached_files; /* added to under that lock, and read without it */
};

/* An empty model with one reference, which ferry_model_destroy() drops; NULL without memory. */
ferry_model *model_create(const ferry_allocator *allocator);
ferry_model *model_retain(const ferry_model *model);

/* The mapping ends with the model, or at once on failure. */
ferry_status model_keep_mapping(ferry_model *model, file_mapping mapping, const char *name,
                                ferry_error *error);
/* The same for a copy of `file`. The caller has locked the packed store. */
ferry_status model_keep_cached_file(const ferry_model *model, cached_file *file,
                                    ferry_error *error);
/* Whether the bytes at `data` lie in a file, where they can change. */
bool model_maps(const ferry_model *model, const void *data);
/* The watch on that file, or NULL. */
file_watch *model_watch_of(const ferry_model *model, const void *data);
/* Fails, naming the file, if anything read from those bytes so far may be of a changed file. */
ferry_status model_check_files(const ferry_model *model, ferry_error *error);
/* Lets the system drop the mapped file's pages from memory; they come back if they are read. */
void model_trim(const ferry_model *model);
/* The same for one constant's, if it is large enough to repay a system call. */
void model_trim_bytes(const ferry_model *model, const void *data, size_t bytes);

/* Reading all of a model once, with little of its file in memory at a time. */
typedef struct model_pass {
    const ferry_model *model;
    size_t resident_bytes;
} model_pass;

enum { MODEL_PASS_BYTES = 4 << 20 }; /* the most to read between two counts */

static inline void model_pass_count(model_pass *pass, size_t bytes) {
    pass->resident_bytes += bytes;
    if (pass->resident_bytes >= MODEL_PASS_BYTES) {
        model_trim(pass->model);
        pass->resident_bytes = 0;
    }
}

packed_store *model_lock_packed(const ferry_model *model);
void model_unlock_packed(const ferry_model *model);

#endif
