/* A model, its session and the buffers that feed it, as the command line asks for them. */
#ifndef FERRY_CLI_WORKLOAD_H
#define FERRY_CLI_WORKLOAD_H

#include "ferry/inspect.h"
#include "ferry/train.h"
#include "settings.h"

typedef struct workload {
    ferry_options options;
    char *backend_options;
    ferry_model *model;
    ferry_session *session;
    int32_t input_count;
    void **inputs;
    int32_t frame_count; /* in a stream, */
    void **frames;       /* and all of them for each input */
    double load_ms;      /* spent in the library, from opening the file until ready */
} workload;

/* Call workload_close() after any of these, whatever the result. */
void workload_begin(const settings *given, workload *work); /* sets only the options */
ferry_status workload_open_model(const settings *given, workload *work, ferry_error *error);
/* `training` is NULL for inference. */
ferry_status workload_start_session(workload *work, const ferry_training *training,
                                    ferry_error *error);
/* For a `session` that was made elsewhere. */
void workload_take_session(workload *work);
ferry_status workload_prepare(workload *work, ferry_error *error);
void workload_close(workload *work);

/* Gives an input a new, zeroed buffer of its current size. */
ferry_status workload_attach_input(workload *work, int32_t index, ferry_error *error);
/* Floats in [-1, 1), quantised integers over their range, and 1 for counts and indices. */
void fill_randomly(const ferry_tensor *tensor, void *data, uint64_t seed);

/* Sets the inputs from -i and --shape. Those without a file are random, or else an error. */
ferry_status workload_load_inputs(const settings *given, workload *work, bool random_by_default,
                                  ferry_error *error);

#endif
