/* Operators that only move elements, to places that their parameters decide. */
#include "reference/kernels.h"
#include "reference/walk.h"

#include <string.h>

ferry_status reference_copy(const kernel_call *call) {
    memmove(call->y.data, call->x.data, ferry_tensor_bytes(call->y.tensor));
    return FERRY_OK;
}

static int32_t mirrored(int32_t place, int32_t length, bool repeats_edge) {
    if (place < 0)
        return -place - repeats_edge;
    return place < length ? place : length - 2 + repeats_edge - (place - length);
}

/* These find the position in the input of the output's position `at`. */

static void source_by_axis(const kernel_call *call, const int32_t *at, int32_t *from) {
    const ferry_geometry *geometry = call->geometry;
    for (int32_t axis = 0; axis < call->x.shape.rank; axis++) {
        int32_t length = call->x.shape.dims[axis];
        if (call->type == FERRY_OP_TRANSPOSE)
            from[geometry->permutation[axis]] = at[axis];
        else if (call->type == FERRY_OP_REVERSE_V2)
            from[axis] = geometry->axes >> axis & 1U ? length - 1 - at[axis] : at[axis];
        else if (call->type == FERRY_OP_MIRROR_PAD)
            from[axis] = mirrored(at[axis] - geometry->before[axis], length, call->params->mode);
        else if (call->type == FERRY_OP_PAD || call->type == FERRY_OP_PADV2)
            from[axis] = at[axis] - geometry->before[axis];
        else /* TILE and BROADCAST_TO */
            from[axis] = at[axis + call->y.shape.rank - call->x.shape.rank] % length;
    }
}

static void source_in_space(const kernel_call *call, const int32_t *at, int32_t *from) {
    int32_t block = call->params->block_size;
    int32_t channels = call->x.shape.dims[3];
    from[0] = at[0];
    from[1] = at[1] * block + at[3] / channels / block;
    from[2] = at[2] * block + at[3] / channels % block;
    from[3] = at[3] % channels;
}

static void source_in_depth(const kernel_call *call, const int32_t *at, int32_t *from) {
    int32_t block = call->params->block_size;
    from[0] = at[0];
    from[1] = at[1] / block;
    from[2] = at[2] / block;
    from[3] = (at[1] % block * block + at[2] % block) * call->y.shape.dims[3] + at[3];
}

static int32_t block_of(const kernel_call *call, int32_t axis) {
    const ferry_operands *operands = call->operands;
    return (int32_t)element_integer(operands->inputs[1]->type, operands->input_data[1],
                                    (size_t)axis - 1);
}

static void source_in_batches(const kernel_call *call, const int32_t *at, int32_t *from) {
    int32_t last = call->x.shape.rank - 1;
    int32_t phase = 0;
    for (int32_t axis = 1; axis < last; axis++) {
        int64_t place = (int64_t)at[axis] + call->geometry->before[axis];
        int32_t block = block_of(call, axis);
        from[axis] = (int32_t)(place / block);
        phase = phase * block + (int32_t)(place % block);
    }
    from[0] = phase * call->y.shape.dims[0] + at[0];
    from[last] = at[last];
}

static void source_in_blocks(const kernel_call *call, const int32_t *at, int32_t *from) {
    int32_t last = call->x.shape.rank - 1;
    int32_t phase = at[0] / call->x.shape.dims[0];
    for (int32_t axis = last - 1; axis > 0; axis--) {
        int32_t block = block_of(call, axis);
        from[axis] = at[axis] * block + phase % block - call->geometry->before[axis];
        phase /= block;
    }
    from[0] = at[0] % call->x.shape.dims[0];
    from[last] = at[last];
}

static void find_source(const kernel_call *call, const int32_t *at, int32_t *from) {
    if (call->type == FERRY_OP_SPACE_TO_DEPTH)
        source_in_space(call, at, from);
    else if (call->type == FERRY_OP_DEPTH_TO_SPACE)
        source_in_depth(call, at, from);
    else if (call->type == FERRY_OP_BATCH_TO_SPACE_ND)
        source_in_batches(call, at, from);
    else if (call->type == FERRY_OP_SPACE_TO_BATCH_ND)
        source_in_blocks(call, at, from);
    else
        source_by_axis(call, at, from);
}

ferry_status reference_rearrange(const kernel_call *call) {
    int32_t from[FERRY_MAX_RANK] = {0};
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        find_source(call, w.at, from);
        copy_elements(&call->y, w.index, &call->x, index_at(&call->x.shape, from), 1);
    }
    return FERRY_OK;
}

