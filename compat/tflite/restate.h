/* A session keeps the rank of each input, and this API does not. */
#ifndef FERRY_COMPAT_TFLITE_RESTATE_H
#define FERRY_COMPAT_TFLITE_RESTATE_H

#include "interpreter.h"

/* Makes a model of the runner's graph, as if the file gave its inputs the shapes that they have
 * now. It refuses a graph with state, other subgraphs or custom operators. */
ferry_status restate_model(const tflite_runner *runner, ferry_model **model, ferry_error *error);

#endif
