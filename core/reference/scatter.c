/* Scatters that combine values with those in place, and the gather that mirrors one. */
#include "reference/kernels.h"
#include "reference/walk.h"

#include <float.h>

double combine_reals(ferry_combiner how, double a, double b) {
    if (how == FERRY_COMBINE_ADD || how == FERRY_COMBINE_MULTIPLY)
        return how == FERRY_COMBINE_ADD ? a + b : a * b;
    return how == FERRY_COMBINE_MAXIMUM ? maximum(a, b) : minimum(a, b);
}

int64_t combine_integers(ferry_combiner how, ferry_type type, int64_t a, int64_t b) {
    uint64_t left = (uint64_t)a;
    uint64_t right = (uint64_t)b;
    if (how == FERRY_COMBINE_ADD || how == FERRY_COMBINE_MULTIPLY)
        return (int64_t)(how == FERRY_COMBINE_ADD ? left + right : left * right);
    bool is_greater = type == FERRY_UINT64 ? left > right : a > b;
    return is_greater == (how == FERRY_COMBINE_MAXIMUM) ? a : b;
}

static void combine(const kernel_call *call, ferry_combiner how, size_t to, const operand *updates,
                    size_t from, size_t count) {
    const operand *y = &call->y;
    if (how == FERRY_COMBINE_REPLACE) {
        copy_elements(y, to, updates, from, count);
        return;
    }
    for (size_t end = to + count; to < end && goes_on(call); to++, from++)
        if (is_integral(y))
            set_integer(
                y, to,
                combine_integers(how, y->type, get_integer(y, to), get_integer(updates, from)));
        else
            set_real(y, to, combine_reals(how, get_real(y, to), get_real(updates, from)));
}

/* Takes from a stack's shape the last axes that run through whole axes of the input, which no index
 * moves. Returns how many elements lie along them, side by side in both tensors. */
static size_t take_rows(const kernel_call *call, ferry_shape *stack) {
    const ferry_shape *indexed = &call->params->indexed_axes;
    size_t length = 1;
    for (int32_t inner = call->x.shape.rank - 1; stack->rank > 0 && inner >= 0; inner--) {
        int32_t axis = stack->rank - 1;
        bool is_whole = (call->geometry->axes >> axis & 1U) &&
                        call->geometry->permutation[axis] == inner &&
                        stack->dims[axis] == call->x.shape.dims[inner];
        for (int32_t i = 0; i < indexed->rank; i++)
            is_whole &= indexed->dims[i] != inner;
        if (!is_whole)
            break;
        length *= (size_t)stack->dims[--stack->rank];
    }
    return length;
}

/* Finds in the input a place of the stack of windows; false if it lies outside. A gather moves its
 * window until it fits. */
static bool locate(const kernel_call *call, const operand *indices, const walk *w, size_t *index) {
    const ferry_params *params = call->params;
    const ferry_shape *whole = &call->x.shape;
    int32_t at[FERRY_MAX_RANK] = {0};
    int32_t entry[FERRY_MAX_RANK + 1] = {0};
    for (int32_t axis = 0; axis < w->shape->rank; axis++)
        (call->geometry->axes >> axis & 1U ? at : entry)[call->geometry->permutation[axis]] =
            w->at[axis];
    for (int32_t part = 0; part < params->indexed_axes.rank; part++) {
        int32_t axis = params->indexed_axes.dims[part];
        entry[params->axis] = part;
        int64_t start = get_integer(indices, index_at(&indices->shape, entry));
        if (call->type == FERRY_OP_STABLEHLO_GATHER)
            start = clamp_integer(start, 0, whole->dims[axis] - params->dims.dims[axis]);
        if (start < -at[axis] || start >= whole->dims[axis] - at[axis])
            return false;
        at[axis] += (int32_t)start;
    }
    *index = index_at(whole, at);
    return true;
}

ferry_status reference_window_gather(const kernel_call *call) {
    operand indices = call_input(call, 1);
    ferry_shape rows = call->y.shape;
    size_t length = take_rows(call, &rows);
    WALK_UNLESS (w, &rows, call->cancel) {
        size_t from = 0;
        if (locate(call, &indices, &w, &from))
            copy_elements(&call->y, w.index * length, &call->x, from, length);
    }
    return FERRY_OK;
}

/* Updates are applied in order, and an element that falls outside is left out. */
ferry_status reference_window_scatter(const kernel_call *call) {
    operand indices = call_input(call, 1);
    operand updates = call_input(call, 2);
    if (call->y.data != call->x.data)
        copy_elements(&call->y, 0, &call->x, 0, call->y.count);
    ferry_shape rows = updates.shape;
    size_t length = take_rows(call, &rows);
    WALK_UNLESS (w, &rows, call->cancel) {
        size_t to = 0;
        if (locate(call, &indices, &w, &to))
            combine(call, (ferry_combiner)call->params->mode, to, &updates, w.index * length,
                    length);
    }
    return FERRY_OK;
}

static ferry_combiner segment_combiner(ferry_operator_type type) {
    switch (type) {
    case FERRY_OP_UNSORTED_SEGMENT_PROD:
        return FERRY_COMBINE_MULTIPLY;
    case FERRY_OP_UNSORTED_SEGMENT_MAX:
        return FERRY_COMBINE_MAXIMUM;
    case FERRY_OP_UNSORTED_SEGMENT_MIN:
        return FERRY_COMBINE_MINIMUM;
    default:
        return FERRY_COMBINE_ADD;
    }
}

/* An empty segment's maximum is the type's lowest finite value. A negative id drops its row. */
ferry_status reference_segments(const kernel_call *call) {
    const operand *y = &call->y;
    operand ids = call_input(call, 1);
    ferry_combiner how = segment_combiner(call->type);
    double empty = how == FERRY_COMBINE_MAXIMUM   ? -FLT_MAX
                   : how == FERRY_COMBINE_MINIMUM ? FLT_MAX
                                                  : how == FERRY_COMBINE_MULTIPLY;
    for (size_t i = 0; i < y->count && goes_on(call); i++)
        if (y->type == FERRY_UINT64 && how == FERRY_COMBINE_MINIMUM)
            set_integer(y, i, -1);
        else
            set_real(y, i, empty);
    size_t length = y->count / length_of(y, 0);
    for (size_t row = 0; row < ids.count && goes_on(call); row++) {
        long long id = get_integer(&ids, row);
        if (id >= y->shape.dims[0])
            return FAIL(call->error, FERRY_BAD_DATA,
                        "segment id %lld is out of range for %d segments", id, y->shape.dims[0]);
        if (id >= 0)
            combine(call, how, (size_t)id * length, &call->x, row * length, length);
    }
    return FERRY_OK;
}
