/* Operators that change, report or are given a shape. */
#include "graph/shapes/rules.h"

#include <math.h>

/* Old files keep the target in the options, and write a scalar there as [0]. */
static ferry_status read_target(inference *in) {
    const ferry_tensor *target = rule_input(in, 1);
    const ferry_shape *dims = &in->params->dims;
    bool integers = target && (target->type == FERRY_INT32 || target->type == FERRY_INT64);
    if (integers && (target->shape.rank == 1 || dims->rank == 0))
        return read_output_shape(in, 1);
    output_shape(in, dims);
    if (dims->rank == 1 && dims->dims[0] == 0 && ferry_tensor_elements(in->data) == 1)
        in->rank = 0;
    return FERRY_OK;
}

static int64_t product_without_zeros(const ferry_shape *shape) {
    int64_t product = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        product *= shape->dims[axis] ? shape->dims[axis] : 1;
    return product;
}

ferry_status infer_reshape(inference *in) {
    FERRY_TRY(read_target(in));
    int32_t open = -1;
    for (int32_t axis = 0; axis < in->rank; axis++) {
        if (in->dims[axis] != -1)
            continue;
        REQUIRE(in, open < 0, "the new shape has more than one -1");
        open = axis;
        in->dims[axis] = 1;
    }
    ferry_shape target;
    FERRY_TRY(output_narrow(in, &target));
    int64_t elements = (int64_t)ferry_tensor_elements(in->data);
    int64_t held = (int64_t)ferry_shape_elements(&target);
    if (open >= 0) {
        in->dims[open] =
            held ? elements / held
                 : product_without_zeros(&in->data->shape) / product_without_zeros(&target);
        held *= in->dims[open];
        target.dims[open] = -1;
    }
    REQUIRE(in, held == elements, "an input of the shape %s cannot become %s",
            shape_text(&in->data->shape).text, shape_text(&target).text);
    return FERRY_OK;
}

ferry_status infer_squeeze(inference *in) {
    const ferry_shape *listed = &in->params->dims;
    uint32_t axes = 0;
    for (int32_t axis = 0; listed->rank == 0 && axis < in->rank; axis++)
        axes |= (uint32_t)(in->dims[axis] == 1) << axis;
    for (int32_t i = 0; i < listed->rank; i++) {
        FERRY_TRY(resolve_axis(in, listed->dims[i], in->rank));
        int32_t axis = in->geometry->axis;
        REQUIRE(in, in->dims[axis] == 1, "axis %d has the length %lld, not 1", axis,
                (long long)in->dims[axis]);
        axes |= 1U << axis;
    }
    output_remove(in, axes);
    return FERRY_OK;
}

ferry_status infer_expand_dims(inference *in) {
    FERRY_TRY(read_axis(in, 1, in->rank + 1));
    return output_insert(in, in->geometry->axis, 1);
}

ferry_status infer_shape(inference *in) {
    output_shape(in, &FERRY_SHAPE(in->rank));
    return FERRY_OK;
}

ferry_status infer_rank(inference *in) {
    in->rank = 0;
    return FERRY_OK;
}

ferry_status infer_fill(inference *in) {
    FERRY_TRY(require_count(in, in->data, "the value", 1));
    return read_output_shape(in, 0);
}

static double count_integer_steps(ferry_type type, void *const *data) {
    uint64_t start = (uint64_t)element_integer(type, data[0], 0);
    uint64_t limit = (uint64_t)element_integer(type, data[1], 0);
    int64_t delta = element_integer(type, data[2], 0);
    uint64_t distance = delta > 0 ? limit - start : start - limit;
    uint64_t step = delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta;
    uint64_t steps = distance / step + (distance % step != 0);
    return (double)steps;
}

ferry_status infer_range(inference *in) {
    static const char *const roles[] = {"the start", "the limit", "the step"};
    void *const *data = in->operands->input_data;
    ferry_type type = in->data->type;
    double values[3];
    for (int32_t i = 0; i < 3; i++) {
        FERRY_TRY(require_type(in, rule_input(in, i), roles[i], type));
        FERRY_TRY(require_count(in, rule_input(in, i), roles[i], 1));
        values[i] = element_number(type, data[i], 0);
    }
    REQUIRE(in,
            (values[2] > 0 && values[0] <= values[1]) || (values[2] < 0 && values[0] >= values[1]),
            "steps of %g do not lead from %g to %g", values[2], values[0], values[1]);
    double steps = type == FERRY_FLOAT32
                       ? ceilf(((float)values[1] - (float)values[0]) / (float)values[2])
                       : count_integer_steps(type, data);
    in->rank = 1;
    in->dims[0] = steps < INT32_MAX ? (int64_t)steps : INT32_MAX;
    return FERRY_OK;
}

ferry_status infer_broadcast_to(inference *in) {
    const ferry_shape *shape = &in->data->shape;
    ferry_shape target;
    FERRY_TRY(read_output_shape(in, 1));
    FERRY_TRY(output_narrow(in, &target));
    int32_t added = target.rank - shape->rank;
    bool fits = added >= 0;
    for (int32_t axis = 0; fits && axis < shape->rank; axis++)
        fits = shape->dims[axis] == 1 || shape->dims[axis] == target.dims[added + axis];
    REQUIRE(in, fits, "the shape %s does not broadcast to %s", shape_text(shape).text,
            shape_text(&target).text);
    return FERRY_OK;
}

ferry_status infer_broadcast_args(inference *in) {
    const ferry_tensor *second = rule_input(in, 1);
    FERRY_TRY(require_type(in, second, "the second shape", in->data->type));
    FERRY_TRY(require_rank(in, in->data, "the first shape", 1, 1));
    FERRY_TRY(require_rank(in, second, "the second shape", 1, 1));
    if (second->shape.dims[0] > in->dims[0])
        in->dims[0] = second->shape.dims[0];
    return FERRY_OK;
}
