/* Deferred nodes. A move or an elementwise operator whose readers can all fuse it gets no step of
 * its own. It is computed inside its reader's expression, or else just before a step reads it. */
#ifndef FERRY_CPU_LAYERS_DEFER_H
#define FERRY_CPU_LAYERS_DEFER_H

#include "cpu/base/cpu.h"

/* Turns deferring on. From then on, a step that reads the output
 * of a FORWARD node for another FORWARD node must be added through cpu_add_step(). */
ferry_status cpu_defer_begin(cpu_lowering *lowering);
/* Computes whatever is still deferred, after the last node. */
ferry_status cpu_defer_end(cpu_lowering *lowering);

/* The operator that is to compute a deferred tensor; NULL for any other tensor. */
const ferry_operator *cpu_deferred_operator(const cpu_lowering *lowering, int32_t tensor);
/* Adds the steps for those of the tensors that are deferred. */
ferry_status cpu_materialize(const cpu_lowering *lowering, const int32_t *tensors, int32_t count);

/* The rule for every operator that has a role in expressions. */
ferry_status cpu_lower_expression(cpu_lowering *lowering);

#endif
