/* IF, WHILE and CASE. Their bodies are planned and run like any graph, by the caller. */
#ifndef FERRY_BUILTIN_CONTROL_FLOW_H
#define FERRY_BUILTIN_CONTROL_FLOW_H

#include "base/value.h"
#include "ferry/operators.h"

typedef enum loop_role {
    LOOP_CARRIED,    /* the body gives its next value */
    LOOP_COUNTER,    /* an int32 that grows by one in each turn */
    LOOP_READ_ROWS,  /* it does not change, and the body is given the row at a counter */
    LOOP_WRITE_ROWS, /* the body gives the row at a counter */
} loop_role;

typedef struct loop_value {
    loop_role role;
    int32_t counter; /* its position */
    bool clamps;     /* a counter out of range means the nearest row, and is no error */
} loop_value;

/* The loop goes on while a counter is less than the value at `bound`, or if that is -1, `constant`.
 */
typedef struct loop_limit {
    int32_t counter, bound, constant;
} loop_limit;

enum { MOST_LOOP_LIMITS = 4 };

/* A WHILE whose turns are known when it begins, so that its condition need not run. */
typedef struct counted_loop {
    loop_value *values; /* by position */
    loop_limit limits[MOST_LOOP_LIMITS];
    int32_t limit_count;
} counted_loop;

typedef struct control_flow {
    const ferry_operator *op;
    const counted_loop *loop; /* or NULL */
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
