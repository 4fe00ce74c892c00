/* Types that kernels do not compute in. An operator on float16 or bfloat16 becomes one on float32
 * between conversions, so each result is rounded as the file says. A layer's int2 weights become
 * int4, and a blockwise table of a GATHER gets a DEQUANTIZE. Converted constants are folded and
 * shared like any others. */
#ifndef FERRY_COMPILE_REWRITE_WIDEN_H
#define FERRY_COMPILE_REWRITE_WIDEN_H

#include "compile/rewrite/composite.h"

bool needs_widening(const ferry_operator *op, const ferry_tensor *const *tensors);
/* Appends the operator with its conversions. False without memory. */
bool append_widened(pool *memory, opened_graph *into, const ferry_operator *op);

#endif
