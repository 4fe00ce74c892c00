/* For tools: what a model says of itself, which backends exist, what runs where, and how long it
 * takes. */
#ifndef FERRY_INSPECT_H
#define FERRY_INSPECT_H

#include "ferry/ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Models. Everything lives as long as the model. ---- */

typedef struct ferry_metadata {
    size_t size;
    const char *name;
    const void *data;
    size_t bytes;
} ferry_metadata;

/* Since 1.1. How the name of each entry that ferry_model_compile() adds begins. */
#define FERRY_COMPILED_PREFIX "ferry.compiled/"

typedef struct ferry_model_info {
    size_t size;
    const char *format; /* "tflite", "circle", "nnpackage", "litertlm" or "task" */
    const char *description;
    size_t file_bytes;
    int32_t metadata_count;
    const ferry_metadata *const *metadata;
    /* From the TFLITE_METADATA entry, where the model has them: the first input's normalisation,
     * once or for each channel, and the text of the first label file among its outputs. */
    int32_t normalization_count;
    const float *mean, *std;
    const char *labels;
} ferry_model_info;

FERRY_API const ferry_model_info *ferry_model_describe(const ferry_model *model);
/* The same for any output or input of a session, with what a training session has been told since:
 * the names of its classes, one on each line, or NULL; and the number of values that `mean` and
 * `std` are set to, or 0. They live as long as the session. */
FERRY_API const char *ferry_session_labels(const ferry_session *session, int32_t index);
FERRY_API int32_t ferry_session_normalization(const ferry_session *session, int32_t index,
                                              const float **mean, const float **std);
/* The samples per second that the model's metadata asks of an input of sound; or 0. */
FERRY_API int32_t ferry_session_sample_rate(const ferry_session *session, int32_t index);
/* A hash of the graphs and their constants, the same wherever the model is opened. */
FERRY_API uint64_t ferry_model_fingerprint(const ferry_model *model);

/* ---- Files ---- */

/* Whether the path leads, by any link, to the model's file or to one of its package's. */
FERRY_API bool ferry_model_uses_file(const ferry_model *model, const char *path);
/* Replaces a file by a header and a body, whole or not at all, and leaves nothing else behind even
 * if the process is killed. A link is followed. It does not wait for the disk. */
FERRY_API ferry_status ferry_file_write(const char *path, const void *header, size_t header_bytes,
                                        const void *body, size_t body_bytes, ferry_error *error);
/* Finds out, without touching the file, whether it could be replaced. */
FERRY_API ferry_status ferry_file_check_writable(const char *path, ferry_error *error);

/* ---- Backends ---- */

typedef struct ferry_backend_report {
    size_t size;
    const char *name;
    bool available;     /* it loads and has a device */
    bool by_default;    /* it is used when the user gives no list */
    const char *path;   /* of its library; "" if it is linked in */
    const char *detail; /* its device, or why it is not available */
    const char *version;
    const char *aliases;
    int32_t priority;
} ferry_backend_report;

/* Tries every backend that `options` can find, by priority. A report lasts for its call. */
FERRY_API ferry_status ferry_list_backends(const ferry_options *options,
                                           void (*visit)(void *user, const ferry_backend_report *),
                                           void *user, ferry_error *error);

/* A placement file knows a device by its `detail`, up to one of these characters or this length. */
#define FERRY_PLACEMENT_DEVICE_ENDS "#;\"\r\n"
#define FERRY_PLACEMENT_DEVICE_LENGTH 120

/* ---- Plans ---- */

typedef struct ferry_operator_report {
    size_t size;
    int32_t subgraph;
    const ferry_operator *op; /* in the session's model */
    const char *backend;      /* NULL if it is folded away */
    const char *kernel;       /* "" if none runs */
    const char *backward_kernel;
    const char *reason;
    int32_t partition; /* -1 if it is folded away */
    int32_t candidate_count;
    const char *const *candidates; /* the listed backends that could take it */
    const char *fused; /* since 1.1: the fused operator that it is a part of, by name; or "" */
} ferry_operator_report;

typedef struct ferry_permute_report {
    size_t size;
    int32_t subgraph, tensor; /* the model's tensor whose value or derivative moves */
    const char *from, *to;    /* backends; "builtin" holds the app's inputs and outputs */
    ferry_layout from_layout, to_layout;
    ferry_type from_type, to_type;
    size_t bytes; /* 0 if the two sides share memory */
    bool backward;
} ferry_permute_report;

/* Backends that work in host memory share one arena, which is listed under the first of them. */
typedef struct ferry_memory_report {
    size_t size;
    const char *backend;
    size_t arena_bytes;
    size_t peak_live_bytes; /* the largest sum of tensors alive at once: no arena can be smaller */
    size_t constant_bytes;  /* packed or uploaded */
    size_t state_bytes;     /* trained weights, optimizer slots and variables */
} ferry_memory_report;

typedef struct ferry_step_report {
    size_t size;
    int32_t subgraph;
    const char *backend, *kernel;
    /* "forward", "backward", "loss", "check", "apply", "permute" or "recompute" */
    const char *phase;
    int32_t operator_count;
    const int32_t *operators; /* indices in the subgraph */
    uint64_t timed_runs;      /* while profiling was on */
    double total_ms, min_ms;
    size_t moved_bytes; /* by a permute */
} ferry_step_report;

typedef struct ferry_plan_report {
    size_t size;
    const ferry_model *model; /* the session's: in training, with its layers made trainable */
    int32_t subgraph;         /* the one that runs; entries for others are control-flow bodies */
    int32_t threads;
    int32_t operator_count, permute_count, memory_count, step_count;
    const ferry_operator_report *const *operators;
    const ferry_permute_report *const *permutes;
    const ferry_memory_report *const *memory;
    const ferry_step_report *const *steps;
    const ferry_shape *shapes; /* of that subgraph's tensors, by id, as planned */
    /* Why a batch's samples run one at a time, each through this plan; NULL if they run together.
     */
    const char *turn_reason;
} ferry_plan_report;

/* Describes a run, or in a training session a training step, at the current shapes. The report is
 * valid until the next call of this function or the session's end. */
FERRY_API ferry_status ferry_session_report(ferry_session *session,
                                            const ferry_plan_report **report, ferry_error *error);
/* While this is on, every step is timed, which makes the session wait for its devices after each.
 * Turning it on clears the times. */
FERRY_API void ferry_session_profile(ferry_session *session, bool on);
/* Turns it on, and keeps the times so far. */
FERRY_API void ferry_session_resume_profile(ferry_session *session);

#ifdef __cplusplus
}
#endif

#endif
