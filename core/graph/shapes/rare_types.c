/* Mixes of types that LiteRT's kernels take, and that only the reference kernels know. */
#include "graph/operator_table.h"
#include "graph/shapes/rules.h"

#include <math.h>

bool operator_has_rare_types(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const operator_info *info = operator_find(op->type);
    int32_t data_id = info ? ferry_operator_input(op, info->data_input) : FERRY_NO_TENSOR;
    if (data_id == FERRY_NO_TENSOR || op->output_count != 1)
        return false;
    const ferry_tensor *data = tensors[data_id], *output = tensors[op->outputs[0]];
    switch (op->type) {
    case FERRY_OP_ADD:
    case FERRY_OP_SUB:
    case FERRY_OP_MUL:
    case FERRY_OP_DIV:
        return tensor_kind(data) == KIND_RARE_FLOAT;
    case FERRY_OP_QUANTIZE:
        return data->type == FERRY_INT32 || output->type == FERRY_INT32;
    case FERRY_OP_FULLY_CONNECTED:
    case FERRY_OP_BATCH_MATMUL:
        return data->type == FERRY_INT8 && output->type != FERRY_INT8;
    case FERRY_OP_MAX_POOL_2D:
        return tensor_kind(data) == KIND_INTEGER;
    case FERRY_OP_EMBEDDING_LOOKUP:
        return data->type == FERRY_FLOAT16 && output->type == FERRY_FLOAT32 &&
               !op->params.weight_only;
    default:
        return false;
    }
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

ferry_status infer_any_max_pool(inference *in) {
    bool is_small = ferry_type_bits(in->data->type) <= 16;
    REFUSE_UNLESS(in,
                  tensor_kind(in->data) != KIND_INTEGER ||
                      (is_small && in->params->activation == FERRY_ACTIVATION_NONE),
                  FERRY_UNSUPPORTED, "it does not take %s%s", ferry_type_name(in->data->type),
                  is_small ? " with an activation but no scale" : "");
    return infer_pool(in);
}

ferry_status infer_any_fully_connected(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    if (in->data->type != FERRY_INT8 || output->type != FERRY_INT16 || !has_one_scale(output))
        FERRY_TRY(require_like_data(in, output, "the output"));
    return infer_fully_connected(in);
}

/* An int32 result is the plain sum of products, so no scale or zero point may say otherwise. */
static bool gives_plain_sums(const ferry_tensor *a, const ferry_tensor *b,
                             const ferry_tensor *output) {
    if (a->type != FERRY_INT8 || b->type != FERRY_INT8 || !has_one_scale(a) || !has_one_scale(b) ||
        a->quantization.zero_points[0] || b->quantization.zero_points[0])
        return false;
    const ferry_quantization *q = &output->quantization;
    float scale = a->quantization.scales[0] * b->quantization.scales[0];
    return q->count == 0 || (q->count == 1 && q->zero_points[0] == 0 &&
                             fabsf(q->scales[0] - scale) <= 1e-5F * scale);
}

ferry_status infer_any_batch_matmul(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    if (in->data->type == FERRY_INT8 && output->type == FERRY_INT32)
        REFUSE_UNLESS(in, gives_plain_sums(in->data, rule_input(in, 1), output), FERRY_UNSUPPORTED,
                      "an int32 output needs int8 inputs with zero points of 0, and the product of "
                      "their scales");
    else
        FERRY_TRY(require_like_data(in, output, "the output"));
    return infer_batch_matmul(in);
}
