/* What is checked of every operator, before and after its own shape rule. */
#include "graph/operator_table.h"
#include "graph/shapes/rules.h"

#include <math.h>

ferry_status shape_check(const ferry_shape *shape, ferry_error *error) {
    if (shape->rank < 0 || shape->rank > FERRY_MAX_RANK)
        return FAIL(error, FERRY_OVER_LIMIT, "the rank is %d, and the limit is %d", shape->rank,
                    FERRY_MAX_RANK);
    /* Empty axes count as 1, so that the strides of an empty tensor cannot overflow either. */
    int64_t elements = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            return FAIL(error, FERRY_BAD_MODEL, "the shape %s has a negative dimension",
                        shape_text(shape).text);
        elements *= shape->dims[axis] ? shape->dims[axis] : 1;
        if (elements > FERRY_MAX_ELEMENTS)
            return FAIL(error, FERRY_OVER_LIMIT, "the shape %s passes the limit of %d elements",
                        shape_text(shape).text, FERRY_MAX_ELEMENTS);
    }
    return FERRY_OK;
}

ferry_status tensor_check_size(const ferry_tensor *tensor, ferry_error *error) {
    FERRY_TRY(shape_check(&tensor->shape, error));
    if (ferry_tensor_bytes(tensor) > FERRY_MAX_ARENA_BYTES)
        return FAIL(error, FERRY_OVER_LIMIT,
                    "%s %s passes the limit of %llu bytes for a tensor in this address space",
                    ferry_type_name(tensor->type), shape_text(&tensor->shape).text,
                    FERRY_MAX_ARENA_BYTES);
    return FERRY_OK;
}

static bool in_mask(uint64_t mask, int32_t position) {
    return position < 64 && (mask >> position & 1U);
}

static ferry_status check_count(inference *in, const char *what, int32_t count, int32_t low,
                                int32_t high) {
    const char *bound = count < low ? "at least " : "at most ";
    REQUIRE(in, count >= low && count <= high, "it has %d %s, but takes %s%d", count, what,
            low == high ? "" : bound, count < low ? low : high);
    return FERRY_OK;
}

static ferry_status check_arity(inference *in, const operator_info *info) {
    const ferry_operator *op = in->op;
    FERRY_TRY(check_count(in, "inputs", op->input_count, info->min_inputs, info->max_inputs));
    FERRY_TRY(check_count(in, "outputs", op->output_count, info->min_outputs, info->max_outputs));
    for (int32_t i = 0; i < op->input_count; i++) {
        const ferry_tensor *input = rule_input(in, i);
        REQUIRE(in, input || in_mask(info->optional_inputs, i), "input %d is missing", i);
        bool read = input && in_mask(info->value_inputs, i) && ferry_tensor_elements(input) > 0;
        REFUSE_UNLESS(in, !read || (in->operands->input_data && in->operands->input_data[i]),
                      FERRY_BAD_ARGUMENT, "the values of input %d are not known yet", i);
    }
    for (int32_t i = 0; i < op->output_count; i++)
        REQUIRE(in, in->operands->outputs[i], "output %d is missing", i);
    return FERRY_OK;
}

static ferry_status check_params(inference *in) {
    const ferry_params *params = in->params;
    REFUSE_UNLESS(in, (uint32_t)params->activation <= FERRY_ACTIVATION_TANH, FERRY_UNSUPPORTED,
                  "activation %d is unknown", (int)params->activation);
    ferry_operator_type type = in->op->type;
    REQUIRE(in,
            !params->weight_only || type == FERRY_OP_CONV_2D || type == FERRY_OP_FULLY_CONNECTED ||
                type == FERRY_OP_BATCH_MATMUL || type == FERRY_OP_EMBEDDING_LOOKUP,
            "it cannot be weight-only");
    REQUIRE(in, params->dims.rank >= 0 && params->dims.rank <= FERRY_MAX_RANK,
            "its options list %d dimensions", params->dims.rank);
    return FERRY_OK;
}

bool operator_only_moves(const operator_info *info) {
    return (info->kinds & KIND_BOOL) && (info->kinds & KIND_RARE_FLOAT) &&
           (info->kinds & KIND_QUANTIZED);
}

ferry_status operator_check_main_input(const operator_info *info, const ferry_tensor *data,
                                       ferry_error *error) {
    element_kind kind = tensor_kind(data);
    if ((info->kinds & kind) || (type_is_half(data->type) && (info->kinds & KIND_FLOAT)))
        return FERRY_OK;
    bool lacks_scale =
        kind == KIND_INTEGER && ferry_type_bits(data->type) <= 16 && (info->kinds & KIND_QUANTIZED);
    return FAIL(error, FERRY_UNSUPPORTED, "it does not take %s%s%s",
                kind == KIND_QUANTIZED ? "quantised " : "", ferry_type_name(data->type),
                lacks_scale ? " without a scale" : "");
}

