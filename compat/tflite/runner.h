/* A subgraph's tensors, and the session that runs on them. Failures go to the error reporter. */
#ifndef FERRY_COMPAT_TFLITE_RUNNER_H
#define FERRY_COMPAT_TFLITE_RUNNER_H

#include "interpreter.h"

/* NULL without memory. */
tflite_runner *runner_create(tflite_interpreter *interpreter, const ferry_signature *signature);
void runner_destroy(tflite_runner *self);

tflite_status runner_open(tflite_runner *self);
/* The tensors keep their values for the next session. */
void runner_close(tflite_runner *self);
tflite_status runner_resize(tflite_runner *self, const port *input, const int *dims, int32_t rank);
tflite_status runner_give_memory(tflite_runner *self, int id, tflite_room memory);
tflite_status runner_allocate(tflite_runner *self);
tflite_status runner_reset_variables(tflite_runner *self);
/* `cause` is what the session returned, if it ran. */
tflite_status runner_invoke(tflite_runner *self, ferry_status *cause);

#endif
