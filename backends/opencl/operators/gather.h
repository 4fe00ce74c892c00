#ifndef FERRY_OPENCL_OPERATORS_GATHER_H
#define FERRY_OPENCL_OPERATORS_GATHER_H

#include "opencl/operators/rules.h"

/* Makes the run fail at its next wait if an index of the draft's gather or lookup is out of range.
 * It must be the first to take scratch. */
void launch_index_check(draft *self);

#endif
