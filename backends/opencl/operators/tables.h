#ifndef FERRY_OPENCL_OPERATORS_TABLES_H
#define FERRY_OPENCL_OPERATORS_TABLES_H

#include "opencl/operators/rules.h"

/* Any function of one quantised value, exactly as the reference kernel has it. */
void launch_look_up(draft *self, const layer *work);

const char *softmax_objection(const ferry_node *node, const ferry_tensor *const *tensors);
void launch_quantized_softmax(draft *self, const layer *work);

#endif
