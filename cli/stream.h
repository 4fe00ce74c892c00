/* Runs a session once for each frame of its input files, and stacks the results. */
#ifndef FERRY_CLI_STREAM_H
#define FERRY_CLI_STREAM_H

#include "workload.h"

typedef struct run_result {
    ferry_tensor tensor;
    const void *data;
    void *own; /* `data`, if it is to be freed */
} run_result;

void run_result_release(run_result *result);

/* Fills one result for each output, with the frames along a new first axis. */
ferry_status stream_run(const workload *work, run_result *results, ferry_error *error);

#endif
