/* Deferred nodes. A move or an elementwise operator whose readers can all fuse it gets no step of
 * its own. It is computed inside its reader's expression, or else just before a step reads it. */
#ifndef FERRY_CPU_LAYERS_DEFER_H
#define FERRY_CPU_LAYERS_DEFER_H

#include "common/view.h"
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

/* Whether an operator that is no expression may look through deferred nodes, with the two functions
 * below. Attention does, if it has many queries. */
bool cpu_reads_views(const cpu_lowering *lowering, const ferry_operator *op);
/* Turns a view of a tensor into one of what lies behind its deferred moves, whose space may have
 * more axes. Given a `factor`, it also passes products with a number, and multiplies that by them.
 * On false, no strides describe it, and the arguments are spoilt. */
bool cpu_deferred_view(const cpu_lowering *lowering, int32_t *tensor, cpu_view *view,
                       float *factor);
/* Absorbs the deferred nodes between the current operator and the tensors that its step reads,
 * except those that a later step will want. */
void cpu_absorb_deferred(cpu_lowering *lowering, const int32_t *reads, int32_t count);

/* The rule for every operator that has a role in expressions. */
ferry_status cpu_lower_expression(cpu_lowering *lowering);

#endif
