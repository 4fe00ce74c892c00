/* Operators that make shapes, sequences and masks. */
#include "reference/kernels.h"
#include "reference/walk.h"

ferry_status reference_shape(const kernel_call *call) {
    for (size_t axis = 0; axis < call->y.count; axis++)
        set_integer(&call->y, axis, call->x.shape.dims[axis]);
    return FERRY_OK;
}

ferry_status reference_rank(const kernel_call *call) {
    set_integer(&call->y, 0, call->x.shape.rank);
    return FERRY_OK;
}

ferry_status reference_fill(const kernel_call *call) {
    for (size_t i = 0; i < call->y.count && goes_on(call); i++)
        copy_elements(&call->y, i, &call->x, 0, 1);
    return FERRY_OK;
}

ferry_status reference_range(const kernel_call *call) {
    const operand *start = &call->x;
    operand step = call_input(call, 2);
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        if (is_integral(start))
            set_integer(&call->y, i,
                        (int64_t)((uint64_t)get_integer(start, 0) +
                                  (uint64_t)i * (uint64_t)get_integer(&step, 0)));
        else
            set_real(&call->y, i, get_real(start, 0) + (double)i * get_real(&step, 0));
    }
    return FERRY_OK;
}

static int64_t length_from_end(const operand *shape, size_t back) {
    return back <= shape->count ? get_integer(shape, shape->count - back) : 1;
}

ferry_status reference_broadcast_args(const kernel_call *call) {
    operand second = call_input(call, 1);
    for (size_t back = 1; back <= call->y.count; back++) {
        long long left = length_from_end(&call->x, back);
        long long right = length_from_end(&second, back);
        if (left != right && left != 1 && right != 1)
            return FAIL(call->error, FERRY_BAD_DATA, "the lengths %lld and %lld do not broadcast",
                        left, right);
        set_integer(&call->y, call->y.count - back, left == 1 ? right : left);
    }
    return FERRY_OK;
}

/* An index out of range turns nothing on. */
ferry_status reference_one_hot(const kernel_call *call) {
    operand indices = call_input(call, 0);
    operand off = call_input(call, 3);
    size_t depth = length_of(&call->y, call->geometry->axis);
    size_t inner = shape_span(&call->y.shape, call->geometry->axis + 1, call->y.shape.rank);
    for (size_t i = 0; i < call->y.count && goes_on(call); i++) {
        int64_t hot = get_integer(&indices, i / inner / depth * inner + i % inner);
        copy_elements(&call->y, i, hot == (int64_t)(i / inner % depth) ? &call->x : &off, 0, 1);
    }
    return FERRY_OK;
}

ferry_status reference_where(const kernel_call *call) {
    const operand *x = &call->x;
    size_t written = 0;
    WALK_UNLESS (w, &x->shape, call->cancel) {
        if (get_centered(x, w.index) == 0)
            continue;
        for (int32_t axis = 0; axis < x->shape.rank && written < call->y.count; axis++)
            set_integer(&call->y, written++, w.at[axis]);
    }
    return FERRY_OK;
}
