/* IF and WHILE. Their bodies are planned and run like any graph, by the caller. */
#ifndef FERRY_BUILTIN_CONTROL_FLOW_H
#define FERRY_BUILTIN_CONTROL_FLOW_H

#include "base/value.h"
#include "ferry/operators.h"

typedef struct control_flow {
    const ferry_operator *op;
    const value *inputs;
    value *outputs, *spares; /* one of each for every output; they keep their buffers */
    const ferry_allocator *allocator;
    /* Runs a subgraph, and lends its results until that subgraph next runs. */
    ferry_status (*call)(void *user, int32_t subgraph, const value *arguments,
                         const value **results, ferry_error *error);
    void *user;
} control_flow;

/* An output may be left borrowing from an input. */
ferry_status control_flow_run(const control_flow *self, ferry_error *error);

#endif
