#ifndef FERRY_TRAINABLE_SIGNATURES_H
#define FERRY_TRAINABLE_SIGNATURES_H

#include "builder/builder.h"
#include "trainable/prepare.h"

/* Hands the trained weights, which are marked `new_values` in this edit of the trainable model, to
 * the other subgraphs that shared them, if all can follow. An error is left in the builder. */
void share_trained_weights(ferry_builder *builder, const trainable_model *trainable);

#endif
