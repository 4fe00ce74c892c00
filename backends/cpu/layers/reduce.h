/* Reductions over any set of axes. */
#ifndef FERRY_CPU_LAYERS_REDUCE_H
#define FERRY_CPU_LAYERS_REDUCE_H

#include "cpu/layers/window.h"

/* Adds the step that folds the current operator's first input, of float32, int32 or bool, along
 * the axes whose bits are set. Only floats can be averaged. */
ferry_status cpu_add_reduction(cpu_lowering *lowering, uint32_t axes, cpu_fold fold, bool averages);

#endif
