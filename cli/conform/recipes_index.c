/* Recipes for operators that take or make indices. */
#include "conform/recipes.h"

static int32_t add_indices(maker *m, ferry_shape shape, int32_t length) {
    return add_input(m, one_in(m, 3) ? FERRY_INT64 : FERRY_INT32, shape,
                     (value_range){0, length - 1});
}

static int32_t shortest(const int32_t *dims, int32_t count) {
    int32_t length = dims[0];
    for (int32_t axis = 1; axis < count; axis++)
        length = dims[axis] < length ? dims[axis] : length;
    return length;
}

int32_t make_gather(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t axis = pick(m, 0, shape.rank - 1);
    int32_t batch_dims = one_in(m, 3) ? pick(m, 0, axis) : 0;
    ferry_shape picks = shape;
    picks.rank = batch_dims + pick(m, 0, 2);
    for (int32_t i = batch_dims; i < picks.rank; i++)
        picks.dims[i] = pick(m, 1, 4);
    int32_t indices = add_indices(m, picks, shape.dims[axis]);
    return apply(m, FERRY_LIST(x, indices),
                 FERRY_PARAMS(.axis = either_way(m, axis, shape.rank), .batch_dims = batch_dims));
}

int32_t make_gather_nd(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    int32_t depth = pick(m, 1, shape.rank);
    int32_t count = pick(m, 1, 6);
    return apply(
        m, FERRY_LIST(x, add_indices(m, FERRY_SHAPE(count, depth), shortest(shape.dims, depth))),
        NULL);
}

/* `x` holds the updates. */
int32_t make_scatter(maker *m, int32_t x) {
    ferry_shape whole = shape_of(m, x);
    int32_t count = whole.dims[0];
    if (m->op == FERRY_OP_SCATTER_ND) {
        whole.dims[0] = pick(m, 1, 9);
        int32_t indices =
            add_input(m, FERRY_INT32, FERRY_SHAPE(count, 1), (value_range){0, whole.dims[0] - 1});
        return apply(m, FERRY_LIST(indices, x, add_vector(m, whole.dims, whole.rank)), NULL);
    }
    int32_t indices = add_input(m, FERRY_INT32, FERRY_SHAPE(count, 2), (value_range){0, 5});
    int32_t shape = add_vector(m, FERRY_LIST(6, 7));
    return apply(m, FERRY_LIST(indices, shape, x, add_alike(m, FERRY_SCALAR, x)), NULL);
}

/* `x` is the on value. */
int32_t make_one_hot(maker *m, int32_t x) {
    ferry_shape shape = pick_shape(m, pick(m, 0, 3));
    int32_t depth = pick(m, 1, 7);
    int32_t inputs[4] = {add_input(m, FERRY_INT32, shape, (value_range){-1, depth}), 0, x};
    inputs[1] = add_scalar(m, depth);
    inputs[3] = add_alike(m, FERRY_SCALAR, x);
    return apply(m, inputs, 4, FERRY_PARAMS(.axis = pick(m, -1, shape.rank)));
}

/* `x` is the table, or lends a quantised one its shape. */
int32_t make_lookup(maker *m, int32_t x) {
    enum { MAX_KEYS = 16 };
    ferry_shape shape = shape_of(m, x);
    int32_t rows = shape.dims[0];
    int32_t lookups = add_input(m, FERRY_INT32, FERRY_SHAPE(5), (value_range){0, rows - 1});
    if (m->op == FERRY_OP_EMBEDDING_LOOKUP) {
        int32_t table = m->flavour == FLAVOUR_DYNAMIC ? add_weights(m, shape, 0, 1) : x;
        m->made->quantizes_floats = false;
        return apply(m, FERRY_LIST(lookups, table), NULL);
    }
    if (rows > MAX_KEYS)
        return FERRY_NO_TENSOR;
    int32_t keys[MAX_KEYS];
    for (int32_t i = 0; i < rows; i++)
        keys[i] = 2 * i;
    return apply(m, FERRY_LIST(lookups, add_vector(m, keys, rows), x), NULL);
}

int32_t make_fill(maker *m, int32_t x) {
    ferry_shape shape = pick_shape(m, pick(m, 1, 4));
    return apply(m, FERRY_LIST(add_vector(m, shape.dims, shape.rank), x), NULL);
}

/* The output's length depends on the data. */
int32_t make_range(maker *m, int32_t x) {
    bool down = one_in(m, 2);
    int32_t limit =
        add_input(m, m->type, FERRY_SCALAR, down ? (value_range){-30, -10} : (value_range){10, 30});
    int32_t step =
        add_input(m, m->type, FERRY_SCALAR, down ? (value_range){-3, -1} : (value_range){1, 3});
    return apply(m, FERRY_LIST(x, limit, step), NULL);
}

/* Any lengths broadcast with ones. */
int32_t make_broadcast_args(maker *m, int32_t x) {
    (void)x;
    int32_t ones = add_input(m, m->type, FERRY_SHAPE(3), (value_range){1, 1});
    int32_t rank = pick(m, 1, 5);
    int32_t lengths = add_input(m, m->type, FERRY_SHAPE(rank), (value_range){1, 9});
    return apply(m, FERRY_LIST(ones, lengths), NULL);
}
