/* What a rule of the rewrite pass works with.
 *
 * A rule looks back from one node, the root, and describes other operators that give the root's
 * result. It changes nothing. The pass works out which nodes those would replace, and keeps the
 * graph as it is unless a backend takes them. A rule looks at a bounded number of nodes, so that
 * the pass is linear, and it checks every shape, since a batch may have moved the axes. */
#ifndef FERRY_COMPILE_REWRITE_RULE_H
#define FERRY_COMPILE_REWRITE_RULE_H

#include "compile/passes.h"

enum { MOST_ADDED = 12, MOST_PARTS = 48, MOST_BYPASSED = 3 };

typedef struct tensor_flow {
    int32_t producer; /* its position among the nodes, or -1 */
    int32_t readers;  /* a later stage and the app count as one */
    int32_t base;     /* the tensor that it is a reshape of, or itself */
} tensor_flow;

typedef struct rewriting {
    compilation *compilation;
    node *const *nodes;
    tensor_flow *flows; /* by tensor, for the first `known` */
    int32_t known;
    const ferry_operator *root;
    const ferry_operator *named; /* the part that messages name: the root, unless a rule says so */
    node *added[MOST_ADDED];
    int32_t added_count;
    /* Tensors that the replacement does without, and that may stay for their other readers. */
    int32_t bypassed[MOST_BYPASSED];
    int32_t bypassed_count;
    node *whole;             /* the added node that does the work */
    ferry_status status;     /* FERRY_UNSUPPORTED once an added operator does not fit its inputs */
    uint64_t narrow_weights; /* in the graph's float16 and quantised constants; 0 until counted */
} rewriting;

/* True if it has described a replacement. */
typedef bool rewrite_rule(rewriting *self);

rewrite_rule rewrite_padding, rewrite_dilation, rewrite_swish, rewrite_glu, rewrite_norm,
    rewrite_transposed_norm, rewrite_attention, rewrite_rotated_sum, rewrite_rotated_halves,
    rewrite_rotated_pairs, rewrite_cache_update, rewrite_cache_selection, rewrite_weight_only,
    rewrite_weight_only_lookup;

/* ---- Looking ---- */

static inline const ferry_tensor *rewrite_tensor(const rewriting *self, int32_t id) {
    return &tensor_at(self->compilation, id)->tensor;
}

static inline const ferry_shape *rewrite_shape(const rewriting *self, int32_t id) {
    return &rewrite_tensor(self, id)->shape;
}

static inline size_t rewrite_elements(const rewriting *self, int32_t id) {
    return ferry_shape_elements(rewrite_shape(self, id));
}

static inline bool rewrite_is_float(const rewriting *self, int32_t id) {
    return rewrite_tensor(self, id)->type == FERRY_FLOAT32;
}

/* Looks through reshapes. */
static inline int32_t rewrite_base(const rewriting *self, int32_t id) {
    return id < self->known ? self->flows[id].base : id;
}

/* The operator that computes a tensor in this plan; or NULL. */
const ferry_operator *rewrite_source(const rewriting *self, int32_t id);
/* The same, if it has the type and no fused activation. */
const ferry_operator *rewrite_made_by(const rewriting *self, int32_t id, ferry_operator_type type);
/* Whether it is a constant of one float. */
bool rewrite_scalar(const rewriting *self, int32_t id, float *number);
/* If a tensor is another times a constant, multiplies `factor` by that and returns the other. */
int32_t rewrite_unscaled(const rewriting *self, int32_t id, float *factor);
/* Whether equal elements of the two stand for equal numbers. */
bool rewrite_same_encoding(const rewriting *self, int32_t first, int32_t second);
/* The tensor that this one is a range of along `axis`, from `begin`; or FERRY_NO_TENSOR. */
int32_t rewrite_range_of(const rewriting *self, int32_t id, int32_t axis, int32_t *begin);

/* ---- Describing. These return the output; the last one's is the root's, under any shape ---- */

/* The operator that does the work. Its output is of the root's type. */
int32_t rewrite_add(rewriting *self, ferry_operator_type type, const int32_t *inputs, int32_t count,
                    const ferry_params *params);
/* One before or after it, whose output is of the type of its first input. */
int32_t rewrite_add_helper(rewriting *self, ferry_operator_type type, const int32_t *inputs,
                           int32_t count, const ferry_params *params);
/* Adds nothing if the tensor has that shape. */
int32_t rewrite_reshape(rewriting *self, int32_t id, ferry_shape shape);
/* `values` are copied. */
int32_t rewrite_constant(rewriting *self, ferry_type type, ferry_shape shape, const void *values);

/* ---- For the pass ---- */

/* Gives the added nodes and the parts to the backend that takes them whole, if one may. */
ferry_status rewrite_offer(rewriting *self, node *const *parts, int32_t part_count, bool *taken);

#endif
