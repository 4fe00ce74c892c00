/* A session on one case, watched: its memory is counted and its buffers have guards. */
#ifndef FERRY_CLI_CONFORM_TRIAL_H
#define FERRY_CLI_CONFORM_TRIAL_H

#include "conform/case.h"
#include "ferry/train.h"

#include <stdatomic.h>

enum { MAX_CASE_OUTPUTS = 48 };

typedef struct guarded_buffer {
    uint8_t *block, *data;
    size_t bytes;
} guarded_buffer;

/* Starts zeroed, and must not move once it is open. */
typedef struct trial {
    const test_case *of;
    ferry_session *session;
    ferry_allocator allocator;
    atomic_long allocations, live_blocks;
    int32_t round;
    ferry_options asked; /* for their log */
    char complaint[512]; /* the host's first warning about a backend */
    guarded_buffer inputs[MAX_CASE_INPUTS], outputs[MAX_CASE_OUTPUTS];
    void *originals[MAX_CASE_INPUTS]; /* the inputs' values, which no backend has seen */
} trial;

/* `training` is NULL for inference. Call trial_close() whatever the result. */
ferry_status trial_open(trial *t, const test_case *of, ferry_options options,
                        const ferry_training *training, ferry_error *error);
/* Gives the session that round's inputs, in new buffers. Odd rounds also give it buffers for its
 * outputs, and align all of them only for their elements. */
ferry_status trial_set_inputs(trial *t, int32_t round, ferry_error *error);
/* The same, with the round and the values that another trial of the case was given. */
ferry_status trial_copy_inputs(trial *t, const trial *like, ferry_error *error);
/* Fails if the run changed an input, or wrote outside a buffer. */
ferry_status trial_run(trial *t, ferry_error *error);
/* Fails if the host went on without a backend, or else with `status`, or else if memory was left
 * behind. */
ferry_status trial_close(trial *t, ferry_status status, ferry_error *error);

/* `coarse` is for a backend that holds floats in half precision. */
ferry_status trial_compare(const trial *got, const trial *expected, bool coarse,
                           ferry_error *error);

#endif
