/* The weights that a dynamic-range FULLY_CONNECTED multiplies by an input rounded by groups. */
#ifndef FERRY_GRAPH_GROUPED_WEIGHTS_H
#define FERRY_GRAPH_GROUPED_WEIGHTS_H

#include "base/memory.h"
#include "ferry/graph.h"

/* The answer may depend on how many int8 and int4 weights all such layers have. `*layer_weights`
 * keeps that number between calls, and starts at 0. Returns false without memory. */
bool weights_meet_groups(const ferry_graph *graph, const ferry_tensor *weights, pool *scratch,
                         uint64_t *layer_weights, bool *meet);

#endif
