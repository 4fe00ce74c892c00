/* The backward step of one or several layers. It goes through the batch in slices that fit the
 * cache, and takes each slice through all the layers, so the derivatives between them never reach
 * memory.
 *
 * Workers either take their own samples and sum their own gradients, which are added in a fixed
 * order at the end; or, for one layer whose filter is large beside the batch, they form a single
 * team and share each slice. */
#ifndef FERRY_TRAIN_LAYERS_CHAIN_H
#define FERRY_TRAIN_LAYERS_CHAIN_H

#include "train/layers/layer.h"

enum { TRAIN_MOST_STAGES = 8 };
_Static_assert(TRAIN_MOST_READS > 3 * TRAIN_MOST_STAGES &&
                   TRAIN_MOST_TARGETS > 2 * TRAIN_MOST_STAGES,
               "a step must have room for a chain's tensors");

typedef struct train_stage {
    train_layer layer;
    size_t slice_images;
    bool passed;   /* the stage before has taken the derivative through the activation */
    bool copies;   /* the derivative, as it passes the activation */
    size_t period; /* of the bias's sums: whole pixels, and if it can be, whole vectors */
    size_t gradient_floats;
    /* Places in the scratch: one from its start, one from a team's and two from a worker's. */
    size_t prepared, sums, copy, bias_sums;
} train_stage;

typedef struct train_chain {
    size_t workers, teams;
    size_t samples, slice_samples; /* every layer has a whole number of images in a sample */
    /* The scratch has a common part, one for each team and one for each worker. A team's starts
     * with room for the derivatives between layers, and a worker's with that for the methods. */
    size_t common_floats, team_floats, worker_floats, between_floats;
    size_t prefetch_rate, reach; /* as in cpu_lookahead; and how far ahead to fetch, in floats */
    size_t stage_count;
    train_stage stages[TRAIN_MOST_STAGES];
} train_chain;

train_chain train_chain_begin(const cpu_context *context, const train_layer *layer, size_t batch);
/* Appends the layer that the last one's result goes to, if that saves time. */
bool train_chain_extend(const cpu_context *context, train_chain *chain, const train_layer *layer);
ferry_status train_chain_add_step(cpu_lowering *lowering, train_chain *chain);

ferry_status train_chain_run(void *state, const ferry_call *call);

#endif
