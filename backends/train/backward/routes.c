/* The links of gathers, scatters, pads and windows, as core/reference makes them. */
#include "train/backward/links.h"

static int64_t integer(const train_value *values, size_t position) {
    return train_integer_at(values->type, values->data, position);
}

static int64_t clamp(int64_t value, int64_t last) {
    return value < 0 ? 0 : value > last ? last : value;
}

static size_t span_from(const train_value *x, int32_t axis) {
    return cpu_axes_elements(&x->shape, axis, x->shape.rank);
}

static size_t last_length(const train_value *x) {
    return (size_t)x->shape.dims[x->shape.rank - 1];
}

static size_t index_at(const ferry_shape *shape, const int32_t *place) {
    size_t index = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        index = index * (size_t)shape->dims[axis] + (size_t)place[axis];
    return index;
}

static void advance(const ferry_shape *shape, int32_t *place) {
    for (int32_t axis = shape->rank; axis-- > 0 && ++place[axis] == shape->dims[axis];)
        place[axis] = 0;
}

/* The first element of the slice of `whole` that a row of indices names. */
static size_t slice_at(const train_value *indices, size_t row, int32_t depth,
                       const train_value *whole) {
    int32_t place[FERRY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < depth; axis++)
        place[axis] = (int32_t)clamp(integer(indices, row * (size_t)depth + (size_t)axis),
                                     whole->shape.dims[axis] - 1);
    return index_at(&whole->shape, place);
}

static void gather_nd(const train_plain *at, train_links *links) {
    const int32_t depth = (int32_t)last_length(&at->inputs[1]);
    const size_t inner = span_from(&at->inputs[0], depth);
    for (size_t row = 0; row < at->outputs[0].count / inner && train_goes_on(at); row++)
        train_link(links, 0, slice_at(&at->inputs[1], row, depth, &at->inputs[0]), row * inner,
                   inner);
}

static void scatter_nd(const train_plain *at, train_links *links) {
    const int32_t depth = (int32_t)last_length(&at->inputs[0]);
    const size_t inner = span_from(&at->outputs[0], depth);
    for (size_t row = 0; row < at->inputs[1].count / inner && train_goes_on(at); row++)
        train_link(links, 1, row * inner, slice_at(&at->inputs[0], row, depth, &at->outputs[0]),
                   inner);
}

static void fill_from(const train_plain *at, train_links *links, int32_t input) {
    for (size_t i = 0; i < at->outputs[0].count; i++)
        train_link(links, input, 0, i, 1);
}

static void fill(const train_plain *at, train_links *links) {
    fill_from(at, links, 1);
}

static void sparse_to_dense(const train_plain *at, train_links *links) {
    const train_value *indices = &at->inputs[0], *y = &at->outputs[0];
    fill_from(at, links, 3);
    for (size_t row = 0; row < (indices->shape.rank ? (size_t)indices->shape.dims[0] : 1); row++)
        train_link(links, 2, at->inputs[2].shape.rank ? row : 0,
                   slice_at(indices, row, y->shape.rank, y), 1);
}

static void one_hot(const train_plain *at, train_links *links) {
    const train_value *y = &at->outputs[0];
    const size_t depth = (size_t)y->shape.dims[at->op->geometry.axis];
    const size_t inner = span_from(y, at->op->geometry.axis + 1);
    for (size_t i = 0; i < y->count && train_goes_on(at); i++) {
        const int64_t hot = integer(&at->inputs[0], i / inner / depth * inner + i % inner);
        train_link(links, hot == (int64_t)(i / inner % depth) ? 2 : 3, 0, i, 1);
    }
}

static void update_slice(const train_plain *at, train_links *links) {
    const train_value *whole = &at->inputs[0], *update = &at->inputs[1];
    int32_t start[FERRY_MAX_RANK] = {0}, place[FERRY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < whole->shape.rank; axis++)
        start[axis] = (int32_t)clamp(integer(&at->inputs[2], (size_t)axis),
                                     whole->shape.dims[axis] - update->shape.dims[axis]);
    const size_t first = index_at(&whole->shape, start);
    train_link(links, 0, 0, 0, whole->count);
    for (size_t i = 0; i < update->count && train_goes_on(at); i++, advance(&update->shape, place))
        train_link(links, 1, i, first + index_at(&whole->shape, place), 1);
}

static void segments(const train_plain *at, train_links *links) {
    const train_value *ids = &at->inputs[1], *y = &at->outputs[0];
    const size_t length = span_from(y, 1);
    for (size_t row = 0; row < ids->count && train_goes_on(at); row++)
        if (integer(ids, row) >= 0 && integer(ids, row) < y->shape.dims[0])
            train_link(links, 0, row * length, (size_t)integer(ids, row) * length, length);
}

