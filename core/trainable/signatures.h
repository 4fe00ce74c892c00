#ifndef FERRY_TRAINABLE_SIGNATURES_H
#define FERRY_TRAINABLE_SIGNATURES_H

#include "builder/builder.h"
#include "trainable/prepare.h"

/* Hands the trained weights, which are marked `new_values` in this edit of the trainable model, to
 * the other subgraphs that shared them, where they can follow. An error is left in the builder. */
void share_trained_weights(ferry_builder *builder, const trainable_model *trainable);
/* Names in `text` the signatures that cannot; it is empty if there are none. */
ferry_status describe_untrained_signatures(const trainable_model *trainable, ferry_error *text,
                                           ferry_error *error);

#endif
