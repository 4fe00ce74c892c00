/* Recipes for operators that reshape, reorder, join and cut. */
#include "conform/recipes.h"

int32_t make_reshape(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t left = (int32_t)ferry_shape_elements(&shape);
    shape.rank = pick(m, 1, 5);
    for (int32_t axis = 0; axis < shape.rank - 1; axis++) {
        int32_t factor = pick(m, 1, 8);
        while (left % factor)
            factor--;
        shape.dims[axis] = factor;
        left /= factor;
    }
    shape.dims[shape.rank - 1] = one_in(m, 2) ? -1 : left;
    return apply(m, FERRY_LIST(x, add_vector(m, shape.dims, shape.rank)), NULL);
}

int32_t make_squeeze(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    ferry_shape axes = {0};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1 && one_in(m, 2))
            axes.dims[axes.rank++] = either_way(m, axis, shape.rank);
    return apply(m, FERRY_LIST(x), FERRY_PARAMS(.dims = axes));
}

int32_t make_broadcast(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t added = shape.rank == 0 || one_in(m, 2);
    int32_t target[FERRY_MAX_RANK] = {pick(m, 1, 3)};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        target[added + axis] = shape.dims[axis] > 1 ? shape.dims[axis] : pick(m, 1, 4);
    return apply(m, FERRY_LIST(x, add_vector(m, target, added + shape.rank)), NULL);
}

int32_t make_transpose(maker *m, int32_t x) {
    int32_t rank = shape_of(m, x).rank;
    int32_t order[FERRY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < rank; axis++) {
        int32_t other = pick(m, 0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
    return apply(m, FERRY_LIST(x, add_vector(m, order, rank)), NULL);
}

int32_t make_tile(maker *m, int32_t x) {
    int32_t rank = shape_of(m, x).rank;
    int32_t multiples[FERRY_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++)
        multiples[axis] = one_in(m, 2) ? 1 : pick(m, 2, 3);
    return apply(m, FERRY_LIST(x, add_vector(m, multiples, rank)), NULL);
}

int32_t make_pad(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    bool mirrors = m->op == FERRY_OP_MIRROR_PAD;
    bool spatial = shape.rank == 4 && one_in(m, 2);
    int32_t mode = mirrors && one_in(m, 2);
    int32_t margins[2 * FERRY_MAX_RANK];
    for (int32_t i = 0; i < 2 * shape.rank; i++) {
        int32_t most = mirrors ? shape.dims[i / 2] - 1 + mode : 2;
        margins[i] = spatial && (i < 2 || i >= 6) ? 0 : pick(m, 0, most < 2 ? most : 2);
    }
    int32_t padding = add_integers(m, FERRY_SHAPE(shape.rank, 2), margins);
    if (m->op != FERRY_OP_PADV2)
        return apply(m, FERRY_LIST(x, padding), FERRY_PARAMS(.mode = mode));
    int32_t value = m->type == FERRY_FLOAT32 && m->flavour != FLAVOUR_BACKWARD && one_in(m, 2)
                        ? add_floats(m, FERRY_SCALAR, -2, 2)
                        : add_alike(m, FERRY_SCALAR, x);
    return apply(m, FERRY_LIST(x, padding, value), NULL);
}

int32_t make_block_move(maker *m, int32_t x) {
    const int32_t *dims = tensor_of(m, x)->shape.dims;
    int32_t block = pick(m, 2, 4);
    bool divides = m->op == FERRY_OP_DEPTH_TO_SPACE ? dims[3] % (block * block) == 0
                                                    : dims[1] % block == 0 && dims[2] % block == 0;
    return divides ? apply(m, FERRY_LIST(x), FERRY_PARAMS(.block_size = block)) : FERRY_NO_TENSOR;
}

int32_t make_batch_move(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t count = shape.rank - 2;
    int32_t blocks[2] = {1, 1};
    int32_t margins[4] = {0};
    for (int32_t i = 0; i < count; i++) {
        int32_t length = shape.dims[1 + i];
        blocks[i] = pick(m, 1, 3);
        margins[2 * i] = pick(m, 0, length > 2 ? 2 : 0);
        margins[2 * i + 1] = m->op == FERRY_OP_BATCH_TO_SPACE_ND
                                 ? pick(m, 0, blocks[i] - 1)
                                 : blocks[i] - 1 - (length + margins[2 * i] - 1) % blocks[i];
    }
    if (m->op == FERRY_OP_BATCH_TO_SPACE_ND && shape.dims[0] % (blocks[0] * blocks[1]))
        return FERRY_NO_TENSOR;
    int32_t block_shape = add_vector(m, blocks, count);
    return apply(m, FERRY_LIST(x, block_shape, add_integers(m, FERRY_SHAPE(count, 2), margins)),
                 NULL);
}

int32_t make_join(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    bool packs = m->op == FERRY_OP_PACK;
    int32_t axis = pick(m, 0, shape.rank + packs - 1);
    int32_t count = pick(m, 2, 4);
    int32_t parts[4] = {x, x, x, x};
    for (int32_t i = 1; i < count; i++) {
        if (!packs)
            shape.dims[axis] = pick(m, 1, 9);
        if (!one_in(m, 6))
            parts[i] = add_alike(m, shape, x);
    }
    return apply(
        m, parts, count,
        FERRY_PARAMS(.axis = either_way(m, axis, shape.rank + packs), .count = packs ? count : 0));
}

int32_t make_split(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t axis = pick(m, 0, shape.rank - 1);
    int32_t length = shape.dims[axis];
    int32_t count = m->op == FERRY_OP_UNPACK ? length : pick(m, 2, 4);
    axis = either_way(m, axis, shape.rank);
    if (count > length || count > 6 || (m->op == FERRY_OP_SPLIT && length % count))
        return FERRY_NO_TENSOR;
    if (m->op == FERRY_OP_UNPACK)
        return apply(m, FERRY_LIST(x), FERRY_PARAMS(.axis = axis, .count = count));
    int32_t along = add_scalar(m, axis);
    if (m->op == FERRY_OP_SPLIT)
        return apply(m, FERRY_LIST(along, x), FERRY_PARAMS(.count = count));
    int32_t sizes[4] = {0};
    for (int32_t i = 0; i < count; i++) {
        sizes[i] = i == count - 1 ? length : pick(m, 1, length - (count - 1 - i));
        length -= sizes[i];
    }
    if (one_in(m, 2))
        sizes[pick(m, 0, count - 1)] = -1;
    return apply(m, FERRY_LIST(x, add_vector(m, sizes, count), along),
                 FERRY_PARAMS(.count = count));
}

int32_t make_slice(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t begin[FERRY_MAX_RANK];
    int32_t size[FERRY_MAX_RANK];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        begin[axis] = one_in(m, 2) ? 0 : pick(m, 0, shape.dims[axis] - 1);
        size[axis] = one_in(m, 2) ? -1 : pick(m, 1, shape.dims[axis] - begin[axis]);
    }
    int32_t starts = add_vector(m, begin, shape.rank);
    return apply(m, FERRY_LIST(x, starts, add_vector(m, size, shape.rank)), NULL);
}

int32_t make_strided_slice(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    ferry_params params = {.size = sizeof params};
    int32_t lists[3][FERRY_MAX_RANK];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        int32_t length = shape.dims[axis];
        int32_t low = pick(m, 0, length - 1);
        int32_t high = pick(m, low, length - 1);
        bool shrinks = one_in(m, 8);
        bool backwards = !shrinks && one_in(m, 4);
        lists[0][axis] = either_way(m, backwards ? high : low, length);
        lists[1][axis] = backwards ? low - 1 - length : (shrinks ? low : high) + 1;
        lists[2][axis] = (shrinks || one_in(m, 2) ? 1 : pick(m, 2, 3)) * (backwards ? -1 : 1);
        params.shrink_axis_mask |= shrinks << axis;
        params.begin_mask |= (!shrinks && one_in(m, 3)) << axis;
        params.end_mask |= (!shrinks && one_in(m, 3)) << axis;
    }
    int32_t inputs[4] = {x};
    for (int32_t i = 0; i < 3; i++)
        inputs[1 + i] = add_vector(m, lists[i], shape.rank);
    return apply(m, inputs, 4, &params);
}

