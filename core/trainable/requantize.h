/* Giving a trained model the types that its file had. */
#ifndef FERRY_TRAINABLE_REQUANTIZE_H
#define FERRY_TRAINABLE_REQUANTIZE_H

#include "trainable/prepare.h"
#include "trainable/rounding.h"

/* Whether training made anything float that was quantised, and that an export would keep so. */
bool has_lost_quantization(const trainable_model *trainable);
/* The first half of that, for one of the trainable model's graphs. */
bool graph_lost_quantization(const ferry_graph *graph);
/* Lists the tensors of the trained subgraph whose ranges requantize() needs. False without memory.
 */
bool list_calibrated(const trainable_model *trainable, pool *memory, id_list *tensors);
/* For the current graph of an edit of the trainable model, whose trained weights are marked
 * `new_values`. `ranges` is by tensor id, or NULL for a body, where only weights are quantised. An
 * error is left in the builder. */
void requantize(ferry_builder *builder, const trainable_model *trainable,
                const value_range *ranges);

#endif
