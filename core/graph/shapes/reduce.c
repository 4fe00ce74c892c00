/* Operators that work along axes: reductions, scans and normalisations. */
#include "graph/shapes/rules.h"

ferry_status infer_reduce(inference *in) {
    FERRY_TRY(read_axes(in, 1));
    uint32_t axes = in->geometry->axes;
    for (int32_t axis = 0; axis < in->rank; axis++)
        if (axes >> axis & 1U)
            in->dims[axis] = 1;
    if (!in->params->keep_dims)
        output_remove(in, axes);
    return FERRY_OK;
}

ferry_status infer_arg_extreme(inference *in) {
    FERRY_TRY(read_axis(in, 1, in->rank));
    REQUIRE(in, in->dims[in->geometry->axis] > 0, "axis %d is empty", in->geometry->axis);
    output_remove(in, 1U << in->geometry->axis);
    return FERRY_OK;
}

ferry_status infer_along_last_axis(inference *in) {
    in->geometry->axis = in->rank - 1;
    return require_rank(in, in->data, "the input", 1, FERRY_MAX_RANK);
}

ferry_status infer_top_k(inference *in) {
    int64_t k = 0;
    FERRY_TRY(infer_along_last_axis(in));
    FERRY_TRY(read_integers(in, 1, "k", 1, &k));
    int64_t *length = &in->dims[in->rank - 1];
    REQUIRE(in, k >= 0 && k <= *length, "k is %lld, but a row has %lld elements", (long long)k,
            (long long)*length);
    bool is_short = in->operands->outputs[1]->type == FERRY_INT16 && *length <= INT16_MAX + 1;
    *length = k;
    return is_short ? FERRY_OK
                    : require_type(in, in->operands->outputs[1], "the second output", FERRY_INT32);
}

ferry_status infer_cumsum(inference *in) {
    return read_axis(in, 1, in->rank);
}

ferry_status infer_softmax(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    bool widens = tensor_kind(in->data) == KIND_QUANTIZED && output->type == FERRY_INT16 &&
                  tensor_kind(output) == KIND_QUANTIZED;
    if (!widens)
        FERRY_TRY(require_like_data(in, output, "the output"));
    return infer_along_last_axis(in);
}

ferry_status infer_local_response_norm(inference *in) {
    REQUIRE(in, in->params->radius >= 0, "the radius is %d", in->params->radius);
    return infer_along_last_axis(in);
}

/* The scale and the offset have one value for each channel, or one in all. */
static ferry_status check_scale_and_offset(inference *in) {
    for (int32_t position = 1; position <= 2; position++) {
        const ferry_tensor *tensor = rule_input(in, position);
        const char *role = position == 1 ? "gamma" : "beta";
        if (!tensor)
            continue;
        FERRY_TRY(require_type(in, tensor, role, FERRY_FLOAT32));
        if (ferry_tensor_elements(tensor) != 1)
            FERRY_TRY(require_count(in, tensor, role, (size_t)in->dims[in->geometry->axis]));
    }
    return FERRY_OK;
}

/* In circle, the channels of an image come last and those of a sequence come second. */
ferry_status infer_instance_norm(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the input", 3, 4));
    in->geometry->axis = in->rank == 4 ? 3 : 1;
    return check_scale_and_offset(in);
}

ferry_status infer_rms_norm(inference *in) {
    FERRY_TRY(infer_along_last_axis(in));
    return check_scale_and_offset(in);
}

ferry_status infer_group_norm(inference *in) {
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank));
    int64_t channels = in->dims[in->geometry->axis];
    REQUIRE(in, in->geometry->axis > 0, "the channels cannot lie along axis 0");
    REQUIRE(in, in->params->count > 0 && channels % in->params->count == 0,
            "%lld channels do not divide into %d groups", (long long)channels, in->params->count);
    return check_scale_and_offset(in);
}

ferry_status infer_rope(inference *in) {
    const ferry_shape *shape = &in->data->shape;
    const ferry_tensor *sines = rule_input(in, 1);
    FERRY_TRY(infer_along_last_axis(in));
    int32_t width = shape->dims[shape->rank - 1];
    REQUIRE(in, in->params->mode == 0 || in->params->mode == 1, "mode %d is unknown",
            in->params->mode);
    REQUIRE(in, width % 2 == 0, "the last axis has the odd length %d", width);
    FERRY_TRY(require_type(in, sines, "the sine table", FERRY_FLOAT32));
    FERRY_TRY(require_rank(in, sines, "the sine table", 1, shape->rank));
    FERRY_TRY(require_type(in, rule_input(in, 2), "the cosine table", FERRY_FLOAT32));
    FERRY_TRY(require_shape(in, rule_input(in, 2), "the cosine table", sines->shape));
    FERRY_TRY(output_broadcast(in, shape, &sines->shape));
    bool fits = sines->shape.dims[sines->shape.rank - 1] == width;
    for (int32_t axis = 0; axis < in->rank; axis++)
        fits = fits && in->dims[axis] == shape->dims[axis];
    REQUIRE(in, fits, "tables of the shape %s do not fit an input of %s",
            shape_text(&sines->shape).text, shape_text(shape).text);
    return FERRY_OK;
}