/* A kernel that took a string for a number would make up an address. */
static ferry_status check_strings(inference *in, const operator_info *info) {
    const ferry_operator *op = in->op;
    for (int32_t i = 0; !(info->kinds & KIND_STRING) && i < op->input_count + op->output_count;
         i++) {
        const ferry_tensor *tensor =
            i < op->input_count ? rule_input(in, i) : in->operands->outputs[i - op->input_count];
        REFUSE_UNLESS(in, !tensor || tensor->type != FERRY_STRING, FERRY_UNSUPPORTED,
                      "it does not take strings");
    }
    return FERRY_OK;
}

static ferry_status check_types(inference *in, const operator_info *info) {
    const ferry_tensor *output = in->op->output_count ? in->operands->outputs[0] : NULL;
    FERRY_TRY(operator_check_main_input(info, in->data, in->error));
    FERRY_TRY(check_strings(in, info));
    switch (info->result) {
    case RESULT_SAME:
        return operator_only_moves(info) ? require_type(in, output, "the output", in->data->type)
                                         : require_like_data(in, output, "the output");
    case RESULT_BOOL:
        return require_type(in, output, "the output", FERRY_BOOL);
    case RESULT_FLOAT:
        return require_type(in, output, "the output", FERRY_FLOAT32);
    case RESULT_INDEX:
        return require_indices(in, output, "the output");
    default:
        return FERRY_OK;
    }
}

static bool has_scales(const ferry_tensor *tensor) {
    return tensor && tensor->quantization.count > 0 && tensor_has_scales(tensor);
}

/* A scale of 0 is let through where nothing divides by it: on one channel of many, all zeros. */
static ferry_status check_scales(inference *in, const ferry_tensor *tensor, bool must_be_usable) {
    if (!has_scales(tensor))
        return FERRY_OK;
    const ferry_quantization *q = &tensor->quantization;
    REQUIRE(in,
            q->count == 1 || (q->axis >= 0 && q->axis < tensor->shape.rank &&
                              tensor->shape.dims[q->axis] == q->count),
            "\"%s\" has %d scales for axis %d of the shape %s", tensor->name, q->count, q->axis,
            shape_text(&tensor->shape).text);
    integer_range range = type_range(tensor->type);
    for (int32_t i = 0; i < q->count; i++) {
        float scale = q->scales[i];
        bool may_be_zero = q->count > 1 || !must_be_usable;
        REQUIRE(in, isfinite(scale) && (scale > 0 || (scale == 0 && may_be_zero)),
                "\"%s\" has the scale %g, which must be positive and finite", tensor->name, scale);
        REQUIRE(in, q->zero_points[i] >= range.low && q->zero_points[i] <= range.high,
                "\"%s\" has the zero point %d, which is out of range for %s", tensor->name,
                q->zero_points[i], ferry_type_name(tensor->type));
    }
    return FERRY_OK;
}

static ferry_status require_one_scale(inference *in, const ferry_tensor *tensor) {
    REFUSE_UNLESS(in, !has_scales(tensor) || tensor->quantization.count == 1, FERRY_UNSUPPORTED,
                  "\"%s\" has a scale for each channel, but must have one in all", tensor->name);
    return FERRY_OK;
}

static ferry_status check_quantization(inference *in, const operator_info *info) {
    bool computes = !operator_only_moves(info);
    for (int32_t i = 0; i < in->op->input_count; i++) {
        FERRY_TRY(check_scales(in, rule_input(in, i), computes));
        if (computes && !in_mask(in->per_axis_inputs, i))
            FERRY_TRY(require_one_scale(in, rule_input(in, i)));
    }
    for (int32_t i = 0; i < in->op->output_count; i++) {
        const ferry_tensor *output = in->operands->outputs[i];
        if (computes || output->quantization.count == 1)
            FERRY_TRY(check_scales(in, output, computes));
        if (computes && in->op->type != FERRY_OP_QUANTIZE)
            FERRY_TRY(require_one_scale(in, output));
    }
    return FERRY_OK;
}

/* Within the limit on elements, only a 32-bit address space can be too small for a tensor. */
static ferry_status check_sizes(const ferry_operands *operands, ferry_error *error) {
    if (SIZE_MAX > UINT32_MAX)
        return FERRY_OK;
    for (int32_t i = 0; i < operands->op->input_count; i++)
        if (operands->inputs[i])
            FERRY_TRY(tensor_check_size(operands->inputs[i], error));
    for (int32_t i = 0; i < operands->op->output_count; i++)
        FERRY_TRY(tensor_check_size(operands->outputs[i], error));
    return FERRY_OK;
}

