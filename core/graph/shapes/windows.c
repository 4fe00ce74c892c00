/* StableHLO's gather and scatter. Both pair a tensor with a stack of windows into it: the gather's
 * output, or the scatter's updates. The geometry's `axes` are the stack's axes within a window, and
 * its `permutation` gives for each of those the tensor's axis, and for each other the indices'. */
#include "graph/shapes/rules.h"

static ferry_status mask_of(inference *in, const ferry_shape *list, const char *role, int32_t rank,
                            uint32_t *mask) {
    *mask = 0;
    for (int32_t i = 0; i < list->rank; i++) {
        int32_t axis = list->dims[i];
        REQUIRE(in, axis >= 0 && axis < rank && !(*mask >> axis & 1U),
                "its %s axes, %s, repeat or are out of range for rank %d", role,
                shape_text(list).text, rank);
        *mask |= 1U << axis;
    }
    return FERRY_OK;
}

static ferry_status check_indices(inference *in, const ferry_tensor *indices) {
    const ferry_params *params = in->params;
    FERRY_TRY(require_indices(in, indices, "the index tensor"));
    REQUIRE(in, params->axis >= 0 && params->axis <= indices->shape.rank,
            "axis %d is out of range for indices of rank %d", params->axis, indices->shape.rank);
    int32_t parts = params->axis < indices->shape.rank ? indices->shape.dims[params->axis] : 1;
    REQUIRE(in, parts == params->indexed_axes.rank, "an index has %d parts, but is for %d axes",
            parts, params->indexed_axes.rank);
    uint32_t indexed = 0;
    return mask_of(in, &params->indexed_axes, "indexed", in->data->shape.rank, &indexed);
}

/* Fills the geometry, and sets the output's shape to that of a stack of windows of `sizes`. */
static ferry_status stack_windows(inference *in, const ferry_shape *sizes) {
    const ferry_params *params = in->params;
    const ferry_tensor *indices = in->operands->inputs[1];
    int32_t windowed = params->window_axes.rank;
    REQUIRE(in,
            (uint32_t)windowed <= FERRY_MAX_RANK &&
                (uint32_t)params->dropped_axes.rank <= FERRY_MAX_RANK &&
                (uint32_t)params->indexed_axes.rank <= FERRY_MAX_RANK,
            "its options list too many axes");
    FERRY_TRY(check_indices(in, indices));
    uint32_t dropped = 0;
    FERRY_TRY(mask_of(in, &params->dropped_axes, "dropped", sizes->rank, &dropped));
    REQUIRE(in, windowed + params->dropped_axes.rank == sizes->rank,
            "a window keeps %d axes and drops %d, but the input has rank %d", windowed,
            params->dropped_axes.rank, sizes->rank);
    int32_t rank = windowed + indices->shape.rank - (params->axis < indices->shape.rank);
    REFUSE_UNLESS(in, rank <= FERRY_MAX_RANK, FERRY_OVER_LIMIT,
                  "the windows would have rank %d, and the limit is %d", rank, FERRY_MAX_RANK);
    FERRY_TRY(mask_of(in, &params->window_axes, "window", rank, &in->geometry->axes));
    in->rank = rank;
    for (int32_t axis = 0, inner = 0, outer = 0; axis < rank; axis++) {
        bool is_window = in->geometry->axes >> axis & 1U;
        while (dropped >> inner & 1U)
            inner++;
        outer += outer == params->axis;
        in->geometry->permutation[axis] = is_window ? inner : outer;
        in->dims[axis] = is_window ? sizes->dims[inner++] : indices->shape.dims[outer++];
    }
    return FERRY_OK;
}

ferry_status infer_window_gather(inference *in) {
    const ferry_shape *whole = &in->data->shape;
    const ferry_shape *sizes = &in->params->dims;
    bool fits = sizes->rank == whole->rank;
    for (int32_t axis = 0; fits && axis < whole->rank; axis++)
        fits = sizes->dims[axis] >= 0 && sizes->dims[axis] <= whole->dims[axis];
    REQUIRE(in, fits, "a window of %s does not fit into %s", shape_text(sizes).text,
            shape_text(whole).text);
    FERRY_TRY(stack_windows(in, sizes));
    const ferry_shape *dropped = &in->params->dropped_axes;
    for (int32_t i = 0; i < dropped->rank; i++)
        REQUIRE(in, sizes->dims[dropped->dims[i]] == 1, "it drops axis %d of a window of %s",
                dropped->dims[i], shape_text(sizes).text);
    return FERRY_OK;
}

ferry_status infer_window_scatter(inference *in) {
    const ferry_tensor *updates = in->operands->inputs[2];
    REFUSE_UNLESS(in, (uint32_t)in->params->mode < FERRY_COMBINE_OTHER, FERRY_UNSUPPORTED,
                  "its subgraph must give the update, or its sum, product, maximum or minimum with "
                  "the old value");
    REFUSE_UNLESS(
        in, in->params->mode == FERRY_COMBINE_REPLACE || tensor_kind(in->data) != KIND_QUANTIZED,
        FERRY_UNSUPPORTED, "it can only replace quantised values");
    FERRY_TRY(require_like_data(in, updates, "the update"));
    FERRY_TRY(stack_windows(in, &in->data->shape));
    bool fits = updates->shape.rank == in->rank;
    for (int32_t axis = 0; fits && axis < in->rank; axis++)
        fits = in->geometry->axes >> axis & 1U ? updates->shape.dims[axis] <= in->dims[axis]
                                               : updates->shape.dims[axis] == in->dims[axis];
    REQUIRE(in, fits, "an update of %s does not suit an input of %s and indices of %s",
            shape_text(&updates->shape).text, shape_text(&in->data->shape).text,
            shape_text(&in->operands->inputs[1]->shape).text);
    output_shape(in, &in->data->shape);
    return FERRY_OK;
}
