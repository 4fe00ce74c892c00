/* Operators that move elements by strides. Derivatives go back the same way. */
#include "train/backward/map.h"

#include <string.h>

ferry_status train_reshape(train_node *node) {
    train_target target = train_target_of(node, 0);
    if (!target.accumulate && node->derivative == node->backward->output_derivatives[0])
        return ferry_cpu_interface.add_alias(node->lowering, target.tensor, node->derivative);
    cpu_space space = {1, {train_elements(node, node->op->inputs[0])}};
    return train_add_map(node, train_map_over("move_backward", space, target, node->derivative));
}

ferry_status train_view(train_node *node) {
    cpu_view view;
    cpu_operator_view(node->lowering->partition, node->op, &view);
    train_map map =
        train_map_over("move_backward", view.space, train_target_of(node, 0), node->derivative);
    map.operands[TRAIN_TARGET].access = view.access;
    map.target_floats = train_elements(node, node->op->inputs[0]);
    return train_add_map(node, map);
}

ferry_status train_pad(train_node *node) {
    const ferry_operator *op = node->op;
    train_map map = train_map_over("move_backward", train_space(train_shape(node, op->inputs[0])),
                                   train_target_of(node, 0), node->derivative);
    cpu_access *inside = &map.operands[TRAIN_D].access;
    *inside = cpu_dense_view(train_shape(node, op->outputs[0])).access;
    for (int32_t axis = 0; axis < map.space.rank; axis++)
        inside->offset += op->geometry.before[axis] * inside->strides[axis];
    if (train_target_of(node, 2).tensor >= 0)
        return train_linked(node);
    return train_add_map(node, map);
}

/* Folds one axis of `padded` into the target: the inside, and then each margin in reverse. */
static ferry_status fold_axis(const train_node *node, const ferry_shape *padded, int32_t axis,
                              int32_t from, train_target target) {
    const ferry_geometry *geometry = &node->op->geometry;
    ptrdiff_t before = geometry->before[axis], after = geometry->after[axis];
    ptrdiff_t length = padded->dims[axis] - before - after, skips_edge = !node->op->params.mode;
    ptrdiff_t inner = (ptrdiff_t)cpu_axes_elements(padded, axis + 1, padded->rank);
    const struct {
        ptrdiff_t count, from, to, direction;
    } parts[] = {{length, before, 0, 1},
                 {before, 0, before - 1 + skips_edge, -1},
                 {after, before + length, length - 1 - skips_edge, -1}};
    for (int i = 0; i < 3; i++, target.accumulate = true) {
        cpu_space space = {
            3, {cpu_axes_elements(padded, 0, axis), (size_t)parts[i].count, (size_t)inner}};
        train_map map = train_map_over("move_backward", space, target, from);
        map.operands[TRAIN_TARGET].access =
            (cpu_access){parts[i].to * inner, {length * inner, parts[i].direction * inner, 1}};
        map.operands[TRAIN_D].access =
            (cpu_access){parts[i].from * inner, {padded->dims[axis] * inner, inner, 1}};
        if (parts[i].count > 0)
            FERRY_TRY(train_add_map(node, map));
    }
    return FERRY_OK;
}

ferry_status train_mirror_pad(train_node *node) {
    const ferry_shape *input = train_shape(node, node->op->inputs[0]);
    ferry_shape shape = *train_shape(node, node->op->outputs[0]);
    if (ferry_shape_equal(&shape, input))
        return train_reshape(node);
    int32_t from = node->derivative;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        ferry_shape padded = shape;
        shape.dims[axis] = input->dims[axis];
        if (shape.dims[axis] == padded.dims[axis])
            continue;
        train_target target = train_target_of(node, 0);
        if (!ferry_shape_equal(&shape, input)) {
            target.accumulate = false;
            FERRY_TRY(train_temporary(node, ferry_shape_elements(&shape), &target.tensor));
        }
        FERRY_TRY(fold_axis(node, &padded, axis, from, target));
        from = target.tensor;
    }
    return FERRY_OK;
}

/* The place of the next part within the rows of a whole, which start at the operator's axis. */
static cpu_view next_part(const train_node *node, int32_t whole, int32_t part, size_t *offset) {
    size_t rows = cpu_axes_elements(train_shape(node, whole), 0, node->op->geometry.axis);
    size_t width = train_elements(node, part) / rows, first = *offset;
    *offset += width;
    return (cpu_view){{2, {rows, width}},
                      {(ptrdiff_t)first, {(ptrdiff_t)(train_elements(node, whole) / rows), 1}}};
}

