/* StableHLO's pad, and the reductions of windows over an input that is padded in the same way. In
 * the geometry, element i of an axis lies at `before` + i * `step`. A window has `extent` taps that
 * are `permutation` apart, and the next one starts `begin` further on. */
#include "graph/operator_table.h"
#include "graph/shapes/rules.h"

/* An empty list stands for `usual` on every axis. */
static ferry_status read_option(inference *in, const ferry_shape *list, int32_t usual,
                                int32_t *values) {
    REQUIRE(in, list->rank == 0 || list->rank == in->rank,
            "its options list %d axes, but the input has %d", list->rank, in->rank);
    for (int32_t axis = 0; axis < in->rank; axis++)
        values[axis] = list->rank ? list->dims[axis] : usual;
    return FERRY_OK;
}

/* A pad lists the gaps between the elements, and a reduction the steps. */
static ferry_status space_out(inference *in, bool lists_gaps) {
    ferry_geometry *geometry = in->geometry;
    FERRY_TRY(require_type(in, rule_input(in, 1), "the filling", in->data->type));
    FERRY_TRY(require_count(in, rule_input(in, 1), "the filling", 1));
    FERRY_TRY(read_option(in, &in->params->low_padding, 0, geometry->before));
    FERRY_TRY(read_option(in, &in->params->high_padding, 0, geometry->after));
    FERRY_TRY(read_option(in, &in->params->spacing, !lists_gaps, geometry->step));
    for (int32_t axis = 0; axis < in->rank; axis++) {
        int64_t step = (int64_t)geometry->step[axis] + lists_gaps;
        REQUIRE(in, step > 0 && step < INT32_MAX, "the spacing of axis %d is out of range", axis);
        geometry->step[axis] = (int32_t)step;
        in->dims[axis] = (in->dims[axis] ? (in->dims[axis] - 1) * step + 1 : 0) +
                         geometry->before[axis] + geometry->after[axis];
    }
    return FERRY_OK;
}

ferry_status infer_spaced_pad(inference *in) {
    return space_out(in, true);
}

ferry_status infer_reduce_window(inference *in) {
    const ferry_params *params = in->params;
    ferry_geometry *geometry = in->geometry;
    const ferry_shape *options[] = {&params->dims, &params->window_strides,
                                    &params->window_dilations};
    int32_t *lists[] = {geometry->extent, geometry->begin, geometry->permutation};
    bool has_inputs = in->op->type == FERRY_OP_REDUCE_WINDOW;
    int32_t last_mode = !has_inputs ? FERRY_COMBINE_MINIMUM : in->data->type == FERRY_BOOL ? 6 : 4;
    REFUSE_UNLESS(in, params->mode > 0 && params->mode <= last_mode, FERRY_UNSUPPORTED,
                  "it must take sums, products, maxima or minima");
    FERRY_TRY(space_out(in, false));
    for (int32_t list = 0; list < 3; list++) {
        int64_t values[FERRY_MAX_RANK] = {0};
        FERRY_TRY(has_inputs ? read_integers(in, 2 + list, "a list", (size_t)in->rank, values)
                             : read_option(in, options[list], 1, lists[list]));
        for (int32_t axis = 0; axis < in->rank; axis++) {
            lists[list][axis] = has_inputs ? (int32_t)values[axis] : lists[list][axis];
            REQUIRE(in, lists[list][axis] > 0,
                    "a window's lengths, strides and dilations must be positive");
        }
    }
    ferry_shape window = {in->rank};
    for (int32_t axis = 0; axis < in->rank; axis++) {
        window.dims[axis] = geometry->extent[axis];
        int64_t span = (int64_t)(geometry->extent[axis] - 1) * geometry->permutation[axis] + 1;
        int64_t room = in->dims[axis] - span;
        in->dims[axis] = room < 0 ? 0 : room / geometry->begin[axis] + 1;
    }
    return shape_check(&window, in->error);
}
