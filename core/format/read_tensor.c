#include "format/reader.h"
#include "graph/operator_table.h"
#include "graph/validate.h"

static ferry_status read_type(reader *in, flat_table table, ferry_tensor *tensor) {
    /* circle's own, from -1 downwards. */
    static const char *const names[] = {"uint4",     "ggml q4_0", "ggml q4_1", "ggml q8_0",
                                        "ggml q8_1", "mxfp4",     "mxint8"};
    int32_t code = flat_int8(table, TENSOR_TYPE);
    if (in->is_circle && code < 0 && (size_t)-code <= COUNT_OF(names))
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not support the element type %s",
                    names[-code - 1]);
    tensor->type = (ferry_type)code;
    return type_validate(tensor->type, in->error);
}

static ferry_status read_shape(reader *in, flat_table table, ferry_tensor *tensor) {
    flat_vector dims = flat_list(table, TENSOR_SHAPE, sizeof(int32_t));
    flat_vector signature = flat_list(table, TENSOR_SHAPE_SIGNATURE, sizeof(int32_t));
    tensor->shape.rank = dims.count;
    for (int32_t axis = 0; axis < dims.count && axis < FERRY_MAX_RANK; axis++) {
        int32_t length = (int32_t)flat_element(dims, axis);
        /* Converters from before shape signatures left -1 in the shape itself. */
        if (length == -1 || (axis < signature.count && (int32_t)flat_element(signature, axis) < 0))
            tensor->open_axes |= 1U << axis;
        tensor->shape.dims[axis] = length == -1 ? 1 : length;
    }
    return shape_check(&tensor->shape, in->error);
}

static ferry_status read_quantization(reader *in, flat_table table, ferry_tensor *tensor) {
    static const char *const details[] = {"custom", "blockwise", "multi-axis"};
    size_t detail = flat_unsigned(table, QUANTIZATION_DETAILS_TYPE, 1);
    if (detail)
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not support its %s quantisation",
                    detail <= COUNT_OF(details) && !in->is_circle ? details[detail - 1]
                                                                  : "kind of");
    flat_vector scales = flat_list(table, QUANTIZATION_SCALES, sizeof(float));
    flat_vector stored = flat_list(table, QUANTIZATION_ZERO_POINTS, sizeof(int64_t));
    if (scales.count == 0)
        return FERRY_OK;
    if (stored.count > 1 && stored.count != scales.count)
        return FAIL(in->error, FERRY_BAD_MODEL, "it has %d scales, but %d zero points",
                    scales.count, stored.count);
    ferry_quantization *q = &tensor->quantization;
    int32_t *zero_points = NULL;
    FERRY_TRY(READER_NEW(in, zero_points, scales.count));
    FERRY_TRY(reader_aligned(in, scales, &q->scales));
    for (int32_t i = 0; stored.count && i < scales.count; i++) {
        int64_t zero_point = (int64_t)flat_element(stored, stored.count > 1 ? i : 0);
        if (zero_point < INT32_MIN || zero_point > INT32_MAX)
            return FAIL(in->error, FERRY_BAD_MODEL, "its zero point %lld is out of range",
                        (long long)zero_point);
        zero_points[i] = (int32_t)zero_point;
    }
    q->count = scales.count;
    q->zero_points = zero_points;
    /* Old converters gave a bias the axis of its depthwise filter. */
    q->axis = q->count > 1 && tensor->shape.rank > 1 ? flat_int32(table, QUANTIZATION_AXIS) : 0;
    return FERRY_OK;
}

static ferry_status refuse_foreign_storage(reader *in, flat_table table) {
    if (in->is_circle && flat_int8(table, TENSOR_CIRCLE_COMPRESSION) != 0)
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not support its compression_type, %d",
                    flat_int8(table, TENSOR_CIRCLE_COMPRESSION));
    if (!in->is_circle && flat_int32(table, TENSOR_EXTERNAL_BUFFER) != 0)
        return FAIL(in->error, FERRY_UNSUPPORTED,
                    "its values are in another file, which Ferry does not support");
    return FERRY_OK;
}

static ferry_status check_zero_state(reader *in, file_piece stored) {
    FERRY_TRY(reader_charge(in, stored.bytes));
    for (size_t i = 0; i < stored.bytes; i++)
        if (((const uint8_t *)stored.data)[i] != 0)
            return FAIL(in->error, FERRY_UNSUPPORTED,
                        "it is a variable that does not start at zero");
    return FERRY_OK;
}

static ferry_status read_values(reader *in, flat_table table, ferry_tensor *tensor) {
    file_piece stored;
    FERRY_TRY(refuse_foreign_storage(in, table));
    FERRY_TRY(reader_buffer(in, (uint32_t)flat_int32(table, TENSOR_BUFFER), &stored));
    if (tensor->is_variable)
        return check_zero_state(in, stored);
    flat_table sparsity = flat_child(table, TENSOR_SPARSITY);
    if (sparsity.position)
        return sparse_read(in, sparsity, stored, tensor);
    size_t bytes = ferry_tensor_bytes(tensor);
    if (stored.bytes == 0 && bytes > 0)
        return FERRY_OK;
    if (stored.bytes < bytes)
        return FAIL(in->error, FERRY_BAD_MODEL, "%s %s takes %zu bytes, but its buffer has %zu",
                    ferry_type_name(tensor->type), shape_text(&tensor->shape).text, bytes,
                    stored.bytes);
    FERRY_TRY(reader_charge(in, bytes));
    size_t alignment = (ferry_type_bits(tensor->type) + 7) / 8;
    if (bytes > 0 && (uintptr_t)stored.data % alignment == 0) {
        tensor->data = stored.data;
        return FERRY_OK;
    }
    tensor->data = pool_copy(&in->model->memory, stored.data, bytes);
    return tensor->data ? FERRY_OK : FAIL_NO_MEMORY(in->error);
}

ferry_status tensor_read(reader *in, flat_table table, model_tensor *result) {
    ferry_tensor *tensor = &result->tensor;
    result->origin.table = (uint32_t)table.position;
    tensor->size = sizeof *tensor;
    tensor->is_variable = flat_int8(table, TENSOR_IS_VARIABLE) != 0;
    FERRY_TRY(reader_text(in, table, TENSOR_NAME, &tensor->name));
    FERRY_TRY(read_type(in, table, tensor));
    FERRY_TRY(read_shape(in, table, tensor));
    FERRY_TRY(read_quantization(in, flat_child(table, TENSOR_QUANTIZATION), tensor));
    return read_values(in, table, tensor);
}
