/* Finds what each value of a WHILE is for. */
#ifndef FERRY_COMPILE_REWRITE_LOOP_ROLES_H
#define FERRY_COMPILE_REWRITE_LOOP_ROLES_H

#include "builtin/control_flow.h"
#include "graph/model.h"

typedef struct tensor_links {
    const ferry_operator *maker, *last_reader;
    int32_t reads; /* a place among the graph's outputs counts too */
} tensor_links;

/* By tensor; NULL without memory. */
tensor_links *link_tensors(const ferry_graph *graph, pool *memory);

/* Fills `loop`, whose `values` has room for all. `rows` receives, for each value that is read or
 * written by rows, the body's tensor for one row. False unless the loop is counted. */
bool find_loop_roles(const ferry_graph *condition, const ferry_graph *body,
                     const tensor_links *links, counted_loop *loop, int32_t *rows);

#endif
