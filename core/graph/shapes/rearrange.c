/* Operators that reorder, repeat, pad or resample one tensor. */
#include "graph/shapes/rules.h"

ferry_status infer_transpose(inference *in) {
    int64_t order[FERRY_MAX_RANK] = {0};
    uint32_t seen = 0;
    FERRY_TRY(read_integers(in, 1, "the permutation", (size_t)in->rank, order));
    for (int32_t i = 0; i < in->rank; i++) {
        FERRY_TRY(resolve_axis(in, order[i], in->rank));
        int32_t axis = in->geometry->axis;
        REQUIRE(in, !(seen >> axis & 1U), "the permutation names axis %d twice", axis);
        seen |= 1U << axis;
        in->geometry->permutation[i] = axis;
        in->dims[i] = in->data->shape.dims[axis];
    }
    in->geometry->axis = 0;
    return FERRY_OK;
}

ferry_status infer_reverse(inference *in) {
    return read_axes(in, 1);
}

ferry_status infer_tile(inference *in) {
    int64_t multiples[FERRY_MAX_RANK] = {0};
    FERRY_TRY(read_integers(in, 1, "the list of multiples", (size_t)in->rank, multiples));
    for (int32_t axis = 0; axis < in->rank; axis++) {
        REQUIRE(in, multiples[axis] >= 0, "the multiple for axis %d is negative", axis);
        in->dims[axis] *= multiples[axis];
    }
    return FERRY_OK;
}

/* Reads a pair of margins for each of `count` axes, starting at `first`. */
static ferry_status read_margins(inference *in, int32_t position, const char *role, int32_t first,
                                 int32_t count) {
    int64_t pairs[2 * FERRY_MAX_RANK] = {0};
    FERRY_TRY(read_integers(in, position, role, 2 * (size_t)count, pairs));
    for (int32_t i = 0; i < count; i++) {
        REQUIRE(in, pairs[2 * i] >= 0 && pairs[2 * i + 1] >= 0, "%s of axis %d is negative", role,
                first + i);
        in->geometry->before[first + i] = (int32_t)pairs[2 * i];
        in->geometry->after[first + i] = (int32_t)pairs[2 * i + 1];
    }
    return FERRY_OK;
}

static int64_t margins(const inference *in, int32_t axis) {
    return (int64_t)in->geometry->before[axis] + in->geometry->after[axis];
}

static ferry_status check_mirror(inference *in) {
    int32_t mode = in->params->mode;
    REQUIRE(in, mode == 0 || mode == 1, "mode %d is unknown", mode);
    for (int32_t axis = 0; axis < in->rank; axis++) {
        int64_t most = in->dims[axis] - (mode == 0 && in->dims[axis] > 0);
        REQUIRE(in, in->geometry->before[axis] <= most && in->geometry->after[axis] <= most,
                "the padding of axis %d is more than the %lld elements that can be mirrored", axis,
                (long long)most);
    }
    return FERRY_OK;
}

ferry_status infer_pad(inference *in) {
    const ferry_tensor *value = rule_input(in, 2);
    FERRY_TRY(read_margins(in, 1, "the padding", 0, in->rank));
    if (in->op->type == FERRY_OP_MIRROR_PAD)
        FERRY_TRY(check_mirror(in));
    if (value) {
        FERRY_TRY(require_type(in, value, "the padding value", in->data->type));
        FERRY_TRY(require_count(in, value, "the padding value", 1));
    }
    for (int32_t axis = 0; axis < in->rank; axis++)
        in->dims[axis] += margins(in, axis);
    return FERRY_OK;
}

ferry_status infer_resize(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the input", 4, 4));
    REQUIRE(in, in->dims[1] > 0 && in->dims[2] > 0, "the input has no pixels");
    REQUIRE(in,
            in->op->type != FERRY_OP_RESIZE_BILINEAR || !in->params->align_corners ||
                !in->params->half_pixel_centers,
            "align_corners and half_pixel_centers exclude each other");
    FERRY_TRY(read_integers(in, 1, "the size", 2, &in->dims[1]));
    REQUIRE(in, in->dims[1] > 0 && in->dims[2] > 0,
            "the size is %lld by %lld, but must be positive", (long long)in->dims[1],
            (long long)in->dims[2]);
    return FERRY_OK;
}

static ferry_status check_block(inference *in, int64_t block) {
    REQUIRE(in, block > 0, "the block size is %lld, but must be positive", (long long)block);
    return FERRY_OK;
}

