/* An app's custom operators, as Ferry's. */
#ifndef FERRY_COMPAT_TFLITE_CUSTOM_H
#define FERRY_COMPAT_TFLITE_CUSTOM_H

#include "interpreter.h"

typedef struct custom_operators custom_operators;

/* Starts a kernel for each node that the interpreter's options have one for. On failure, which is
 * reported, `*result` is still to be destroyed. */
tflite_status custom_operators_create(tflite_interpreter *interpreter, custom_operators **result);
void custom_operators_destroy(custom_operators *self);
/* It ends with NULL. */
const ferry_custom_operator *const *custom_operators_list(const custom_operators *self);

#endif
