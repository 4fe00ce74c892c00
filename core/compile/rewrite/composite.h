/* Opening composites. A session plans and runs each graph with the decompositions of its composites
 * written out in their place, and the model stays as the file has it. */
#ifndef FERRY_COMPILE_REWRITE_COMPOSITE_H
#define FERRY_COMPILE_REWRITE_COMPOSITE_H

#include "compile/program.h"

/* Fills `graphs`. In an opened one the file's tensors keep their ids, and each operator has the
 * index of the file's operator that it is or lies in. */
ferry_status program_open_composites(program *self, ferry_error *error);

/* Turns a tensor of an opened graph into the subgraph and the id that it has in the file. */
void program_locate_tensor(const program *self, int32_t *subgraph, int32_t *tensor);

#endif
