/* A builtin operator's options and version, as TensorFlow Lite shows them to a delegate. */
#ifndef FERRY_DELEGATE_OPTIONS_H
#define FERRY_DELEGATE_OPTIONS_H

#include "ferry/operators.h"

enum { TFLITE_OPTION_BYTES = 64 }; /* the longest struct has 40 */

/* Whether a delegate can be shown operators of this type. */
bool tflite_can_describe(ferry_operator_type type);
/* Fills zeroed memory. False for an operator that has no options. */
bool tflite_write_options(const ferry_operator *op, const ferry_tensor *const *tensors,
                          void *options);
/* A delegate goes by this to decline options that are newer than itself. */
int tflite_version_of(const ferry_operator *op, const ferry_tensor *const *tensors);

#endif
