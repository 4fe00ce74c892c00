#include "graph/shapes/rules.h"

#include "graph/operator_table.h"

ferry_status require_rank(inference *in, const ferry_tensor *tensor, const char *role, int32_t low,
                          int32_t high) {
    int32_t rank = tensor->shape.rank;
    const char *bound = rank < low ? "at least " : "at most ";
    REQUIRE(in, rank >= low && rank <= high, "%s has the shape %s, but must have rank %s%d", role,
            shape_text(&tensor->shape).text, low == high ? "" : bound, rank < low ? low : high);
    return FERRY_OK;
}

ferry_status require_type(inference *in, const ferry_tensor *tensor, const char *role,
                          ferry_type type) {
    REQUIRE(in, tensor->type == type, "%s is %s, but must be %s", role,
            ferry_type_name(tensor->type), ferry_type_name(type));
    return FERRY_OK;
}

ferry_status require_shape(inference *in, const ferry_tensor *tensor, const char *role,
                           ferry_shape shape) {
    REQUIRE(in, ferry_shape_equal(&tensor->shape, &shape), "%s has the shape %s, but must be %s",
            role, shape_text(&tensor->shape).text, shape_text(&shape).text);
    return FERRY_OK;
}

ferry_status require_count(inference *in, const ferry_tensor *tensor, const char *role,
                           size_t count) {
    REQUIRE(in, ferry_tensor_elements(tensor) == count, "%s has %zu elements, but must have %zu",
            role, ferry_tensor_elements(tensor), count);
    return FERRY_OK;
}

ferry_status require_indices(inference *in, const ferry_tensor *tensor, const char *role) {
    REQUIRE(in, tensor->type == FERRY_INT32 || tensor->type == FERRY_INT64,
            "%s is %s, but must be int32 or int64", role, ferry_type_name(tensor->type));
    return FERRY_OK;
}

ferry_status require_like_data(inference *in, const ferry_tensor *tensor, const char *role) {
    FERRY_TRY(require_type(in, tensor, role, in->data->type));
    REQUIRE(in, tensor_kind(tensor) == tensor_kind(in->data),
            "%s and the input must both be quantised, or neither", role);
    return FERRY_OK;
}

static bool multiplies(ferry_type data, ferry_type weights) {
    if (data == weights)
        return true;
    if (weights == FERRY_UINT8)
        return data == FERRY_FLOAT32;
    return data != FERRY_UINT8 &&
           (weights == FERRY_INT8 || weights == FERRY_INT4 || weights == FERRY_INT2);
}

ferry_status require_stored_weights(inference *in, int32_t position, const char *role) {
    const ferry_tensor *weights = rule_input(in, position);
    REQUIRE(in, weights->type == FERRY_FLOAT16 || tensor_has_scales(weights),
            "%s is %s, and has no scale", role, ferry_type_name(weights->type));
    in->per_axis_inputs |= 1U << position;
    return require_type(in, in->operands->outputs[0], "the output", FERRY_FLOAT32);
}

ferry_status require_weights(inference *in, int32_t position, const char *role, int32_t axis) {
    const ferry_tensor *weights = rule_input(in, position);
    if (in->params->weight_only)
        return require_stored_weights(in, position, role);
    REFUSE_UNLESS(in, multiplies(in->data->type, weights->type), FERRY_UNSUPPORTED,
                  "%s is %s, which does not go with an input of %s", role,
                  ferry_type_name(weights->type), ferry_type_name(in->data->type));
    if (weights->type == FERRY_FLOAT32 || type_is_half(weights->type))
        return FERRY_OK;
    if (weights->blocks) {
        REFUSE_UNLESS(in, in->data->type == FERRY_FLOAT32, FERRY_UNSUPPORTED,
                      "%s is blockwise, which needs a float32 input", role);
        return FERRY_OK;
    }
    const ferry_quantization *quantization = &weights->quantization;
    REQUIRE(in, quantization->count > 0, "%s is %s, but has no scale", role,
            ferry_type_name(weights->type));
    REQUIRE(in, quantization->count == 1 || quantization->axis == axis,
            "%s has scales along axis %d, but its channels are on axis %d", role,
            quantization->axis, axis);
    in->per_axis_inputs |= 1U << position;
    return FERRY_OK;
}

static int64_t saturated_value(const inference *in, int32_t position, size_t index) {
    int64_t value =
        element_integer(rule_input(in, position)->type, in->operands->input_data[position], index);
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value;
}

/* Kernels find these values in the geometry or in the output's shape. */
static bool may_be_short(ferry_operator_type op, ferry_type type) {
    return (op == FERRY_OP_PAD || op == FERRY_OP_PADV2 || op == FERRY_OP_TOPK_V2) &&
           (type == FERRY_INT8 || type == FERRY_INT16);
}

