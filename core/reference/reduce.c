/* Reductions, searches and scans along axes. */
#include "base/size.h"
#include "reference/kernels.h"
#include "reference/walk.h"

/* Plain integers use `integer`, which wraps; everything else uses `real`. */
typedef struct total {
    double real;
    int64_t integer;
} total;

static total total_of_nothing(const kernel_call *call) {
    integer_range range = type_range(call->x.type);
    switch (call->type) {
    case FERRY_OP_REDUCE_PROD:
        return (total){1, 1};
    case FERRY_OP_REDUCE_MAX:
    case FERRY_OP_REDUCE_ANY:
        return (total){-INFINITY, range.low};
    case FERRY_OP_REDUCE_MIN:
    case FERRY_OP_REDUCE_ALL:
        return (total){INFINITY, range.high};
    default:
        return (total){0, 0};
    }
}

static total combine(const kernel_call *call, total t, size_t index) {
    double real = get_real(&call->x, index);
    int64_t integer = is_integral(&call->x) ? get_integer(&call->x, index) : 0;
    switch (call->type) {
    case FERRY_OP_REDUCE_PROD:
        return (total){t.real * real, (int64_t)((uint64_t)t.integer * (uint64_t)integer)};
    case FERRY_OP_REDUCE_MAX:
    case FERRY_OP_REDUCE_ANY:
        return (total){maximum(t.real, real), integer > t.integer ? integer : t.integer};
    case FERRY_OP_REDUCE_MIN:
    case FERRY_OP_REDUCE_ALL:
        return (total){minimum(t.real, real), integer < t.integer ? integer : t.integer};
    default:
        return (total){t.real + real, (int64_t)((uint64_t)t.integer + (uint64_t)integer)};
    }
}

static void store_total(const operand *y, size_t index, total t) {
    if (is_integral(y))
        set_integer(y, index, t.integer);
    else
        set_real(y, index, t.real);
}

ferry_status reference_reduce(const kernel_call *call) {
    const ferry_shape *whole = &call->x.shape;
    ferry_shape kept = *whole;
    ferry_shape reduced = *whole;
    for (int32_t axis = 0; axis < whole->rank; axis++)
        (call->geometry->axes >> axis & 1U ? &kept : &reduced)->dims[axis] = 1;
    int64_t count = (int64_t)ferry_shape_elements(&reduced);
    WALK_UNLESS (outer, &kept, call->cancel) {
        size_t first = index_at(whole, outer.at);
        total t = total_of_nothing(call);
        WALK_UNLESS (inner, &reduced, call->cancel) {
            t = combine(call, t, first + index_at(whole, inner.at));
        }
        if (call->type == FERRY_OP_MEAN)
            t = (total){t.real / (double)count, count ? t.integer / count : 0};
        store_total(&call->y, outer.index, t);
    }
    return FERRY_OK;
}

/* Whether element i lies beyond j, upwards or downwards. A NaN lies beyond any number both ways. */
static bool is_beyond(const operand *x, size_t i, size_t j, bool upwards) {
    if (x->type != FERRY_FLOAT32)
        return upwards ? get_integer(x, i) > get_integer(x, j)
                       : get_integer(x, i) < get_integer(x, j);
    double a = get_real(x, i);
    double b = get_real(x, j);
    return isnan(a) ? !isnan(b) : upwards ? a > b : a < b;
}

/* Of equal values, the first wins. */
ferry_status reference_arg_extreme(const kernel_call *call) {
    const operand *x = &call->x;
    size_t length = length_of(x, call->geometry->axis);
    size_t inner = shape_span(&x->shape, call->geometry->axis + 1, x->shape.rank);
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        size_t first = i / inner * length * inner + i % inner;
        size_t best = first;
        for (size_t at = first; at < first + length * inner && goes_on(call); at += inner)
            if (is_beyond(x, at, best, call->type == FERRY_OP_ARG_MAX))
                best = at;
        set_integer(&call->y, i, (int64_t)((best - first) / inner));
    }
    return FERRY_OK;
}

size_t top_k_scratch_bytes(const ferry_operands *operands) {
    const ferry_shape *shape = &operands->inputs[0]->shape;
    return size_times((size_t)shape->dims[shape->rank - 1], sizeof(uint32_t));
}

static bool comes_before(const operand *x, size_t i, size_t j) {
    return is_beyond(x, i, j, true) || (i < j && !is_beyond(x, j, i, true));
}

/* Restores a heap of indices of `x` whose top is the one that comes first. */
static void sift_down(const operand *x, uint32_t *heap, size_t count, size_t parent) {
    for (size_t child = 2 * parent + 1; child < count; parent = child, child = 2 * child + 1) {
        child += child + 1 < count && comes_before(x, heap[child + 1], heap[child]);
        if (!comes_before(x, heap[child], heap[parent]))
            return;
        uint32_t lower = heap[parent];
        heap[parent] = heap[child];
        heap[child] = lower;
    }
}

ferry_status reference_top_k(const kernel_call *call) {
    operand indices = operand_output(call->operands, 1);
    uint32_t *heap = call->operands->scratch;
    size_t length = length_of(&call->x, -1);
    size_t k = length_of(&call->y, -1);
    for (size_t row = 0; row < call->y.count / k && goes_on(call); row++) {
        for (size_t i = length; i-- > 0 && goes_on(call);) {
            heap[i] = (uint32_t)(row * length + i);
            sift_down(&call->x, heap, length, i);
        }
        for (size_t i = 0; i < k && goes_on(call); i++) {
            copy_elements(&call->y, row * k + i, &call->x, heap[0], 1);
            set_integer(&indices, row * k + i, (int64_t)(heap[0] - row * length));
            heap[0] = heap[length - 1 - i];
            sift_down(&call->x, heap, length - 1 - i, 0);
        }
    }
    return FERRY_OK;
}

ferry_status reference_cumsum(const kernel_call *call) {
    const operand *x = &call->x;
    size_t length = length_of(x, call->geometry->axis);
    size_t inner = shape_span(&x->shape, call->geometry->axis + 1, x->shape.rank);
    for (size_t i = 0; i < x->count / length && goes_on(call); i++) {
        total before = {0, 0};
        for (size_t step = 0; step < length && goes_on(call); step++) {
            size_t place = call->params->reverse ? length - 1 - step : step;
            size_t index = (i / inner * length + place) * inner + i % inner;
            total after = combine(call, before, index);
            store_total(&call->y, index, call->params->exclusive ? before : after);
            before = after;
        }
    }
    return FERRY_OK;
}
