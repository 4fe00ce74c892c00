/* SPACE_TO_BATCH_ND puts the place in a block before the sample, so no rule can follow a batch
 * through it. For one image it is a pad and a transposition, which do have rules. */
#include "graph/elements.h"
#include "unroll/trace.h"

bool moves_blocks(ferry_operator_type type) {
    return type == FERRY_OP_SPACE_TO_BATCH_ND || type == FERRY_OP_BATCH_TO_SPACE_ND;
}

term *trace_blocks(trace *t, step at, const ferry_geometry *geometry) {
    const bool to_batch = at.op->type == FERRY_OP_SPACE_TO_BATCH_ND;
    term *x = at.inputs[0];
    const ferry_shape *large = to_batch ? &x->tensor.shape : &at.outputs->tensor.shape;
    const ferry_shape *small = to_batch ? &at.outputs->tensor.shape : &x->tensor.shape;
    const int32_t rank = large->rank;
    if (x->tensor.type != FERRY_FLOAT32 || large->dims[0] != 1 || ferry_shape_elements(large) == 0)
        return NULL;
    /* As [1, rows, place down, columns, place across, channels], and with the places first. */
    ferry_shape padded = *large, split = FERRY_SHAPE(1, 1, 1, 1, 1, large->dims[rank - 1]);
    int32_t margins[2 * FERRY_MAX_RANK] = {0};
    for (ptrdiff_t axis = 1; axis < rank - 1; axis++) {
        margins[2 * axis] = geometry->before[axis];
        margins[2 * axis + 1] = geometry->after[axis];
        padded.dims[axis] += geometry->before[axis] + geometry->after[axis];
        split.dims[2 * axis - 1] = small->dims[axis];
        split.dims[2 * axis] = padded.dims[axis] / small->dims[axis];
    }
    if (to_batch) {
        x = APPLY(t, PAD, x,
                  trace_reshape(t, trace_integers(t, margins, 2 * rank), FERRY_SHAPE(rank, 2)));
        x = APPLY(t, TRANSPOSE, trace_reshape(t, x, split),
                  trace_integers(t, FERRY_LIST(0, 2, 4, 1, 3, 5)));
        return trace_reshape(t, x, *small);
    }
    const int32_t *d = split.dims;
    x = trace_reshape(t, x, FERRY_SHAPE(1, d[2], d[4], d[1], d[3], d[5]));
    x = trace_reshape(t, APPLY(t, TRANSPOSE, x, trace_integers(t, FERRY_LIST(0, 3, 1, 4, 2, 5))),
                      padded);
    for (int32_t axis = 1; axis < rank - 1; axis++)
        x = trace_slice(t, x, axis, geometry->before[axis], large->dims[axis]);
    return x;
}