/* Moves a factor of `block` from one axis of the output to another. */
static ferry_status move_block(inference *in, int32_t from, int32_t to, int64_t block) {
    ferry_shape within_limits;
    FERRY_TRY(check_block(in, block));
    FERRY_TRY(output_narrow(in, &within_limits));
    REQUIRE(in, in->dims[from] % block == 0, "axis %d does not divide into blocks of %lld", from,
            (long long)block);
    in->dims[from] /= block;
    in->dims[to] *= block;
    return FERRY_OK;
}

ferry_status infer_space_to_depth(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the input", 4, 4));
    FERRY_TRY(move_block(in, 1, 3, in->params->block_size));
    return move_block(in, 2, 3, in->params->block_size);
}

ferry_status infer_depth_to_space(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the input", 4, 4));
    FERRY_TRY(move_block(in, 3, 1, in->params->block_size));
    return move_block(in, 3, 2, in->params->block_size);
}

/* There is a block size for each axis between the batch and the channels. */
static ferry_status read_blocks(inference *in, const char *margin_role, int64_t *blocks) {
    FERRY_TRY(require_rank(in, in->data, "the input", 3, 4));
    FERRY_TRY(read_integers(in, 1, "the block shape", (size_t)in->rank - 2, blocks));
    return read_margins(in, 2, margin_role, 1, in->rank - 2);
}

ferry_status infer_space_to_batch(inference *in) {
    int64_t blocks[2] = {0};
    FERRY_TRY(read_blocks(in, "the padding", blocks));
    for (int32_t axis = 1; axis < in->rank - 1; axis++) {
        in->dims[axis] += margins(in, axis);
        FERRY_TRY(move_block(in, axis, 0, blocks[axis - 1]));
    }
    return FERRY_OK;
}

ferry_status infer_batch_to_space(inference *in) {
    int64_t blocks[2] = {0};
    FERRY_TRY(read_blocks(in, "the crop", blocks));
    for (int32_t axis = 1; axis < in->rank - 1; axis++) {
        FERRY_TRY(move_block(in, 0, axis, blocks[axis - 1]));
        in->dims[axis] -= margins(in, axis);
    }
    return FERRY_OK;
}

ferry_status infer_reverse_sequence(inference *in) {
    int32_t batch_axis = in->params->batch_dims;
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank));
    REQUIRE(in, batch_axis >= 0 && batch_axis < in->rank && batch_axis != in->geometry->axis,
            "axis %d of the shape %s cannot be the batch", batch_axis,
            shape_text(&in->data->shape).text);
    FERRY_TRY(require_indices(in, rule_input(in, 1), "the list of lengths"));
    return require_count(in, rule_input(in, 1), "the list of lengths",
                         (size_t)in->dims[batch_axis]);
}

ferry_status infer_matrix_diag(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the diagonal", 1, FERRY_MAX_RANK));
    return output_insert(in, in->rank, in->dims[in->rank - 1]);
}

ferry_status infer_matrix_set_diag(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the input", 2, FERRY_MAX_RANK));
    FERRY_TRY(require_type(in, rule_input(in, 1), "the diagonal", in->data->type));
    ferry_shape diagonal = in->data->shape;
    int32_t columns = diagonal.dims[--diagonal.rank];
    if (columns < diagonal.dims[diagonal.rank - 1])
        diagonal.dims[diagonal.rank - 1] = columns;
    return require_shape(in, rule_input(in, 1), "the diagonal", diagonal);
}

ferry_status infer_dilate(inference *in) {
    int64_t factors[FERRY_MAX_RANK] = {0};
    FERRY_TRY(read_integers(in, 1, "the list of dilations", (size_t)in->rank, factors));
    FERRY_TRY(require_type(in, rule_input(in, 2), "the filling", in->data->type));
    FERRY_TRY(require_count(in, rule_input(in, 2), "the filling", 1));
    for (int32_t axis = 0; axis < in->rank; axis++) {
        REQUIRE(in, factors[axis] > 0, "the dilation is %lld, but must be positive",
                (long long)factors[axis]);
        in->geometry->step[axis] = (int32_t)factors[axis];
        in->dims[axis] = in->dims[axis] ? (in->dims[axis] - 1) * factors[axis] + 1 : 0;
    }
    return FERRY_OK;
}
