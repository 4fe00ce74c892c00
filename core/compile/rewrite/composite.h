/* Opening composites. A session plans and runs each graph with the decompositions of its composites
 * written out in their place, and with its narrow types widened. The model stays as the file has
 * it. */
#ifndef FERRY_COMPILE_REWRITE_COMPOSITE_H
#define FERRY_COMPILE_REWRITE_COMPOSITE_H

#include "compile/rewrite/loops.h"

typedef struct file_tensor {
    int32_t subgraph, id;
} file_tensor;

typedef struct opened_graph {
    ferry_graph graph; /* first, so that the rest is found from it */
    int32_t subgraph;
    LIST(const ferry_tensor *) tensors;
    LIST(const ferry_operator *) operators;
    LIST(file_tensor) inner;  /* for each tensor after the graph's own */
    const counted_loop *loop; /* if it is the body of one */
} opened_graph;

/* Points `graph` at the lists as they now are. */
void opened_graph_settle(opened_graph *self);
/* The program's own copy of one of its graphs; NULL without memory. */
opened_graph *program_edit_graph(program *self, int32_t subgraph);

/* Gives the model's graphs, with `subgraph` and those that it runs opened. In an opened one the
 * file's tensors keep their ids, and each operator has the index of the file's operator that it is
 * or lies in. */
ferry_status open_composites(const ferry_model *model, int32_t subgraph, pool *memory,
                             const ferry_graph ***graphs, ferry_error *error);

static inline ferry_status program_open_composites(program *self, ferry_error *error) {
    FERRY_TRY(
        open_composites(self->model, self->subgraph, &self->graph_memory, &self->graphs, error));
    return program_count_loops(self, error);
}

/* Turns a tensor of an opened graph into the subgraph and the id that it has in the file. */
void program_locate_tensor(const program *self, int32_t *subgraph, int32_t *tensor);

#endif
