/* Deriving a graph for many tokens from the one for a single token.
 *
 * The operators are walked in order. The tokens are the samples of a batch, and the rules of
 * compile/batch.h restate every operator that meets no cache. Tokens meet each other only in
 * attention, which is written anew. The old graph's tensors keep their ids, so that the weights
 * keep their identities. */
#ifndef FERRY_DECODER_WIDENING_H
#define FERRY_DECODER_WIDENING_H

#include "base/error.h"
#include "builder/builder.h"
#include "builtin/plain_operator.h"
#include "ferry/decoder.h"

/* In the order in which they win among an operator's inputs. */
typedef enum flow_kind {
    FLOW_FIXED,     /* the same for all tokens */
    FLOW_TOKEN,     /* holds the tokens' values one after another, under any shape */
    FLOW_SCORES,    /* between the two products of attention */
    FLOW_CACHE,     /* an updated cache, perhaps moved about */
    FLOW_OLD_CACHE, /* an input, which only its update may read */
} flow_kind;

/* At each position, a cache holds the values that its update wrote, in their order. */
typedef struct cache_flow {
    const ferry_operator *update;
    int32_t update_axis; /* of the positions there, */
    int32_t axis;        /* and here */
    float scale;
    size_t repeated; /* the length of the blocks of a row that stand several times; or 0 */
} cache_flow;

typedef enum scores_stage { SCORES_RAW, SCORES_MASKED, SCORES_NORMALIZED } scores_stage;

typedef struct scores_flow {
    int32_t wide; /* the new tensor: [key heads, heads to each, tokens, keys] */
    scores_stage stage;
} scores_flow;

/* For each tensor of the old graph. */
typedef struct flow {
    flow_kind kind;
    const plain_operator *producer; /* shaped for one token; or NULL */
    cache_flow cache;
    scores_flow scores;
    int32_t base;         /* the tensor that it is a reshape of; or itself */
    int32_t view;         /* its latest new reshape; or -1 */
    int32_t made;         /* the new tensor for a visibility or a place, once there is one; or -1 */
    bool made_true_hides; /* how that mask was read */
} flow;

typedef struct widening {
    ferry_widening settings;
    const ferry_graph *graph; /* with its composites opened */
    ferry_tensor **tensors;   /* by id, shaped for one token */
    flow *flows;
    int32_t position; /* the input that says where a token's rows go; -1 until one is met */
    int32_t mask, window_mask; /* inputs too, or -1 */
    ferry_builder *builder;
    pool scratch;
    ferry_error *error; /* the builder's */
} widening;

/* A score that is lowered by so much is hidden. Converters use this very number. */
#define LEAST_HIDING 1e4

#define UNPROVEN(self, ...) FAIL((self)->error, FERRY_UNSUPPORTED, __VA_ARGS__)

static inline const ferry_shape *narrow_shape(const widening *self, int32_t id) {
    return &self->tensors[id]->shape;
}

static inline size_t narrow_elements(const widening *self, int32_t id) {
    return ferry_tensor_elements(self->tensors[id]);
}

static inline const ferry_operator *producer_of(const widening *self, int32_t id) {
    return self->flows[id].producer ? self->flows[id].producer->op : NULL;
}

/* ---- widen.c. Like the builder's calls, these do nothing after a failure ---- */

int32_t add_reshaped(widening *self, int32_t id, ferry_shape shape);
/* Appends a copy of `op` that reads `inputs`, and shapes its outputs, which keep their ids. */
ferry_status add_restated(widening *self, const ferry_operator *op, const int32_t *inputs);

/* ---- attention.c: for an operator by the greatest kind among its inputs ---- */

ferry_status widen_update(widening *self, const ferry_operator *op);
ferry_status widen_cache_reader(widening *self, const ferry_operator *op);
ferry_status widen_scores_reader(widening *self, const ferry_operator *op);

/* ---- mask.c ---- */

/* The tensor whose one row of `keys` every row of this mask repeats; or FERRY_NO_TENSOR. */
int32_t find_mask_row(const widening *self, int32_t id, size_t keys);
/* For a whole sequence: a constant [tokens, tokens] that is true where that row lets a key through.
 */
ferry_status add_visibility(widening *self, int32_t row, bool true_hides, int32_t *result);

#endif
