#ifndef FERRY_GRAPH_VALIDATE_H
#define FERRY_GRAPH_VALIDATE_H

#include "graph/model.h"

/* Checks what does not depend on input shapes, for the reader and the builder alike: the limits;
 * ids in range; one producer for each tensor, ahead of its readers, and none for an input, a
 * constant or a variable; no tensor twice among the inputs; quantisation that fits its tensor;
 * control flow whose bodies exist, match it in count and type, and do not recurse.
 * What Ferry cannot run passes, so that a session can list them all at once. */
ferry_status model_validate(const ferry_model *model, ferry_error *error);

/* Parts of it, for refusing early. */
ferry_status model_check_counts(int64_t operators, int64_t tensors, ferry_error *error);
ferry_status type_validate(ferry_type type, ferry_error *error);
ferry_status tensor_validate(const ferry_tensor *tensor, ferry_error *error);
/* Passes over ids that are out of range. */
ferry_status operator_check_blockwise(const ferry_graph *graph, const ferry_operator *op,
                                      ferry_error *error);

#endif
