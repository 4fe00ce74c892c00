/* Which tensors gain from NCHW, among nodes that would take NHWC as well. */
#ifndef FERRY_COMPILE_LAYOUTS_H
#define FERRY_COMPILE_LAYOUTS_H

#include "compile/passes.h"

/* By tensor, in the scratch pool; NULL without memory. A node that claims NCHW with `any_layout`
 * joins its tensors of rank 4 that have one type. Such a set is planar if a node insists on NCHW
 * for one of them, as a convolution may. A transformer's heads are not, so their reshapes stay
 * free. */
bool *find_planar_tensors(compilation *self);

#endif
