/* Resource variables. When a session opens, each handle is traced to its variable, which becomes a
 * variable tensor in the session's own copy of every graph that reads or assigns it. */
#ifndef FERRY_COMPILE_RESOURCES_H
#define FERRY_COMPILE_RESOURCES_H

#include "compile/program.h"
#include "compile/variable_store.h"

typedef struct graph_resources {
    int32_t first; /* the tensor of the first variable; the others follow, to the graph's end */
    LIST(resource_variable *) variables;
    LIST(int32_t) initializers; /* the subgraphs of its CALL_ONCE operators */
} graph_resources;

/* After the composites are opened. With `shared`, the store is one in that list, or is added to it
 * with memory from `allocator`. */
ferry_status program_resolve_variables(program *self, variable_store **shared,
                                       const ferry_allocator *allocator, ferry_error *error);

/* NULL for a tensor of the file's. */
static inline resource_variable *program_resource(const program *self, int32_t subgraph,
                                                  int32_t id) {
    const graph_resources *held = self->resources ? &self->resources[subgraph] : NULL;
    return held && held->variables.count && id >= held->first
               ? held->variables.items[id - held->first]
               : NULL;
}

#endif
