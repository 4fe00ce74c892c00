/* The train backend. FORWARD nodes are lowered by the cpu backend's rules; the other kinds here.
 *
 * To give an operator a backward kernel, write a train_backward_rule for it, list it in rules.c
 * with the values that it reads, and add a gradient check in tests/backends/train. */
#ifndef FERRY_TRAIN_BASE_TRAIN_H
#define FERRY_TRAIN_BASE_TRAIN_H

#include "cpu/interface/interface.h"
#include "train/kernels/kernels.h"

#include <math.h>

/* A cpu backend from before the interface lacks the symbol. train must still load far enough to be
 * refused with a message. */
#ifndef FERRY_STATIC_BACKEND
#pragma weak ferry_cpu_interface
#endif

/* Every cpu_lowering in this backend is the first member of one of these. */
typedef struct train_lowering {
    cpu_lowering cpu;
    struct train_dense_update *waiting; /* until the gradients have been checked */
} train_lowering;

static inline train_kernels train_kernels_of(const cpu_context *context) {
    return ferry_train_kernels_for(context->features);
}

/* A BACKWARD node being lowered. */
typedef struct train_node {
    cpu_lowering *lowering;
    const ferry_operator *op;
    const ferry_backward *backward;
    /* Of the first output; once the fused activation is dealt with, of what went into that. */
    int32_t derivative;
} train_node;

/* Adds the steps that write every wanted derivative. */
typedef ferry_status train_backward_rule(train_node *node);

train_backward_rule train_unary, train_binary, train_add_n, train_select, train_softmax,
    train_l2_normalization, train_sum, train_extremum, train_product_of_elements, train_reshape,
    train_view, train_pad, train_mirror_pad, train_batch_blocks, train_join, train_split,
    train_gather, train_resize, train_chain_of_layers, train_matmul, train_frozen_layer, train_norm,
    train_rope, train_glu, train_attention, train_volume, train_linked, train_cumsum,
    train_local_response_norm, train_l2_pool, train_rfft, train_complex_part, train_sparse_lookup;

/* Whether several heads of an attention have the same queries. */
bool train_shares_queries(const ferry_operator *op, const ferry_tensor *const *tensors);

/* NULL if it has none. */
train_backward_rule *train_rule_of(const cpu_lowering *lowering, const ferry_operator *op);
/* Fills in what the BACKWARD node of this FORWARD node will read, or why there can be none. */
void train_claim_backward(const ferry_node *node, const ferry_tensor *const *tensors,
                          ferry_claim *claim);
/* The `kept_inputs` and `kept_outputs` of that claim, if every derivative is wanted. */
ferry_claim train_kept_values(const ferry_operator *op, const ferry_tensor *const *tensors);
ferry_status train_lower_backward(cpu_lowering *lowering, const ferry_node *node);

/* The names of an optimizer's steps. Its kernel tells the optimizers apart by their slots. */
typedef struct train_optimizer {
    const char *kernel, *dense_kernel;
} train_optimizer;

/* NULL if the backend has no kernel for it. */
const train_optimizer *train_optimizer_of(ferry_optimizer optimizer);
bool train_knows_loss(ferry_loss type);

ferry_status train_lower_loss(cpu_lowering *lowering, const ferry_node *node);
ferry_status train_lower_check(cpu_lowering *lowering, const ferry_node *node);
ferry_status train_lower_apply(cpu_lowering *lowering, const ferry_node *node);
/* Whether a gradient is never stored, since a dense update that is waiting will apply it. */
bool train_is_unstored(const cpu_lowering *lowering, int32_t gradient);
ferry_status train_add_waiting_updates(cpu_lowering *lowering);

/* Where an input's derivative goes. */
typedef struct train_target {
    int32_t tensor; /* FERRY_NO_TENSOR if it is not wanted */
    bool accumulate;
} train_target;

static inline train_target train_target_of(const train_node *node, int32_t position) {
    if (position >= node->op->input_count)
        return (train_target){FERRY_NO_TENSOR, false};
    return (train_target){node->backward->input_derivatives[position],
                          node->backward->accumulate[position]};
}

static inline const ferry_shape *train_shape(const train_node *node, int32_t tensor) {
    return &node->lowering->partition->tensors[tensor]->shape;
}

/* A complex one counts as its two parts. */
static inline size_t train_elements(const train_node *node, int32_t tensor) {
    const bool is_complex = node->lowering->partition->tensors[tensor]->type == FERRY_COMPLEX64;
    return ferry_shape_elements(train_shape(node, tensor)) << is_complex;
}

static inline ferry_status train_temporary(const train_node *node, size_t floats, int32_t *tensor) {
    ferry_partition *partition = node->lowering->partition;
    return partition->add_temporary(partition, floats * sizeof(float), tensor);
}

enum { TRAIN_MOST_READS = 25, TRAIN_MOST_TARGETS = 17 };

/* Adds a step that runs on a copy of `state`. */
typedef struct train_step {
    const char *kernel;
    ferry_status (*run)(void *state, const ferry_call *call);
    const void *state;
    size_t state_bytes, scratch_floats;
    int32_t read_count, target_count;
    int32_t reads[TRAIN_MOST_READS];
    train_target targets[TRAIN_MOST_TARGETS];
    void (*destroy)(void *state); /* optional */
    bool in_place;                /* the first target may take the first read's memory */
} train_step;

/* Appends those that are wanted, each once. */
void train_list_targets(train_step *step, const train_target *targets, int32_t count);
ferry_status train_add_step(cpu_lowering *lowering, const train_step *step);

#endif
