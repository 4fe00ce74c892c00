/* Float layers whose weights stay as the file stores them. */
#ifndef FERRY_CPU_CONV_WEIGHT_ONLY_H
#define FERRY_CPU_CONV_WEIGHT_ONLY_H

#include "cpu/conv/layer.h"

/* Whether the kernels can read the weights of such a layer, or its table. */
bool cpu_takes_stored_weights(const ferry_operator *op, const ferry_tensor *const *tensors);
/* Declines any other layer. */
ferry_status cpu_lower_weight_only(cpu_lowering *lowering);
/* Adds the step that takes the derivative of the input from that of the output, for the operator
 * that the lowering stands at. A convolution must be pointwise. */
ferry_status cpu_add_weight_only_derivative(cpu_lowering *lowering, int32_t derivative,
                                            int32_t result, bool accumulate);

#endif
