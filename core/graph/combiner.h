/* What the subgraph of a STABLEHLO_SCATTER computes. */
#ifndef FERRY_GRAPH_COMBINER_H
#define FERRY_GRAPH_COMBINER_H

#include "ferry/graph.h"

/* The subgraph need not have been validated. */
ferry_combiner combiner_of(const ferry_graph *body);

#endif
