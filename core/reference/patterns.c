/* Operators that lay elements out in a pattern: along a diagonal, spaced, or partly reversed. */
#include "reference/kernels.h"
#include "reference/walk.h"

#include <string.h>

ferry_status reference_reverse_sequence(const kernel_call *call) {
    const ferry_shape *shape = &call->y.shape;
    operand lengths = call_input(call, 1);
    int32_t axis = call->geometry->axis;
    WALK_UNLESS (w, shape, call->cancel) {
        long long length = get_integer(&lengths, (size_t)w.at[call->params->batch_dims]);
        if (length < 0 || length > shape->dims[axis])
            return FAIL(call->error, FERRY_BAD_DATA,
                        "length %lld is out of range for axis %d, of length %d", length, axis,
                        shape->dims[axis]);
        int32_t at[FERRY_MAX_RANK];
        memcpy(at, w.at, sizeof at);
        if (at[axis] < length)
            at[axis] = (int32_t)length - 1 - at[axis];
        copy_elements(&call->y, w.index, &call->x, index_at(shape, at), 1);
    }
    return FERRY_OK;
}

ferry_status reference_diagonal(const kernel_call *call) {
    const operand *y = &call->y;
    bool keeps_rest = call->type == FERRY_OP_MATRIX_SET_DIAG;
    operand diagonal = call_input(call, keeps_rest);
    if (keeps_rest)
        copy_elements(y, 0, &call->x, 0, y->count);
    for (size_t i = 0; !keeps_rest && i < y->count && goes_on(call); i++)
        set_real(y, i, 0);
    size_t length = length_of(&diagonal, -1);
    for (size_t i = 0; i < diagonal.count && goes_on(call); i++) {
        size_t row = i / length * length_of(y, -2) + i % length;
        copy_elements(y, row * length_of(y, -1) + i % length, &diagonal, i, 1);
    }
    return FERRY_OK;
}

ferry_status reference_dilate(const kernel_call *call) {
    operand filling = call_input(call, 2);
    for (size_t i = 0; i < call->y.count && goes_on(call); i++)
        copy_elements(&call->y, i, &filling, 0, 1);
    WALK_UNLESS (w, &call->x.shape, call->cancel) {
        int32_t at[FERRY_MAX_RANK] = {0};
        for (int32_t axis = 0; axis < call->y.shape.rank; axis++)
            at[axis] = w.at[axis] * call->geometry->step[axis];
        copy_elements(&call->y, index_at(&call->y.shape, at), &call->x, w.index, 1);
    }
    return FERRY_OK;
}
