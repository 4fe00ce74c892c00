/* How the nodes that a delegate wants are grouped, and each group replaced by one of its own. */
#ifndef FERRY_DELEGATE_REPLACE_H
#define FERRY_DELEGATE_REPLACE_H

#include "subgraph.h"

static inline const tflite_opaque_delegate *delegate_as_opaque(const tflite_delegate *delegate) {
    return delegate->prepare ? NULL : delegate->opaque;
}

tflite_status subgraph_replace(tflite_context *context, tflite_kernel kernel,
                               const tflite_ints *nodes, tflite_delegate *delegate);
/* The subsets last until the next preview. */
tflite_status subgraph_preview(tflite_context *context, const tflite_ints *nodes,
                               tflite_subset **subsets, int *count);
void subgraph_drop_previews(subgraph *self);

#endif