ferry_status train_join(train_node *node) {
    const ferry_operator *op = node->op;
    size_t offset = 0;
    for (int32_t i = 0; i < op->input_count; i++) {
        cpu_view part = next_part(node, op->outputs[0], op->inputs[i], &offset);
        train_map map =
            train_map_over("move_backward", part.space, train_target_of(node, i), node->derivative);
        map.operands[TRAIN_D].access = part.access;
        FERRY_TRY(train_add_map(node, map));
    }
    return FERRY_OK;
}

ferry_status train_split(train_node *node) {
    const ferry_operator *op = node->op;
    const int32_t *derivatives = node->backward->output_derivatives;
    int32_t position = op->type == FERRY_OP_SPLIT, whole = op->inputs[position];
    train_target target = train_target_of(node, position);
    for (int32_t i = 0; i < op->output_count && !target.accumulate; i++) {
        if (derivatives[i] < 0) {
            FERRY_TRY(train_add_zeros(node, target.tensor, train_elements(node, whole)));
            target.accumulate = true;
        }
    }
    size_t offset = 0;
    for (int32_t i = 0; i < op->output_count; i++) {
        cpu_view part = next_part(node, whole, op->outputs[i], &offset);
        train_map map = train_map_over("move_backward", part.space, target, derivatives[i]);
        map.operands[TRAIN_TARGET].access = part.access;
        map.target_floats = 0;
        if (derivatives[i] >= 0)
            FERRY_TRY(train_add_map(node, map));
    }
    return FERRY_OK;
}

/* SPACE_TO_BATCH_ND and its inverse, between large images and more small ones. */
typedef struct batch_blocks {
    int32_t derivative;
    train_target target;
    bool to_batch;
    size_t images, small_images, channels, target_floats;
    struct {
        size_t large, small, block, before;
    } axes[2];
} batch_blocks;

static ferry_status move_blocks_back(void *state, const ferry_call *call) {
    const batch_blocks *b = state;
    const float *derivative = ferry_call_data(call, b->derivative);
    float *target = ferry_call_data(call, b->target.tensor);
    size_t pixels = b->axes[0].small * b->axes[1].small;
    if (!b->target.accumulate)
        memset(target, 0, b->target_floats * sizeof(float));
    for (size_t small = 0; small < b->small_images * pixels; small++) {
        size_t image = small / pixels, phase = image / b->images;
        /* A place in the margin before wraps round, and so is past the end too. */
        size_t row = small % pixels / b->axes[1].small * b->axes[0].block +
                     phase / b->axes[1].block - b->axes[0].before;
        size_t column = small % b->axes[1].small * b->axes[1].block + phase % b->axes[1].block -
                        b->axes[1].before;
        if (row >= b->axes[0].large || column >= b->axes[1].large)
            continue;
        size_t large = (image % b->images * b->axes[0].large + row) * b->axes[1].large + column;
        const float *from = derivative + (b->to_batch ? small : large) * b->channels;
        float *to = target + (b->to_batch ? large : small) * b->channels;
        for (size_t c = 0; c < b->channels; c++)
            to[c] += from[c];
    }
    return FERRY_OK;
}

ferry_status train_batch_blocks(train_node *node) {
    const ferry_operator *op = node->op;
    bool to_batch = op->type == FERRY_OP_SPACE_TO_BATCH_ND;
    const ferry_shape *large = train_shape(node, to_batch ? op->inputs[0] : op->outputs[0]);
    const ferry_shape *small = train_shape(node, to_batch ? op->outputs[0] : op->inputs[0]);
    batch_blocks b = {node->derivative,
                      train_target_of(node, 0),
                      to_batch,
                      (size_t)large->dims[0],
                      (size_t)small->dims[0],
                      (size_t)large->dims[large->rank - 1],
                      train_elements(node, op->inputs[0]),
                      {{1, 1, 1, 0}, {1, 1, 1, 0}}};
    for (int32_t axis = 1; axis < large->rank - 1; axis++) {
        size_t before = (size_t)op->geometry.before[axis], length = (size_t)large->dims[axis];
        b.axes[axis - 1].large = length;
        b.axes[axis - 1].small = (size_t)small->dims[axis];
        b.axes[axis - 1].block =
            (before + length + (size_t)op->geometry.after[axis]) / (size_t)small->dims[axis];
        b.axes[axis - 1].before = before;
    }
    return train_add_step(node->lowering,
                          &(train_step){"batch_blocks_backward", move_blocks_back, &b, sizeof b,
                                        .read_count = 1, .reads = {b.derivative}, .target_count = 1,
                                        .targets = {b.target}});
}
