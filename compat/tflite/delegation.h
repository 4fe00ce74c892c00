/* The backends that an app's delegates stand for. */
#ifndef FERRY_COMPAT_TFLITE_DELEGATION_H
#define FERRY_COMPAT_TFLITE_DELEGATION_H

#include "interpreter.h"

typedef struct delegation delegation;

/* For the delegates that the interpreter's options have now. NULL without memory. It lasts as long
 * as the sessions, and is ended by free(). */
delegation *delegation_create(tflite_interpreter *interpreter);
/* Sets the backends and the threads, where Ferry's variables do not. */
void delegation_choose(const delegation *self, ferry_options *options);
bool delegation_has_failed(const delegation *self);

#endif
