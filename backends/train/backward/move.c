/* Operators that move elements by strides. Derivatives go back the same way. */
#include "train/backward/map.h"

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
