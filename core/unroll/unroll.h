/* Unrolling: loops, branches and recurrent operators written out as plain operators, which have
 * backward kernels and rules for a batch. Only the model that a training session runs is unrolled.
 */
#ifndef FERRY_UNROLL_UNROLL_H
#define FERRY_UNROLL_UNROLL_H

#include "builder/builder.h"

/* A constant of a body that trains, and the constant of the main graph that stands for it. */
typedef struct inner_weight {
    int32_t subgraph, id;
    int32_t weight;
    bool is_stand_in; /* it was made for this one, and the main graph does not read it */
} inner_weight;

/* From here on each step has rows enough for its products. One product for all the steps would
 * then only leave the cache, and could not be recomputed in parts. */
enum { LARGE_BATCH = 16 };

typedef struct unrolling {
    id_list operators; /* by their first outputs, which outlast edits */
    LIST(inner_weight) weights;
    const ferry_shape *shapes; /* of the inputs, at which all of those can be unrolled */
    /* A cell's input meets its matrix for all the steps at once. It holds for a whole session,
     * since it changes the layout of features. */
    bool lifts;
} unrolling;

bool is_recurrent(ferry_operator_type type);
bool moves_blocks(ferry_operator_type type);

/* Clears each of `wanted`, by operator, that cannot be unrolled for inputs of these shapes. */
ferry_status unroll_try(const ferry_model *model, int32_t subgraph, const ferry_shape *shapes,
                        bool *wanted, ferry_error *error);
/* An edit of the model in which each of those operators is a CALL of its unrolled form, for inputs
 * of these shapes. Ids and indices stay as they are. */
ferry_status unroll_model(const ferry_model *model, int32_t subgraph, const unrolling *what,
                          const ferry_shape *shapes, ferry_model **result, ferry_error *error);

#endif
