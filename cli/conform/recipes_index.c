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

/* Adds the subgraph that a file needs for a scatter. */
static int32_t add_combiner(maker *m, ferry_combiner how) {
    static const ferry_operator_type types[] = {
        [FERRY_COMBINE_ADD] = FERRY_OP_STABLEHLO_ADD,
        [FERRY_COMBINE_MULTIPLY] = FERRY_OP_STABLEHLO_MULTIPLY,
        [FERRY_COMBINE_MAXIMUM] = FERRY_OP_STABLEHLO_MAXIMUM,
        [FERRY_COMBINE_MINIMUM] = FERRY_OP_STABLEHLO_MINIMUM};
    ferry_builder *b = m->builder;
    int32_t body = ferry_builder_add_subgraph(b, "combiner");
    int32_t old = ferry_builder_input(b, "old", m->type, FERRY_SCALAR);
    int32_t result = ferry_builder_input(b, "update", m->type, FERRY_SCALAR);
    if (how != FERRY_COMBINE_REPLACE)
        result = ferry_builder_apply(b, types[how], FERRY_LIST(old, result), NULL);
    ferry_builder_output(b, result);
    ferry_builder_select_subgraph(b, 0);
    return body;
}

static void append(ferry_shape *list, int32_t value) {
    list->dims[list->rank++] = value;
}

/* Some windows overlap, and some reach past the end. */
int32_t make_windows(maker *m, int32_t x) {
    ferry_shape whole = shape_of(m, x);
    ferry_params params = {.size = sizeof params, .axis = pick(m, 0, 1)};
    int32_t count = pick(m, 1, 4);
    int32_t first = pick(m, 0, whole.rank - 1);
    int32_t parts = pick(m, 1, whole.rank);
    for (int32_t i = 0; i < parts; i++)
        append(&params.indexed_axes, (first + i) % whole.rank);
    ferry_shape sizes = {0};
    ferry_shape stack = {0};
    int32_t stacked_before = pick(m, 0, whole.rank - 1);
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        if (axis == stacked_before)
            append(&stack, count);
        if (one_in(m, 3)) {
            append(&sizes, 1);
            append(&params.dropped_axes, axis);
            continue;
        }
        append(&sizes, one_in(m, 2) ? whole.dims[axis] : pick(m, 1, whole.dims[axis]));
        append(&params.window_axes, stack.rank);
        append(&stack, sizes.dims[axis]);
    }
    ferry_shape list = params.axis ? FERRY_SHAPE(count, parts) : FERRY_SHAPE(parts, count);
    int32_t indices = add_indices(m, list, shortest(whole.dims, whole.rank) + 1);
    if (m->op == FERRY_OP_STABLEHLO_GATHER) {
        params.dims = sizes;
        return apply(m, FERRY_LIST(x, indices), &params);
    }
    params.mode = pick(m, FERRY_COMBINE_REPLACE, FERRY_COMBINE_MINIMUM);
    params.subgraphs[0] = add_combiner(m, (ferry_combiner)params.mode);
    return apply(m, FERRY_LIST(x, indices, add_alike(m, stack, x)), &params);
}

/* A pad, or a reduction of windows. Some padding crops. */
int32_t make_spaced(maker *m, int32_t x) {
    ferry_shape whole = shape_of(m, x);
    ferry_params params = {.size = sizeof params};
    bool pads = m->op == FERRY_OP_STABLEHLO_PAD, is_plain = m->op == FERRY_OP_REDUCE_WINDOW;
    int64_t lists[3][FERRY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        int32_t length = whole.dims[axis], least = length > 4 ? -1 : 0;
        lists[2][axis] = length > 6 ? pick(m, 1, 2) : 1;
        lists[1][axis] = pick(m, 1, 3);
        lists[0][axis] = pick(m, 1, length < 2 ? 1 : axis < 2 && length > 2 ? 3 : 2);
        if (is_plain)
            continue;
        append(&params.low_padding, pick(m, least, 2));
        append(&params.high_padding, pick(m, least, 2));
        append(&params.spacing, !pads + one_in(m, 3));
        append(&params.dims, (int32_t)lists[0][axis]);
        append(&params.window_strides, (int32_t)lists[1][axis]);
        append(&params.window_dilations, (int32_t)lists[2][axis]);
    }
    int32_t inputs[5] = {x, add_alike(m, FERRY_SCALAR, x)};
    for (int32_t i = 0; is_plain && i < 3; i++)
        inputs[2 + i] =
            ferry_builder_constant(m->builder, "", FERRY_INT64, FERRY_SHAPE(whole.rank), lists[i]);
    params.mode = m->type == FERRY_BOOL ? pick(m, 5, 6) : pick(m, 1, 4);
    /* A long product would overflow. */
    if (params.mode == FERRY_COMBINE_MULTIPLY && whole.rank > 2)
        params.mode = FERRY_COMBINE_ADD;
    if (m->op == FERRY_OP_STABLEHLO_REDUCE_WINDOW)
        params.subgraphs[0] = add_combiner(m, (ferry_combiner)params.mode);
    return apply(m, inputs, is_plain ? 5 : 2, &params);
}