ferry_status operator_infer(const ferry_operands *operands, ferry_geometry *geometry,
                            ferry_error *error) {
    const ferry_operator *op = operands->op;
    const operator_info *info = operator_find(op->type);
    if (!info || !info->shape_rule)
        return FAIL(error, FERRY_UNSUPPORTED, "Ferry has no shape rule for it");
    *geometry = (ferry_geometry){0};
    inference in = {.operands = operands,
                    .op = op,
                    .params = &op->params,
                    .geometry = geometry,
                    .error = error};
    FERRY_TRY(check_arity(&in, info));
    in.data = operands->inputs[info->data_input];
    FERRY_TRY(check_params(&in));
    FERRY_TRY(check_types(&in, info));
    output_shape(&in, &in.data->shape);
    FERRY_TRY(info->shape_rule(&in));
    for (int32_t i = 0; !in.outputs_shaped && i < op->output_count; i++)
        FERRY_TRY(output_narrow(&in, &operands->outputs[i]->shape));
    FERRY_TRY(check_sizes(operands, error));
    return check_quantization(&in, info);
}

int32_t operator_output_count(const ferry_operator *op, const ferry_tensor *const *inputs) {
    const operator_info *info = operator_find(op->type);
    if (!info || info->min_outputs == info->max_outputs)
        return info ? info->min_outputs : 1;
    if (info->shape_rule == infer_bidirectional)
        return op->params.merge_outputs ? 1 : 2;
    if (op->params.count > 0)
        return op->params.count;
    if (op->type == FERRY_OP_SPLIT_V && op->input_count > 1 && inputs[1])
        return (int32_t)ferry_tensor_elements(inputs[1]);
    if (op->type == FERRY_OP_UNPACK && op->input_count > 0 && inputs[0]) {
        const ferry_shape *shape = &inputs[0]->shape;
        int32_t axis = op->params.axis + (op->params.axis < 0 ? shape->rank : 0);
        if (axis >= 0 && axis < shape->rank)
            return shape->dims[axis];
    }
    return 1;
}

ferry_type operator_output_type(const ferry_operator *op, const ferry_tensor *const *inputs,
                                int32_t position) {
    const operator_info *info = operator_find(op->type);
    if (!info || info->data_input >= op->input_count || !inputs[info->data_input])
        return FERRY_FLOAT32;
    if (position == 1 && op->type == FERRY_OP_UNIQUE)
        return op->params.out_type == FERRY_INT64 ? FERRY_INT64 : FERRY_INT32;
    if (position == 1 && op->type == FERRY_OP_STABLEHLO_RNG_BIT_GENERATOR)
        return op->params.out_type;
    if (position == 1 && op->type == FERRY_OP_TOPK_V2)
        return FERRY_INT32;
    if (position == 1 && op->type == FERRY_OP_NON_MAX_SUPPRESSION_V5)
        return FERRY_FLOAT32;
    if (position == 1 && op->type == FERRY_OP_HASHTABLE_LOOKUP)
        return FERRY_UINT8;
    if (op->type == FERRY_OP_RFFT2D)
        return FERRY_COMPLEX64;
    const ferry_tensor *data = inputs[info->data_input];
    if (op->type == FERRY_OP_CAST || op->type == FERRY_OP_BITCAST || op->type == FERRY_OP_QUANTIZE)
        return op->params.out_type;
    if (info->kinds == KIND_COMPLEX)
        return type_of_parts(data->type);
    if (info->result == RESULT_FLOAT ||
        (op->type == FERRY_OP_EMBEDDING_LOOKUP && tensor_has_scales(data)))
        return FERRY_FLOAT32;
    if (info->result == RESULT_INDEX)
        return op->type == FERRY_OP_WHERE || op->params.out_type == FERRY_INT64 ? FERRY_INT64
                                                                                : FERRY_INT32;
    return info->result == RESULT_BOOL ? FERRY_BOOL : data->type;
}

void error_name_operator(ferry_error *error, const ferry_operator *op,
                         const ferry_tensor *const *tensors) {
    bool custom = (op->type == FERRY_OP_CUSTOM || op->type == FERRY_OP_CALL) && op->custom_name;
    const char *type = custom ? op->custom_name : ferry_operator_name(op->type);
    const char *name = "";
    if (tensors && op->output_count > 0 && op->outputs[0] >= 0)
        name = tensors[op->outputs[0]]->name;
    if (*name)
        error_prefix(error, "operator %d (%.200s \"%.200s\"): ", op->index, type, name);
    else
        error_prefix(error, "operator %d (%.200s): ", op->index, type);
}
