/* Mixes of types that LiteRT's kernels take, and that only the reference kernels know. */
#include "graph/operator_table.h"
#include "graph/shapes/rules.h"

#include <math.h>

/* Backends know int4 only as a constant. */
static bool any_is_rare(const ferry_tensor *const *tensors, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        ferry_type type = ids[i] < 0 ? FERRY_FLOAT32 : tensors[ids[i]]->type;
        if (type == FERRY_INT2 || type == FERRY_UINT4 || type == FERRY_UINT64 ||
            type == FERRY_COMPLEX128 || type == FERRY_STRING ||
            (type == FERRY_INT4 && !tensors[ids[i]]->data))
            return true;
    }
    return false;
}

bool operator_has_rare_types(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const operator_info *info = operator_find(op->type);
    int32_t data_id = info ? ferry_operator_input(op, info->data_input) : FERRY_NO_TENSOR;
    if (data_id == FERRY_NO_TENSOR || op->output_count == 0 || !info->shape_rule)
        return false;
    if (any_is_rare(tensors, op->inputs, op->input_count) ||
        any_is_rare(tensors, op->outputs, op->output_count))
        return true;
    const ferry_tensor *data = tensors[data_id];
    const ferry_tensor *output = tensors[op->outputs[op->output_count - 1]];
    element_kind kind = tensor_kind(data);
    switch (op->type) {
    case FERRY_OP_QUANTIZE:
        return data->type == FERRY_INT32 || output->type == FERRY_INT32 || kind == KIND_INT4;
    case FERRY_OP_FULLY_CONNECTED:
    case FERRY_OP_BATCH_MATMUL:
        return data->type != output->type;
    case FERRY_OP_AVERAGE_POOL_2D:
    case FERRY_OP_MAX_POOL_2D:
    case FERRY_OP_RESIZE_BILINEAR:
        return kind == KIND_INTEGER;
    case FERRY_OP_REDUCE_MAX:
    case FERRY_OP_REDUCE_MIN:
        return kind == KIND_BOOL;
    case FERRY_OP_PAD:
    case FERRY_OP_PADV2:
        return ferry_type_bits(tensors[op->inputs[1]]->type) < 32;
    case FERRY_OP_TOPK_V2:
        return output->type == FERRY_INT16 || ferry_type_bits(tensors[op->inputs[1]]->type) < 32;
    case FERRY_OP_EMBEDDING_LOOKUP:
        return kind == KIND_RARE_FLOAT && output->type == FERRY_FLOAT32 && !op->params.weight_only;
    default:
        /* Arithmetic on two values of those kinds, or a sign. */
        return (op->type == FERRY_OP_SIGN ||
                (info->shape_rule == infer_binary && info->result == RESULT_SAME)) &&
               (kind & (KIND_RARE_FLOAT | KIND_COMPLEX) ||
                (kind == KIND_BOOL && info->kinds != KIND_BOOL));
    }
}

bool operator_widens_half(const ferry_operator *op, const ferry_tensor *const *tensors,
                          bool is_output) {
    const operator_info *info = operator_find(op->type);
    if (!info || !info->shape_rule || op->type == FERRY_OP_BITCAST)
        return false;
    if (op->type == FERRY_OP_DEQUANTIZE)
        return is_output;
    if (op->type == FERRY_OP_EMBEDDING_LOOKUP)
        return is_output && ferry_operator_input(op, 1) >= 0 &&
               tensors[op->inputs[1]]->type != tensors[op->outputs[0]]->type;
    return (info->kinds & KIND_FLOAT) && !operator_only_moves(info);
}

static bool is_scaled_int32(const ferry_tensor *tensor) {
    const ferry_quantization *q = &tensor->quantization;
    return tensor->type == FERRY_INT32 && q->count == 1 && isfinite(q->scales[0]) &&
           q->scales[0] > 0;
}

static bool has_one_scale(const ferry_tensor *tensor) {
    return tensor_kind(tensor) == KIND_QUANTIZED && tensor->quantization.count == 1;
}

ferry_status infer_any_quantize(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    if ((is_scaled_int32(in->data) && has_one_scale(output)) ||
        (has_one_scale(in->data) && is_scaled_int32(output)))
        return FERRY_OK;
    REFUSE_UNLESS(
        in, tensor_kind(in->data) != KIND_INTEGER, FERRY_UNSUPPORTED,
        "it does not take %s without a scale, or to another type than int8, uint8 or int16",
        ferry_type_name(in->data->type));
    return infer_quantize(in);
}

static ferry_status check_plain_pixels(inference *in) {
    bool is_small = ferry_type_bits(in->data->type) <= 16;
    REFUSE_UNLESS(in,
                  tensor_kind(in->data) != KIND_INTEGER ||
                      (is_small && in->params->activation == FERRY_ACTIVATION_NONE),
                  FERRY_UNSUPPORTED, "it does not take %s%s", ferry_type_name(in->data->type),
                  is_small ? " with an activation but no scale" : "");
    return FERRY_OK;
}

ferry_status infer_any_pool(inference *in) {
    FERRY_TRY(check_plain_pixels(in));
    return infer_pool(in);
}

ferry_status infer_any_resize(inference *in) {
    FERRY_TRY(check_plain_pixels(in));
    return infer_resize(in);
}

ferry_status infer_any_fully_connected(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    if (!has_one_scale(in->data) || !has_one_scale(output))
        FERRY_TRY(require_like_data(in, output, "the output"));
    return infer_fully_connected(in);
}

/* An int32 result is the plain sum of products, so no scale or zero point may say otherwise. */
static bool gives_plain_sums(const ferry_tensor *a, const ferry_tensor *b,
                             const ferry_tensor *output) {
    const ferry_quantization *q = &output->quantization;
    if (b->type != FERRY_INT8 || a->quantization.count > 1 ||
        a->quantization.count != b->quantization.count)
        return false;
    float scale = has_one_scale(a) ? a->quantization.scales[0] * b->quantization.scales[0] : 1;
    return q->count == 0 || (q->count == 1 && q->zero_points[0] == 0 &&
                             fabsf(q->scales[0] - scale) <= 1e-5F * scale);
}

ferry_status infer_any_batch_matmul(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    if (in->data->type == FERRY_INT8 && output->type == FERRY_INT32) {
        REFUSE_UNLESS(
            in, gives_plain_sums(in->data, rule_input(in, 1), output), FERRY_UNSUPPORTED,
            "an int32 output needs int8 inputs, and no scale or the product of their scales");
        return infer_batch_matmul(in);
    }
    REFUSE_UNLESS(in, tensor_kind(in->data) != KIND_INTEGER, FERRY_UNSUPPORTED,
                  "it does not take %s without a scale, except int8 for an int32 output",
                  ferry_type_name(in->data->type));
    FERRY_TRY(require_like_data(in, output, "the output"));
    return infer_batch_matmul(in);
}