int32_t make_update_slice(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = pick(m, 1, shape.dims[axis]);
    int32_t update = add_alike(m, shape, x);
    int32_t start = add_input(m, FERRY_INT32, FERRY_SHAPE(shape.rank), (value_range){-1, 6});
    return apply(m, FERRY_LIST(x, update, start), NULL);
}

int32_t make_diagonal(maker *m, int32_t x) {
    if (m->op == FERRY_OP_MATRIX_DIAG)
        return apply(m, FERRY_LIST(x), NULL);
    ferry_shape shape = shape_of(m, x);
    int32_t columns = shape.dims[--shape.rank];
    if (columns < shape.dims[shape.rank - 1])
        shape.dims[shape.rank - 1] = columns;
    return apply(m, FERRY_LIST(x, add_alike(m, shape, x)), NULL);
}

int32_t make_dilate(maker *m, int32_t x) {
    int32_t rank = shape_of(m, x).rank;
    int32_t factors[FERRY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < rank; axis++)
        factors[axis] = one_in(m, 2) ? 1 : pick(m, 2, 3);
    int32_t dilations = add_vector(m, factors, rank);
    return apply(m, FERRY_LIST(x, dilations, add_alike(m, FERRY_SCALAR, x)), NULL);
}

int32_t make_reverse_sequence(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t axis = pick(m, 0, shape.rank - 1);
    int32_t batch_axis = (axis + pick(m, 1, shape.rank - 1)) % shape.rank;
    int32_t lengths =
        add_input(m, one_in(m, 3) ? FERRY_INT64 : FERRY_INT32, FERRY_SHAPE(shape.dims[batch_axis]),
                  (value_range){0, shape.dims[axis]});
    return apply(m, FERRY_LIST(x, lengths), FERRY_PARAMS(.axis = axis, .batch_dims = batch_axis));
}
