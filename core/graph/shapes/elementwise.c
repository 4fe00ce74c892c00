/* Operators that work element by element. */
#include "graph/operator_table.h"
#include "graph/shapes/rules.h"

#include <math.h>
#include <string.h>

ferry_status infer_unary(inference *in) {
    (void)in;
    return FERRY_OK;
}

ferry_status infer_binary(inference *in) {
    const ferry_tensor *second = rule_input(in, 1);
    bool narrow_slopes = in->op->type == FERRY_OP_PRELU && in->data->type == FERRY_INT16 &&
                         second->type == FERRY_INT8 && tensor_kind(second) == KIND_QUANTIZED;
    if (!narrow_slopes)
        FERRY_TRY(require_like_data(in, second, "the second input"));
    REQUIRE(in,
            tensor_kind(second) != KIND_INTEGER || in->params->activation != FERRY_ACTIVATION_TANH,
            "tanh cannot be applied to integers");
    REQUIRE(in, tensor_kind(second) != KIND_COMPLEX || !in->params->activation,
            "an activation cannot be applied to complex values");
    return output_broadcast(in, &in->data->shape, &second->shape);
}

ferry_status infer_add_n(inference *in) {
    for (int32_t i = 1; i < in->op->input_count; i++) {
        FERRY_TRY(require_like_data(in, rule_input(in, i), "a term"));
        FERRY_TRY(require_shape(in, rule_input(in, i), "a term", in->data->shape));
    }
    return FERRY_OK;
}

static ferry_status require_choice(inference *in) {
    FERRY_TRY(require_type(in, rule_input(in, 0), "the condition", FERRY_BOOL));
    return require_type(in, rule_input(in, 2), "the third input", in->data->type);
}

/* The condition has an entry for each element, for each index along the first axis, or just one. */
ferry_status infer_select(inference *in) {
    const ferry_tensor *condition = rule_input(in, 0);
    const ferry_tensor *other = rule_input(in, 2);
    FERRY_TRY(require_choice(in));
    bool single = ferry_tensor_elements(condition) == 1;
    if (single && ferry_tensor_elements(in->data) == 1 && ferry_tensor_elements(other) == 1)
        return FERRY_OK;
    FERRY_TRY(require_shape(in, other, "the third input", in->data->shape));
    if (single ||
        (condition->shape.rank == 1 && in->rank > 0 && condition->shape.dims[0] == in->dims[0]))
        return FERRY_OK;
    return require_shape(in, condition, "the condition", in->data->shape);
}

ferry_status infer_select_v2(inference *in) {
    ferry_shape values;
    FERRY_TRY(require_choice(in));
    FERRY_TRY(output_broadcast(in, &in->data->shape, &rule_input(in, 2)->shape));
    FERRY_TRY(output_narrow(in, &values));
    return output_broadcast(in, &rule_input(in, 0)->shape, &values);
}

ferry_status infer_quantize(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    REFUSE_UNLESS(in, tensor_has_scales(output), FERRY_UNSUPPORTED,
                  "the output must be an integer of at most 16 bits, with a scale");
    REQUIRE(in, tensor_kind(in->data) != KIND_INT4 || tensor_has_scales(in->data),
            "the input is %s, but has no scale", ferry_type_name(in->data->type));
    in->per_axis_inputs = 1;
    return FERRY_OK;
}

ferry_status infer_dequantize(inference *in) {
    REQUIRE(in, tensor_kind(in->data) != KIND_INT4 || tensor_has_scales(in->data),
            "the input is %s, but has no scale", ferry_type_name(in->data->type));
    in->per_axis_inputs = 1;
    return FERRY_OK;
}

ferry_status infer_swish(inference *in) {
    if (in->op->intermediate_count == 0)
        return FERRY_OK;
    return require_like_data(in, in->operands->intermediates[0], "the logistic");
}

ferry_status infer_glu(inference *in) {
    REQUIRE(in, in->params->mode == 0 || in->params->mode == 1, "mode %d is unknown",
            in->params->mode);
    FERRY_TRY(require_like_data(in, rule_input(in, 1), "the second input"));
    return require_shape(in, rule_input(in, 1), "the second input", in->data->shape);
}

/* A wide element is a last axis of narrow ones. */
ferry_status infer_bitcast(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    REFUSE_UNLESS(in, tensor_kind(output) & operator_find(FERRY_OP_BITCAST)->kinds,
                  FERRY_UNSUPPORTED, "it does not give %s", ferry_type_name(output->type));
    int64_t from = (int64_t)ferry_type_bits(in->data->type);
    int64_t to = (int64_t)ferry_type_bits(output->type);
    if (from >= to)
        return from == to ? FERRY_OK : output_insert(in, in->rank, from / to);
    REQUIRE(in, in->rank > 0 && in->dims[in->rank - 1] == to / from,
            "the shape %s must end in %lld to make %s", shape_text(&in->data->shape).text,
            (long long)(to / from), ferry_type_name(output->type));
    in->rank--;
    return FERRY_OK;
}

ferry_status infer_bucketize(inference *in) {
    float last = -INFINITY;
    for (size_t i = 0; i < in->op->custom_option_bytes / sizeof last; i++) {
        float boundary = 0;
        memcpy(&boundary, in->op->custom_options + i * sizeof boundary, sizeof boundary);
        REQUIRE(in, boundary >= last, "its boundaries are not sorted");
        last = boundary;
    }
    return FERRY_OK;
}

ferry_status infer_fake_quant(inference *in) {
    const ferry_params *params = in->params;
    REQUIRE(in, params->count >= 2 && params->count <= 16,
            "it rounds to %d bits, but takes 2 to 16", params->count);
    REQUIRE(in, params->alpha < params->beta && isfinite(params->beta - params->alpha),
            "its range, from %g to %g, is empty or infinite", params->alpha, params->beta);
    return FERRY_OK;
}
