/* Layers in float arithmetic whose weights stay int4, int8 or float16 on the device. */
#ifndef FERRY_OPENCL_OPERATORS_NARROW_H
#define FERRY_OPENCL_OPERATORS_NARROW_H

#include "opencl/operators/rules.h"

/* Whether a layer or a lookup takes weights that stand for their real values. */
bool has_narrow_weights(const ferry_operator *op, const ferry_tensor *const *tensors);
/* For the input and the bias of any product with one frozen matrix of such weights. */
void narrow_backward(draft *self, const layer *work);

/* A decoded token's RMS norm runs in one launch with the layers that read it, and their gate. This
 * lists those nodes from the norm at `position` on, and returns how many there are, or 0. */
int32_t find_normed_layers(const ferry_partition *partition, int32_t position,
                           int32_t nodes[MAX_FUSED]);
extern const rule normed_layers_rule;

#endif
