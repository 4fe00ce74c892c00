/* A file has TRANSPOSE_CONV's inputs as shape, filter, image and bias. A backend that takes
 * rewrites gets them as any other layer's: image, filter and bias, and then the shape. */
#ifndef FERRY_COMPILE_REWRITE_OPERANDS_H
#define FERRY_COMPILE_REWRITE_OPERANDS_H

#include "compile/passes.h"

typedef struct reordered_node {
    ferry_node abi;
    ferry_operator op;
    int32_t inputs[4];
} reordered_node;

/* The node as a backend is offered it: its own, or one that is made in `room`. */
const ferry_node *node_as_offered(const node *offered, const backend *asked, reordered_node *room);
/* A placed node's operator in the file's order; NULL without memory. */
ferry_operator *node_in_file_order(plan *owner, const node *placed);

#endif
