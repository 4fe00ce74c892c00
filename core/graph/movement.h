/* Operators that hand values on without computing with them. */
#ifndef FERRY_GRAPH_MOVEMENT_H
#define FERRY_GRAPH_MOVEMENT_H

#include "ferry/operators.h"

/* Its output has the values of input 0 in the same order, in another shape or type. */
bool operator_keeps_order(ferry_operator_type type);
/* Its outputs are made only of copies of the values of the inputs for which this holds. */
bool operator_moves_input(ferry_operator_type type, int32_t position);

#endif