/* The keys are sorted. */
static void lookup_by_key(const train_plain *at, train_links *links) {
    const train_value *wanted = &at->inputs[0], *keys = &at->inputs[1];
    const size_t width = at->outputs[0].count / wanted->count;
    for (size_t i = 0; i < wanted->count && train_goes_on(at); i++) {
        size_t low = 0;
        for (size_t high = keys->count; low < high;) {
            const size_t middle = low + (high - low) / 2;
            if (integer(keys, middle) < integer(wanted, i))
                low = middle + 1;
            else
                high = middle;
        }
        if (low < keys->count && integer(keys, low) == integer(wanted, i))
            train_link(links, 2, low * width, i * width, width);
    }
}

static void top_k(const train_plain *at, train_links *links) {
    const size_t k = last_length(&at->outputs[0]), length = last_length(&at->inputs[0]);
    for (size_t i = 0; i < at->outputs[0].count; i++)
        train_link(links, 0, i / k * length + (size_t)integer(&at->outputs[1], i), i, 1);
}

static void reverse_sequence(const train_plain *at, train_links *links) {
    const train_value *x = &at->inputs[0];
    const int32_t axis = at->op->geometry.axis;
    const size_t stride = span_from(x, axis + 1);
    int32_t place[FERRY_MAX_RANK] = {0};
    for (size_t i = 0; i < x->count && train_goes_on(at); i++, advance(&x->shape, place)) {
        const int64_t length = clamp(
            integer(&at->inputs[1], (size_t)place[at->op->params.batch_dims]), x->shape.dims[axis]);
        const size_t from = (size_t)(place[axis] < length ? length - 1 - place[axis] : place[axis]);
        train_link(links, 0, i - (size_t)place[axis] * stride + from * stride, i, 1);
    }
}

static void diagonal(const train_plain *at, train_links *links) {
    const train_value *y = &at->outputs[0];
    const int32_t input = at->op->type == FERRY_OP_MATRIX_SET_DIAG;
    const size_t length = last_length(&at->inputs[input]), matrix = span_from(y, y->shape.rank - 2);
    if (input == 1)
        train_link(links, 0, 0, 0, y->count);
    for (size_t i = 0; i < at->inputs[input].count; i++)
        train_link(links, input, i, i / length * matrix + i % length * (last_length(y) + 1), 1);
}

/* ---- StableHLO's stacks of windows ---- */

/* False if a place of the stack lies outside the input. A gather moves its window until it fits. */
static bool find_in_stack(const train_plain *at, const ferry_shape *stack, const int32_t *place,
                          size_t *index) {
    const ferry_operator *op = at->op;
    const ferry_shape *whole = &at->inputs[0].shape;
    int32_t found[FERRY_MAX_RANK] = {0}, entry[FERRY_MAX_RANK + 1] = {0};
    for (int32_t axis = 0; axis < stack->rank; axis++)
        (op->geometry.axes >> axis & 1U ? found : entry)[op->geometry.permutation[axis]] =
            place[axis];
    for (int32_t part = 0; part < op->params.indexed_axes.rank; part++) {
        const int32_t axis = op->params.indexed_axes.dims[part];
        entry[op->params.axis] = part;
        int64_t start = integer(&at->inputs[1], index_at(&at->inputs[1].shape, entry));
        if (op->type == FERRY_OP_STABLEHLO_GATHER)
            start = clamp(start, whole->dims[axis] - op->params.dims.dims[axis]);
        if (start < -found[axis] || start >= whole->dims[axis] - found[axis])
            return false;
        found[axis] += (int32_t)start;
    }
    *index = index_at(whole, found);
    return true;
}

static void stacked_windows(const train_plain *at, train_links *links) {
    const bool gathers = at->op->type == FERRY_OP_STABLEHLO_GATHER;
    const train_value *stack = gathers ? &at->outputs[0] : &at->inputs[2];
    int32_t place[FERRY_MAX_RANK] = {0};
    if (!gathers)
        train_link(links, 0, 0, 0, at->inputs[0].count);
    for (size_t i = 0, index = 0; i < stack->count && train_goes_on(at);
         i++, advance(&stack->shape, place))
        if (find_in_stack(at, &stack->shape, place, &index))
            train_link(links, gathers ? 0 : 2, gathers ? index : i, gathers ? i : index, 1);
}

/* ---- Spaced pads, and the windows over them ---- */

static int64_t spacing(const train_plain *at, int32_t axis) {
    const int32_t length = at->inputs[0].shape.dims[axis];
    if (at->op->type == FERRY_OP_DILATE)
        return length > 1 ? (at->outputs[0].shape.dims[axis] - 1) / (length - 1) : 1;
    return at->op->type == FERRY_OP_PADV2 ? 1 : at->op->geometry.step[axis];
}

/* Links a place of the padded input, which holds an element or else the filling. */
static void link_padded(const train_plain *at, train_links *links, const int64_t *place,
                        size_t to) {
    const ferry_shape *shape = &at->inputs[0].shape;
    const bool has_list = at->op->type == FERRY_OP_PADV2 || at->op->type == FERRY_OP_DILATE;
    size_t from = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t offset = place[axis] - at->op->geometry.before[axis],
                      step = spacing(at, axis);
        if (offset < 0 || offset % step != 0 || offset / step >= shape->dims[axis]) {
            train_link(links, 1 + has_list, 0, to, 1);
            return;
        }
        from = from * (size_t)shape->dims[axis] + (size_t)(offset / step);
    }
    train_link(links, 0, from, to, 1);
}