int32_t make_unique(maker *m, int32_t x) {
    int32_t count = shape_of(m, x).dims[0];
    int32_t picks = add_indices(m, FERRY_SHAPE(2 * count), count);
    int32_t repeated = apply_other(m, FERRY_OP_GATHER, FERRY_LIST(x, picks));
    return apply(m, &repeated, 1,
                 FERRY_PARAMS(.out_type = one_in(m, 2) ? FERRY_INT32 : FERRY_INT64));
}

int32_t make_lsh_projection(maker *m, int32_t x) {
    int32_t hashes = pick(m, 1, 4);
    int32_t inputs[3] = {add_floats(m, FERRY_SHAPE(hashes, pick(m, 1, 12)), 0, 1), x};
    inputs[2] = add_floats(m, FERRY_SHAPE(shape_of(m, x).dims[0]), -1, 1);
    int32_t count = pick(m, 2, 3);
    return apply(m, inputs, count, FERRY_PARAMS(.mode = pick(m, 1, 2)));
}

/* `x` is the table. Some bags stay empty. */
int32_t make_sparse_lookup(maker *m, int32_t x) {
    enum { MAX_IDS = 12 };
    int32_t count = pick(m, 1, MAX_IDS), places[MAX_IDS][2] = {0};
    for (int32_t i = 1; i < count; i++) {
        places[i][0] = places[i - 1][0] + (one_in(m, 2) ? 0 : pick(m, 1, 2));
        places[i][1] = i;
    }
    int32_t inputs[5] = {add_input(m, FERRY_INT32, FERRY_SHAPE(count),
                                   (value_range){0, shape_of(m, x).dims[0] - 1})};
    inputs[1] = add_integers(m, FERRY_SHAPE(count, 2), &places[0][0]);
    inputs[2] = add_vector(m, FERRY_LIST(places[count - 1][0] + 2, MAX_IDS));
    inputs[3] = add_floats(m, FERRY_SHAPE(count), 0.2, 2);
    inputs[4] = x;
    return apply(m, inputs, 5, FERRY_PARAMS(.mode = pick(m, 0, 2)));
}

int32_t make_segments(maker *m, int32_t x) {
    enum { MAX_ROWS = 64 };
    ferry_shape leading = shape_of(m, x);
    if (m->op != FERRY_OP_SEGMENT_SUM) {
        leading.rank = leading.rank > 1 && one_in(m, 3) ? 2 : 1;
        int32_t segments = pick(m, 1, 6), lowest = -1;
        /* An empty segment's extreme would make the loss infinite. */
        if (m->flavour == FLAVOUR_BACKWARD &&
            (m->op == FERRY_OP_UNSORTED_SEGMENT_MAX || m->op == FERRY_OP_UNSORTED_SEGMENT_MIN))
            segments = 1, lowest = 0;
        int32_t ids = add_input(m, FERRY_INT32, leading, (value_range){lowest, segments - 1});
        return apply(m, FERRY_LIST(x, ids, add_scalar(m, segments)), NULL);
    }
    if (leading.dims[0] > MAX_ROWS)
        return FERRY_NO_TENSOR;
    int32_t ids[MAX_ROWS] = {0};
    for (int32_t i = 1; i < leading.dims[0]; i++)
        ids[i] = ids[i - 1] + one_in(m, 2);
    return apply(m, FERRY_LIST(x, add_vector(m, ids, leading.dims[0])), NULL);
}

/* `x` holds the scores. */
int32_t make_suppression(maker *m, int32_t x) {
    int32_t inputs[6] = {add_activation(m, FERRY_SHAPE(shape_of(m, x).dims[0], 4)), x};
    inputs[2] = add_scalar(m, pick(m, 1, 12));
    inputs[3] = add_floats(m, FERRY_SCALAR, 0.05, 0.7);
    inputs[4] = add_floats(m, FERRY_SCALAR, 0, 0.3);
    if (m->op == FERRY_OP_NON_MAX_SUPPRESSION_V4)
        return apply(m, inputs, 5, NULL);
    inputs[5] = add_floats(m, FERRY_SCALAR, 0.1, 0.6);
    return apply(m, inputs, 6, NULL);
}
