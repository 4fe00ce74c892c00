#include "common/view.h"

#include <stdlib.h>
#include <string.h>

size_t cpu_space_points(const cpu_space *space) {
    size_t points = 1;
    for (int32_t axis = 0; axis < space->rank; axis++)
        points *= space->dims[axis];
    return points;
}

cpu_access cpu_dense_access(const cpu_space *space) {
    cpu_access access = {0};
    ptrdiff_t stride = 1;
    for (int32_t axis = space->rank - 1; axis >= 0; axis--) {
        access.strides[axis] = stride;
        stride *= (ptrdiff_t)space->dims[axis];
    }
    return access;
}

ptrdiff_t cpu_access_at(const cpu_space *space, const cpu_access *access, size_t point) {
    ptrdiff_t offset = access->offset;
    for (int32_t axis = space->rank - 1; axis >= 0 && point > 0; axis--) {
        offset += (ptrdiff_t)(point % space->dims[axis]) * access->strides[axis];
        point /= space->dims[axis];
    }
    return offset;
}

bool cpu_access_equal(const cpu_space *space, const cpu_access *a, const cpu_access *b) {
    for (int32_t axis = 0; axis < space->rank; axis++)
        if (space->dims[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return a->offset == b->offset;
}

cpu_view cpu_dense_view(const ferry_shape *shape) {
    cpu_view view = {.space.rank = shape->rank};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        view.space.dims[axis] = (size_t)shape->dims[axis];
    view.access = cpu_dense_access(&view.space);
    return view;
}

void cpu_view_append(cpu_view *view, size_t length, ptrdiff_t stride) {
    view->space.dims[view->space.rank] = length;
    view->access.strides[view->space.rank++] = stride;
}

cpu_view cpu_broadcast_view(const ferry_shape *from, const ferry_shape *to) {
    cpu_view source = cpu_dense_view(from), view = {0};
    for (int32_t axis = 0; axis < to->rank; axis++) {
        int32_t own = axis + from->rank - to->rank;
        bool repeats = own < 0 || from->dims[own] == 1;
        cpu_view_append(&view, (size_t)to->dims[axis], repeats ? 0 : source.access.strides[own]);
    }
    return view;
}

void cpu_view_simplify(cpu_view *view) {
    cpu_view simple = {.access.offset = view->access.offset};
    for (int32_t axis = 0; axis < view->space.rank; axis++) {
        size_t length = view->space.dims[axis];
        ptrdiff_t stride = view->access.strides[axis];
        int32_t last = simple.space.rank - 1;
        if (length == 1)
            continue;
        if (last >= 0 && simple.access.strides[last] == stride * (ptrdiff_t)length)
            length *= simple.space.dims[--simple.space.rank];
        cpu_view_append(&simple, length, stride);
    }
    *view = simple;
}

/* Both directions exchange the two middle axes of [rows, A, B, one block's row]. */
static cpu_view exchange_blocks(const ferry_operator *op, const ferry_shape *input) {
    bool to_depth = op->type == FERRY_OP_SPACE_TO_DEPTH;
    size_t block = (size_t)op->params.block_size, width = (size_t)input->dims[2];
    size_t outer = to_depth ? block : width, inner = to_depth ? width / block : block;
    size_t run = to_depth ? (size_t)input->dims[3] * block : (size_t)input->dims[3] / block;
    cpu_view view = {0};
    cpu_view_append(&view, ferry_shape_elements(input) / (outer * inner * run),
                    (ptrdiff_t)(outer * inner * run));
    cpu_view_append(&view, inner, (ptrdiff_t)run);
    cpu_view_append(&view, outer, (ptrdiff_t)(inner * run));
    cpu_view_append(&view, run, 1);
    return view;
}

static cpu_view view_by_axes(const ferry_operator *op, const ferry_shape *input,
                             const ferry_shape *output) {
    const ferry_geometry *geometry = &op->geometry;
    cpu_view source = cpu_dense_view(input), view = {0};
    for (int32_t axis = 0; axis < input->rank; axis++) {
        int32_t from = op->type == FERRY_OP_TRANSPOSE ? geometry->permutation[axis] : axis;
        size_t length = source.space.dims[from];
        ptrdiff_t stride = source.access.strides[from];
        if (op->type == FERRY_OP_SLICE || op->type == FERRY_OP_STRIDED_SLICE) {
            view.access.offset += geometry->begin[axis] * stride;
            length = (size_t)geometry->extent[axis];
            stride *= geometry->step[axis];
        } else if (op->type == FERRY_OP_REVERSE_V2 && geometry->axes >> axis & 1U) {
            view.access.offset += (ptrdiff_t)(length - 1) * stride;
            stride = -stride;
        } else if (op->type == FERRY_OP_TILE) {
            cpu_view_append(&view, (size_t)output->dims[axis] / length, 0);
        }
        cpu_view_append(&view, length, stride);
    }
    return view;
}

bool cpu_operator_view(const ferry_partition *partition, const ferry_operator *op, cpu_view *view) {
    const ferry_shape *input = &partition->tensors[op->inputs[0]]->shape;
    const ferry_shape *output = &partition->tensors[op->outputs[0]]->shape;
    switch (op->type) {
    case FERRY_OP_RESHAPE:
    case FERRY_OP_SQUEEZE:
    case FERRY_OP_EXPAND_DIMS:
        *view = cpu_dense_view(output);
        break;
    case FERRY_OP_BROADCAST_TO:
        *view = cpu_broadcast_view(input, output);
        break;
    case FERRY_OP_SPACE_TO_DEPTH:
    case FERRY_OP_DEPTH_TO_SPACE:
        *view = exchange_blocks(op, input);
        break;
    case FERRY_OP_TRANSPOSE:
    case FERRY_OP_SLICE:
    case FERRY_OP_STRIDED_SLICE:
    case FERRY_OP_REVERSE_V2:
    case FERRY_OP_TILE:
        *view = view_by_axes(op, input, output);
        break;
    default:
        return false;
    }
    cpu_view_simplify(view);
    return true;
}

static cpu_composition split_axis(cpu_space *space, int32_t axis, size_t inner) {
    if (space->rank == CPU_MAX_AXES || inner < 2 || space->dims[axis] % inner != 0)
        return CPU_NOT_STRIDED;
    memmove(&space->dims[axis + 1], &space->dims[axis],
            (size_t)(space->rank++ - axis) * sizeof *space->dims);
    space->dims[axis] /= inner;
    space->dims[axis + 1] = inner;
    return CPU_SPACE_SPLIT;
}

/* An index into the view is a number with a digit for each of its axes. The composition is strided
 * if each axis of the space moves one digit, and no digit ever carries. */
cpu_composition cpu_compose(cpu_space *space, const cpu_view *view, cpu_access *access) {
    cpu_access pitches = cpu_dense_access(&view->space), result = {.offset = view->access.offset};
    for (int32_t digit = 0; digit < view->space.rank; digit++) {
        ptrdiff_t pitch = pitches.strides[digit], base = (ptrdiff_t)view->space.dims[digit];
        ptrdiff_t lowest = access->offset / pitch % base, highest = lowest;
        result.offset += lowest * view->access.strides[digit];
        for (int32_t axis = 0; axis < space->rank; axis++) {
            ptrdiff_t stride = access->strides[axis], step = stride / pitch;
            if (space->dims[axis] == 1 || step == 0 || labs(step) >= base)
                continue;
            ptrdiff_t travel = step * (ptrdiff_t)(space->dims[axis] - 1);
            if (stride % pitch != 0)
                return CPU_NOT_STRIDED;
            *(step < 0 ? &lowest : &highest) += travel;
            result.strides[axis] = step * view->access.strides[digit];
            if (labs(travel) >= base)
                return base % step ? CPU_NOT_STRIDED
                                   : split_axis(space, axis, (size_t)(base / labs(step)));
        }
        if (lowest < 0 || highest >= base)
            return CPU_NOT_STRIDED;
    }
    *access = result;
    return CPU_COMPOSED;
}
