/* Work done ahead of time, since 1.1: finding the fastest placement, and compiling. */
#ifndef FERRY_TUNE_H
#define FERRY_TUNE_H

#include "ferry/ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A placement that was timed as a whole. */
typedef struct ferry_timed_placement {
    size_t size;
    const char *preferred; /* the backend that got all that it takes; NULL for a split */
    double median_ms;
    bool is_chosen;
    int32_t backend_count;
    const char *const *backends;    /* all that take any of the operators */
    const int32_t *operator_counts; /* for each of those */
} ferry_timed_placement;

/* Start from FERRY_TUNING(); NULL gives the defaults. */
typedef struct ferry_tuning {
    size_t size;
    int32_t runs; /* of each measurement; by default as many as fit about half a second */
    /* Called for each placement once the file is written. A placement lasts for its call. */
    void (*visit)(void *user, const ferry_timed_placement *placement);
    void *user;
} ferry_tuning;

#define FERRY_TUNING(...) ((ferry_tuning){.size = sizeof(ferry_tuning), __VA_ARGS__})

/* Writes a file for the option `placement_file`, whole or not at all. The session is one for
 * inference, and has its inputs set. It runs once, and keeps its own placement. What is timed are
 * other sessions with its options and inputs: up to one for each backend and three more at once.
 * ferry_session_cancel() ends the work after the run in progress. */
FERRY_API ferry_status ferry_session_tune(ferry_session *session, const char *path,
                                          const ferry_tuning *tuning, ferry_error *error);

/* Makes a model that also holds what the backends in `options` compile for one signature, at the
 * file's own shapes and, unless `shapes` is NULL, at those, one for each input. Repeat it on the
 * result for other signatures, shapes and chips, and then use ferry_model_save(). The graphs stay
 * as they are, so any runtime opens that file, and Ferry uses a compiled form only where it fits.
 */
FERRY_API ferry_status ferry_model_compile(const ferry_model *model, const ferry_options *options,
                                           const ferry_shape *shapes, ferry_model **compiled,
                                           ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
