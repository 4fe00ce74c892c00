/* Where a cross entropy finds its logits, and which outputs it must not score. */
#ifndef FERRY_COMPILE_LOGITS_H
#define FERRY_COMPILE_LOGITS_H

#include "compile/passes.h"

/* `producers` gives each tensor's place among the stage's operators, or -1. */

/* The SOFTMAX or LOGISTIC whose input the loss scores in place of the tensor `output`; or NULL. */
const node *find_scored_operator(const compilation *self, const int32_t *producers, int32_t index);
/* Fails if the loss would be computed, but mean nothing, for an output that has a target. */
ferry_status check_losses_fit(compilation *self, const int32_t *producers);

static inline int32_t last_length(const ferry_shape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* As the file means it, whatever shape a batch has given the tensor. */
static inline int32_t last_dimension(const compilation *self, int32_t id) {
    const plan_tensor *held = tensor_at(self, id);
    return last_length(held->file_shape ? held->file_shape : &held->tensor.shape);
}

#endif
