/* Which dynamic-range FULLY_CONNECTED layers round their input by groups rather than by rows. It is
 * decided before placement, so that every backend is asked for the same arithmetic. */
#ifndef FERRY_COMPILE_GROUPED_INPUT_H
#define FERRY_COMPILE_GROUPED_INPUT_H

#include "compile/passes.h"

/* Sets the `mode` of the plan's copy of such an operator. */
ferry_status choose_input_groups(compilation *self, ferry_operator *op);

#endif
