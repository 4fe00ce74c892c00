/* The losses' formulas, in double precision. */
#ifndef FERRY_CLI_CONFORM_LOSSES_H
#define FERRY_CLI_CONFORM_LOSSES_H

#include "ferry/train.h"

/* That of a training step, for an output of values or logits, and a target of its shape. */
double expected_loss(const ferry_output_loss *loss, const ferry_tensor *output, const float *values,
                     const float *target);

#endif