/* A pad is a window of one element. A reduction also starts from the filling. */
static void padded_windows(const train_plain *at, train_links *links) {
    const ferry_geometry *geometry = &at->op->geometry;
    const train_value *y = &at->outputs[0];
    const bool reduces =
        at->op->type == FERRY_OP_REDUCE_WINDOW || at->op->type == FERRY_OP_STABLEHLO_REDUCE_WINDOW;
    ferry_shape window = {y->shape.rank};
    for (int32_t axis = 0; axis < window.rank; axis++)
        window.dims[axis] = reduces ? geometry->extent[axis] : 1;
    const size_t taps = ferry_shape_elements(&window);
    int32_t place[FERRY_MAX_RANK] = {0}, tap[FERRY_MAX_RANK] = {0};
    if (reduces)
        fill_from(at, links, 1);
    for (size_t i = 0; i < y->count; i++, advance(&y->shape, place))
        for (size_t k = 0; k < taps && train_goes_on(at); k++, advance(&window, tap)) {
            int64_t padded[FERRY_MAX_RANK] = {0};
            for (int32_t axis = 0; axis < window.rank; axis++)
                padded[axis] = (int64_t)place[axis] * (reduces ? geometry->begin[axis] : 1) +
                               (int64_t)tap[axis] * geometry->permutation[axis];
            link_padded(at, links, padded, i);
        }
}

static const struct route_rule {
    ferry_operator_type type;
    ferry_combiner how;
    train_route *route;
} rules[] = {
    {FERRY_OP_GATHER_ND, FERRY_COMBINE_ADD, gather_nd},
    {FERRY_OP_SCATTER_ND, FERRY_COMBINE_ADD, scatter_nd},
    {FERRY_OP_FILL, FERRY_COMBINE_ADD, fill},
    {FERRY_OP_SPARSE_TO_DENSE, FERRY_COMBINE_REPLACE, sparse_to_dense},
    {FERRY_OP_ONE_HOT, FERRY_COMBINE_ADD, one_hot},
    {FERRY_OP_DYNAMIC_UPDATE_SLICE, FERRY_COMBINE_REPLACE, update_slice},
    {FERRY_OP_SEGMENT_SUM, FERRY_COMBINE_ADD, segments},
    {FERRY_OP_UNSORTED_SEGMENT_SUM, FERRY_COMBINE_ADD, segments},
    {FERRY_OP_UNSORTED_SEGMENT_PROD, FERRY_COMBINE_MULTIPLY, segments},
    {FERRY_OP_UNSORTED_SEGMENT_MAX, FERRY_COMBINE_MAXIMUM, segments},
    {FERRY_OP_UNSORTED_SEGMENT_MIN, FERRY_COMBINE_MINIMUM, segments},
    {FERRY_OP_HASHTABLE_LOOKUP, FERRY_COMBINE_ADD, lookup_by_key},
    {FERRY_OP_TOPK_V2, FERRY_COMBINE_ADD, top_k},
    {FERRY_OP_REVERSE_SEQUENCE, FERRY_COMBINE_ADD, reverse_sequence},
    {FERRY_OP_MATRIX_DIAG, FERRY_COMBINE_ADD, diagonal},
    {FERRY_OP_MATRIX_SET_DIAG, FERRY_COMBINE_REPLACE, diagonal},
    {FERRY_OP_STABLEHLO_GATHER, FERRY_COMBINE_ADD, stacked_windows},
    {FERRY_OP_STABLEHLO_SCATTER, FERRY_COMBINE_OTHER, stacked_windows},
    {FERRY_OP_PADV2, FERRY_COMBINE_ADD, padded_windows},
    {FERRY_OP_DILATE, FERRY_COMBINE_ADD, padded_windows},
    {FERRY_OP_STABLEHLO_PAD, FERRY_COMBINE_ADD, padded_windows},
    {FERRY_OP_REDUCE_WINDOW, FERRY_COMBINE_OTHER, padded_windows},
    {FERRY_OP_STABLEHLO_REDUCE_WINDOW, FERRY_COMBINE_OTHER, padded_windows},
};

static struct route_rule rule_for(ferry_operator_type type) {
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (rules[i].type == type)
            return rules[i];
    return (struct route_rule){0};
}

train_route *train_route_of(ferry_operator_type type) {
    return rule_for(type).route;
}

/* REDUCE_WINDOW numbers the two extremes the other way round, but they are followed alike. */
ferry_combiner train_combiner_of(const ferry_operator *op) {
    const ferry_combiner how = rule_for(op->type).how;
    return how == FERRY_COMBINE_OTHER ? (ferry_combiner)op->params.mode : how;
}
