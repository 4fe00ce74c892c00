/* Some of Ferry's operators behind a TfLiteContext, for a delegate or a custom operator to work
 * on. A function that returns false or NULL has run out of memory. */
#ifndef FERRY_DELEGATE_SUBGRAPH_H
#define FERRY_DELEGATE_SUBGRAPH_H

#include "ferry/operators.h"
#include "tensor.h"

typedef struct subgraph_node {
    tflite_node node;
    tflite_kernel kernel;
    tflite_operator opaque; /* the same operator, for the opaque API */
    bool is_started;        /* its kernel has a state to end */
    bool is_replaced;
} subgraph_node;

/* Each function is optional. */
typedef struct subgraph_owner {
    void *user;
    void (*report)(void *user, const char *message);
    bool (*find_metadata)(void *user, const char *name, const char **data, size_t *bytes);
} subgraph_owner;

enum { SUBGRAPH_SHARED_KINDS = 8 };

typedef struct subgraph {
    tflite_context context; /* first, so that each leads to the other */
    subgraph_owner owner;
    size_t tensor_capacity;
    tflite_room *rooms; /* by tensor */
    int node_count;
    subgraph_node **nodes;
    tflite_ints *inputs, *outputs, *variables;
    tflite_ints *plan;       /* the nodes that run, in order */
    tflite_ints *shown_plan; /* a copy, which a delegate may hold while it replaces nodes */
    int preview_count, adopted_count;
    tflite_subset *previews;
    tflite_operator **adopted; /* kernels that a delegate has handed over */
    void *shared[SUBGRAPH_SHARED_KINDS];
    bool is_trial;     /* nodes that are replaced are only noted, and no kernel starts */
    bool is_open;      /* a delegate is choosing its nodes */
    char message[512]; /* the last report */
} subgraph;

static inline subgraph *subgraph_of(const tflite_context *context) {
    return (subgraph *)context;
}

/* Its tensors are blank, and it has no nodes. */
subgraph *subgraph_create(subgraph_owner owner, int tensor_count, int threads);
void subgraph_destroy(subgraph *self);

/* Adds a node with empty lists, which is not in the plan. */
subgraph_node *subgraph_add_node(subgraph *self, int32_t code, const char *custom_name,
                                 int version);
/* Gives a node its kernel, and calls that kernel's `init`. */
bool subgraph_start(subgraph *self, subgraph_node *node, tflite_kernel kernel, const void *options,
                    size_t bytes);
tflite_status subgraph_prepare(subgraph *self, subgraph_node *node);
tflite_status subgraph_invoke(subgraph *self, subgraph_node *node);
/* Gives memory to those of the tensors that are in an arena. */
bool subgraph_allocate(subgraph *self, const tflite_ints *tensors);

/* Lets a delegate replace nodes of the plan. */
tflite_status subgraph_apply(subgraph *self, tflite_delegate *delegate);

#endif
