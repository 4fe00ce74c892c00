/* One direction of a bidirectional layer, with its operands where a layer of one direction has
 * them.
 */
#ifndef FERRY_GRAPH_DIRECTIONS_H
#define FERRY_GRAPH_DIRECTIONS_H

#include "graph/recurrent.h"

enum { DIRECTION_INPUTS = LSTM_AUXILIARY_WEIGHTS + GATE_COUNT };

/* Must not move. */
typedef struct direction {
    ferry_operands operands;
    ferry_operator op;
    const ferry_tensor *inputs[DIRECTION_INPUTS];
    void *data[DIRECTION_INPUTS];
} direction;

void direction_take(direction *self, const ferry_operands *both, bool is_backward);

#endif
