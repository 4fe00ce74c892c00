/* Which tensors enter and leave a run of the plan's nodes. */
#ifndef FERRY_COMPILE_EDGES_H
#define FERRY_COMPILE_EDGES_H

#include "compile/passes.h"

/* How the nodes use a tensor; positions are in the plan's nodes, and are those of the last. */
typedef struct usage {
    int32_t writer, reader, writer_count, reader_count;
    int32_t read_in, written_in; /* for find_edges(): the end of the latest run that did */
} usage;

typedef struct edges {
    LIST(int32_t) inputs, outputs, constants;
} edges;

/* By tensor, in the scratch pool; NULL without memory. */
usage *count_usages(compilation *self);
/* For the nodes from `first` up to `end`. With the same `usages`, runs must come in order. */
ferry_status find_edges(compilation *self, usage *usages, int32_t first, int32_t end, edges *found);

#endif
