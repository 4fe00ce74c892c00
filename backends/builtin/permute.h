/* Permute layers: they carry tensors, or their derivatives, between backends, layouts and types. */
#ifndef FERRY_BUILTIN_PERMUTE_H
#define FERRY_BUILTIN_PERMUTE_H

#include "plugin/backend_memory.h"

/* A kind of node that only builtin is given. */
#define NODE_PERMUTE ((ferry_node_kind)-1)

typedef struct permute_end {
    int32_t id;
    backend *home;
    const ferry_tensor *tensor;
} permute_end;

typedef struct permute_pair {
    permute_end from, to;
    bool accumulate;
} permute_pair;

typedef struct permute_layer {
    ferry_node node; /* first, so that the layer is found from it */
    LIST(permute_pair) pairs;
} permute_layer;

ferry_status permute_generate(ferry_partition *partition, int32_t position);

/* A step's `run` whose state is one permute_pair within one memory: the same bytes are copied,
 * unless they are in place already. */
ferry_status permute_run_copy(void *state, const ferry_call *call);

/* Moves one tensor now. `host` lends its threads. */
ferry_status permute_move(const ferry_host *host, located from, located to, bool accumulate,
                          ferry_error *error);

#endif
