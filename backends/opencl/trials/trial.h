/* Runs a step by itself, on a sample, in device memory of its own. */
#ifndef FERRY_OPENCL_TRIALS_TRIAL_H
#define FERRY_OPENCL_TRIALS_TRIAL_H

#include "opencl/trials/sample.h"

/* Adds a step's launches to its draft. It may be called many times, and acts only on the draft and
 * through the draft's partition. */
typedef void drafter(draft *self, const void *user);

typedef struct trial {
    ferry_partition partition; /* stands in for the real one. First, so that it leads here */
    const draft *start;
    drafter *add;
    const void *user;
    sample sample;
    bool has_answers;

    int32_t first_block, block_count,
        block_room; /* the ids of what add_packed() and add_temporary() make */
    struct trial_block *blocks;
    ferry_buffer *buffers; /* by id; NULL until the trial is opened */
} trial;

/* Allocates nothing. */
void trial_start(trial *self, const draft *start, drafter *add, const void *user);
void trial_end(trial *self);
/* The launches that those choices give, which cannot run. The caller releases them. */
void trial_outline(trial *self, uint64_t choices, draft *made);

/* Sets `*is_right`, which it also is if the reference has no answer. Where `seconds` is not NULL, a
 * right step is timed. It fails if the driver refuses the step, and when cancelled. */
ferry_status trial_run(trial *self, uint64_t choices, bool *is_right, double *seconds);

#endif
