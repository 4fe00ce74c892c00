/* The derivatives of functions of one element, fused or by themselves. */
#ifndef FERRY_TRAIN_BACKWARD_ELEMENTWISE_H
#define FERRY_TRAIN_BACKWARD_ELEMENTWISE_H

#include "train/backward/map.h"

typedef struct train_slope {
    train_formula formula;
    bool from_output; /* the formula's `a` is the function's result, not its argument */
} train_slope;

/* False if the operator is no such function. */
bool train_slope_of(const ferry_operator *op, train_slope *slope);
/* From the result. */
train_formula train_activation_slope(ferry_activation activation);

/* Takes node->derivative back through the fused activation, into `tensor` or else a temporary. */
ferry_status train_undo_activation(train_node *node, int32_t tensor);

#endif