ferry_status read_integers(inference *in, int32_t position, const char *role, size_t count,
                           int64_t *values) {
    if (!may_be_short(in->op->type, rule_input(in, position)->type))
        FERRY_TRY(require_indices(in, rule_input(in, position), role));
    FERRY_TRY(require_count(in, rule_input(in, position), role, count));
    for (size_t i = 0; i < count; i++)
        values[i] = saturated_value(in, position, i);
    return FERRY_OK;
}

static ferry_status require_room(inference *in, size_t rank) {
    REFUSE_UNLESS(in, rank <= FERRY_MAX_RANK, FERRY_OVER_LIMIT,
                  "the output would have rank %zu, and the limit is %d", rank, FERRY_MAX_RANK);
    return FERRY_OK;
}

ferry_status read_output_shape(inference *in, int32_t position) {
    size_t rank = ferry_tensor_elements(rule_input(in, position));
    FERRY_TRY(require_room(in, rank));
    in->rank = (int32_t)rank;
    return read_integers(in, position, "the shape", rank, in->dims);
}

ferry_status resolve_axis(inference *in, int64_t axis, int32_t rank) {
    REQUIRE(in, axis >= -rank && axis < rank, "axis %lld is out of range for rank %d",
            (long long)axis, rank);
    in->geometry->axis = (int32_t)(axis < 0 ? axis + rank : axis);
    return FERRY_OK;
}

ferry_status read_axis(inference *in, int32_t position, int32_t rank) {
    int64_t axis = 0;
    FERRY_TRY(read_integers(in, position, "the axis", 1, &axis));
    return resolve_axis(in, axis, rank);
}

ferry_status read_axes(inference *in, int32_t position) {
    const ferry_tensor *axes = rule_input(in, position);
    FERRY_TRY(require_indices(in, axes, "the list of axes"));
    for (size_t i = 0; in->rank > 0 && i < ferry_tensor_elements(axes); i++) {
        FERRY_TRY(resolve_axis(in, saturated_value(in, position, i), in->rank));
        in->geometry->axes |= 1U << in->geometry->axis;
    }
    in->geometry->axis = 0;
    return FERRY_OK;
}

void output_shape(inference *in, const ferry_shape *shape) {
    in->rank = shape->rank;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        in->dims[axis] = shape->dims[axis];
}

ferry_status output_insert(inference *in, int32_t axis, int64_t length) {
    FERRY_TRY(require_room(in, (size_t)in->rank + 1));
    for (int32_t later = in->rank++; later > axis; later--)
        in->dims[later] = in->dims[later - 1];
    in->dims[axis] = length;
    return FERRY_OK;
}

ferry_status output_append(inference *in, const ferry_shape *shape, int32_t first, int32_t end) {
    for (int32_t axis = first; axis < end; axis++)
        FERRY_TRY(output_insert(in, in->rank, shape->dims[axis]));
    return FERRY_OK;
}

void output_remove(inference *in, uint32_t axes) {
    int32_t kept = 0;
    for (int32_t axis = 0; axis < in->rank; axis++)
        if (!(axes >> axis & 1U))
            in->dims[kept++] = in->dims[axis];
    in->rank = kept;
}

ferry_status output_broadcast(inference *in, const ferry_shape *a, const ferry_shape *b) {
    in->rank = a->rank > b->rank ? a->rank : b->rank;
    for (int32_t back = 1; back <= in->rank; back++) {
        int32_t left = back <= a->rank ? a->dims[a->rank - back] : 1;
        int32_t right = back <= b->rank ? b->dims[b->rank - back] : 1;
        REQUIRE(in, left == right || left == 1 || right == 1,
                "the shapes %s and %s do not broadcast", shape_text(a).text, shape_text(b).text);
        in->dims[in->rank - back] = left == 1 ? right : left;
    }
    return FERRY_OK;
}

ferry_status output_narrow(inference *in, ferry_shape *shape) {
    ferry_shape narrow = {.rank = in->rank};
    for (int32_t axis = 0; axis < in->rank; axis++) {
        long long length = in->dims[axis];
        REQUIRE(in, length >= 0, "axis %d of the output would have the length %lld", axis, length);
        REFUSE_UNLESS(in, length < INT32_MAX, FERRY_OVER_LIMIT,
                      "axis %d of the output would pass the limit of %d elements", axis,
                      FERRY_MAX_ELEMENTS);
        narrow.dims[axis] = (int32_t)length;
    }
    FERRY_TRY(shape_check(&narrow, in->error));
    *shape = narrow;
    return FERRY_OK;
}
