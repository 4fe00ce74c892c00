/* StableHLO's pad, and the reductions of windows. graph/shapes/spaced.c describes the geometry. */
#include "reference/kernels.h"
#include "reference/walk.h"

/* Adds an axis to the index of an element of the input; false if the place is in the filling. */
static bool find_along(const kernel_call *call, int32_t axis, int64_t place, size_t *index) {
    int64_t step = call->geometry->step[axis];
    place -= call->geometry->before[axis];
    if (step > 1)
        place = place % step ? -1 : place / step;
    *index = *index * length_of(&call->x, axis) + (size_t)place;
    return place >= 0 && place < call->x.shape.dims[axis];
}

ferry_status reference_spaced_pad(const kernel_call *call) {
    operand filling = call_input(call, 1);
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        size_t from = 0;
        bool is_inside = true;
        for (int32_t axis = 0; is_inside && axis < w.shape->rank; axis++)
            is_inside = find_along(call, axis, w.at[axis], &from);
        copy_elements(&call->y, w.index, is_inside ? &call->x : &filling, is_inside ? from : 0, 1);
    }
    return FERRY_OK;
}

typedef struct reduction {
    const kernel_call *call;
    const int32_t *at;
    ferry_combiner how;
    operand initial;
    double real;
    int64_t integer;
} reduction;

/* The filling counts like any other element. */
static void reduce_along(reduction *self, int32_t axis, size_t index, bool is_inside) {
    const kernel_call *call = self->call;
    const ferry_geometry *geometry = call->geometry;
    if (axis == call->x.shape.rank) {
        const operand *from = is_inside ? &call->x : &self->initial;
        index = is_inside ? index : 0;
        if (is_integral(from))
            self->integer =
                combine_integers(self->how, from->type, self->integer, get_integer(from, index));
        else
            self->real = combine_reals(self->how, self->real, get_real(from, index));
        return;
    }
    int64_t first = (int64_t)self->at[axis] * geometry->begin[axis];
    for (int64_t tap = 0; tap < geometry->extent[axis] && goes_on(call); tap++) {
        size_t inner = index;
        bool is_found = find_along(call, axis, first + tap * geometry->permutation[axis], &inner);
        reduce_along(self, axis + 1, inner, is_inside && is_found);
    }
}

ferry_status reference_reduce_window(const kernel_call *call) {
    static const uint8_t by_function[] = {0,
                                          FERRY_COMBINE_ADD,
                                          FERRY_COMBINE_MULTIPLY,
                                          FERRY_COMBINE_MINIMUM,
                                          FERRY_COMBINE_MAXIMUM,
                                          FERRY_COMBINE_MINIMUM,
                                          FERRY_COMBINE_MAXIMUM};
    int32_t mode = call->params->mode;
    reduction self = {.call = call, .initial = call_input(call, 1)};
    self.how = (ferry_combiner)(call->type == FERRY_OP_REDUCE_WINDOW ? by_function[mode] : mode);
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        self.at = w.at;
        self.real = get_real(&self.initial, 0);
        self.integer = is_integral(&call->x) ? get_integer(&self.initial, 0) : 0;
        reduce_along(&self, 0, 0, true);
        if (is_integral(&call->x))
            set_integer(&call->y, w.index, self.integer);
        else
            set_real(&call->y, w.index, self.real);
    }
    return FERRY_OK;
}