static bool is_inside(const ferry_shape *shape, const int32_t *at) {
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (at[axis] < 0 || at[axis] >= shape->dims[axis])
            return false;
    return true;
}

ferry_status reference_pad(const kernel_call *call) {
    operand value = call->type == FERRY_OP_SPACE_TO_BATCH_ND ? (operand){0} : call_input(call, 2);
    int32_t from[FERRY_MAX_RANK] = {0};
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        find_source(call, w.at, from);
        if (is_inside(&call->x.shape, from))
            copy_elements(&call->y, w.index, &call->x, index_at(&call->x.shape, from), 1);
        else if (value.tensor)
            copy_elements(&call->y, w.index, &value, 0, 1);
        else
            set_real(&call->y, w.index, 0);
    }
    return FERRY_OK;
}

ferry_status reference_slice(const kernel_call *call) {
    const ferry_geometry *geometry = call->geometry;
    ferry_shape taken = {.rank = call->x.shape.rank};
    memcpy(taken.dims, geometry->extent, sizeof taken.dims);
    WALK_UNLESS (w, &taken, call->cancel) {
        int32_t from[FERRY_MAX_RANK] = {0};
        for (int32_t axis = 0; axis < taken.rank; axis++)
            from[axis] = geometry->begin[axis] + w.at[axis] * geometry->step[axis];
        copy_elements(&call->y, w.index, &call->x, index_at(&call->x.shape, from), 1);
    }
    return FERRY_OK;
}

/* The start is moved as far as it takes for the update to fit. The output may be the input's own
 * memory, and then only the update is written. */
ferry_status reference_update_slice(const kernel_call *call) {
    const ferry_shape *whole = &call->y.shape;
    operand update = call_input(call, 1);
    operand starts = call_input(call, 2);
    int32_t start[FERRY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < whole->rank; axis++)
        start[axis] = (int32_t)clamp_integer(get_integer(&starts, (size_t)axis), 0,
                                             whole->dims[axis] - update.shape.dims[axis]);
    if (call->y.data != call->x.data)
        copy_elements(&call->y, 0, &call->x, 0, call->y.count);
    ferry_shape rows = update.shape;
    size_t length = 1;
    for (int32_t axis = rows.rank; axis-- > 0;) {
        length *= (size_t)rows.dims[axis];
        rows.dims[axis] = 1;
        if (update.shape.dims[axis] != whole->dims[axis])
            break;
    }
    size_t first = index_at(whole, start);
    WALK_UNLESS (w, &rows, call->cancel) {
        copy_elements(&call->y, first + index_at(whole, w.at), &update, w.index * length, length);
    }
    return FERRY_OK;
}

static void append_part(const kernel_call *call, size_t to, const operand *part, size_t from,
                        size_t count) {
    const operand *y = &call->y;
    ferry_activation activation = call->params->activation;
    bool rescales = tensor_has_scales(part->tensor) && tensor_has_scales(y->tensor) &&
                    y->tensor->quantization.count == 1 && part->scale > 0 && y->scale > 0 &&
                    (part->scale != y->scale || part->zero_point != y->zero_point);
    if (!rescales && activation == FERRY_ACTIVATION_NONE) {
        copy_elements(y, to, part, from, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        set_real(y, to + i, activate(get_real(part, from + i), activation));
}

ferry_status reference_join(const kernel_call *call) {
    size_t rows = shape_span(&call->y.shape, 0, call->geometry->axis);
    size_t offset = 0;
    for (int32_t i = 0; i < call->operands->op->input_count; i++) {
        operand part = call_input(call, i);
        size_t width = part.count / rows;
        for (size_t row = 0; row < rows && goes_on(call); row++)
            append_part(call, row * (call->y.count / rows) + offset, &part, row * width, width);
        offset += width;
    }
    return FERRY_OK;
}

ferry_status reference_split(const kernel_call *call) {
    size_t rows = shape_span(&call->x.shape, 0, call->geometry->axis);
    size_t offset = 0;
    for (int32_t i = 0; i < call->operands->op->output_count; i++) {
        operand part = operand_output(call->operands, i);
        size_t width = part.count / rows;
        for (size_t row = 0; row < rows && goes_on(call); row++)
            copy_elements(&part, row * width, &call->x, row * (call->x.count / rows) + offset,
                          width);
        offset += width;
    }
    return FERRY_OK;
}
