#include "format/reader.h"
#include "format/string_buffer.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "graph/validate.h"

#include <string.h>

enum { SHARED_DISCOUNT = 16 };

/* 0 unless it has one of circle's ggml types. */
static int32_t ggml_code(const reader *in, flat_table table) {
    int32_t code = flat_int8(table, TENSOR_TYPE);
    return in->is_circle && code <= CIRCLE_Q4_0 && code >= CIRCLE_Q8_1 ? code : 0;
}

static ferry_status read_type(reader *in, flat_table table, ferry_tensor *tensor) {
    enum { CIRCLE_MXFP4 = -6, CIRCLE_MXINT8 = -7 };
    int32_t code = flat_int8(table, TENSOR_TYPE);
    tensor->type = in->is_circle && code == CIRCLE_UINT4 ? FERRY_UINT4 : (ferry_type)code;
    if (in->is_circle && (code == CIRCLE_MXFP4 || code == CIRCLE_MXINT8))
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not support the element type %s",
                    code == CIRCLE_MXFP4 ? "mxfp4" : "mxint8");
    return ggml_code(in, table) ? FERRY_OK : type_validate(tensor->type, in->error);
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

static bool are_zeros(const uint8_t *data, size_t bytes) {
    return bytes == 0 || (data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0);
}

static ferry_status read_quantization(reader *in, flat_table table, ferry_tensor *tensor) {
    static const char *const details[] = {"custom", "blockwise", "multi-axis"};
    size_t detail = flat_unsigned(table, QUANTIZATION_DETAILS_TYPE, 1);
    if (detail == DETAILS_BLOCKWISE && !in->is_circle)
        return FERRY_OK;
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
    /* A large model has hundreds of thousands, as a rule all zero. */
    const bool any_is_set =
        !are_zeros(flat_elements(stored), (size_t)stored.count * sizeof(int64_t));
    for (int32_t i = 0; any_is_set && i < scales.count; i++) {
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

static ferry_status refuse_compression(reader *in, flat_table table) {
    if (in->is_circle && flat_int8(table, TENSOR_CIRCLE_COMPRESSION) != 0)
        return FAIL(in->error, FERRY_UNSUPPORTED, "Ferry does not support its compression_type, %d",
                    flat_int8(table, TENSOR_CIRCLE_COMPRESSION));
    return FERRY_OK;
}

static ferry_status check_zero_state(reader *in, file_piece stored) {
    FERRY_TRY(reader_charge(in, stored.bytes));
    if (!are_zeros(stored.data, stored.bytes))
        return FAIL(in->error, FERRY_UNSUPPORTED, "it is a variable that does not start at zero");
    return FERRY_OK;
}

static bool is_alike(const ferry_tensor *a, const ferry_tensor *b) {
    const ferry_quantization *p = &a->quantization, *q = &b->quantization;
    size_t bytes = (size_t)p->count * sizeof(float);
    return a->type == b->type && ferry_shape_equal(&a->shape, &b->shape) && p->count == q->count &&
           (!bytes || (p->axis == q->axis && memcmp(p->scales, q->scales, bytes) == 0 &&
                       memcmp(p->zero_points, q->zero_points, bytes) == 0));
}

static ferry_status take_values(reader *in, file_piece stored, ferry_tensor *tensor) {
    size_t bytes = ferry_tensor_bytes(tensor);
    FERRY_TRY(reader_charge(in, bytes));
    size_t alignment = (ferry_type_bits(tensor->type) + 7) / 8;
    if (bytes > 0 && (uintptr_t)stored.data % alignment == 0) {
        tensor->data = stored.data;
        return FERRY_OK;
    }
    tensor->data = pool_copy(&in->model->memory, stored.data, bytes);
    return tensor->data ? FERRY_OK : FAIL_NO_MEMORY(in->error);
}

/* Each signature has its own tensors on the same buffers. They get the same address, even where the
 * reader made a copy, since that is how a constant is known. Then they share what is packed from
 * them, and cost little more than one. */
static ferry_status share_values(reader *in, buffer_user *user, file_piece stored,
                                 model_tensor *result) {
    ferry_tensor *tensor = &result->tensor;
    const buffer_user last = *user;
    *user = (buffer_user){result, in->subgraph};
    /* Shuffled weights have lost their origin, and no longer hold what the buffer does. */
    if (!last.tensor || !last.tensor->origin.table || !last.tensor->tensor.data ||
        !is_alike(&last.tensor->tensor, tensor))
        return take_values(in, stored, tensor);
    tensor->data = last.tensor->tensor.data;
    size_t bytes = ferry_tensor_bytes(tensor);
    return reader_charge(in, last.subgraph == in->subgraph ? bytes : bytes / SHARED_DISCOUNT);
}

/* Signatures share what is made of a buffer. */
static ferry_status read_ggml(reader *in, flat_table table, file_piece stored, buffer_user *user,
                              model_tensor *result) {
    ferry_tensor *tensor = &result->tensor;
    if (!user || stored.bytes == 0 || flat_child(table, TENSOR_SPARSITY).position)
        return FAIL(in->error, FERRY_UNSUPPORTED, "only dense constants may have a ggml type");
    const model_tensor *last = user->tensor;
    *user = (buffer_user){result, in->subgraph};
    tensor->quantization = (ferry_quantization){0};
    if (!last || !last->tensor.blocks || !ferry_shape_equal(&last->tensor.shape, &tensor->shape) ||
        ggml_code(in, flat_table_at(&in->file, last->origin.table)) != ggml_code(in, table))
        return ggml_read(in, ggml_code(in, table), stored, result);
    tensor->type = last->tensor.type;
    tensor->data = last->tensor.data;
    tensor->blocks = last->tensor.blocks;
    return reader_charge(in, ferry_tensor_bytes(tensor) / SHARED_DISCOUNT);
}

static ferry_status read_values(reader *in, flat_table table, model_tensor *result) {
    ferry_tensor *tensor = &result->tensor;
    buffer_user *user = NULL;
    file_piece stored;
    FERRY_TRY(refuse_compression(in, table));
    FERRY_TRY(reader_stored(in, table, &stored, &user));
    if (ggml_code(in, table))
        return read_ggml(in, table, stored, user, result);
    if (tensor->is_variable)
        return check_zero_state(in, stored);
    if (tensor->type == FERRY_STRING) {
        FERRY_TRY(reader_charge(in, stored.bytes));
        return stored.bytes || ferry_tensor_elements(tensor) == 0
                   ? string_buffer_read(&in->model->memory, stored.data, stored.bytes, tensor,
                                        in->error)
                   : FERRY_OK;
    }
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
    return user ? share_values(in, user, stored, result) : take_values(in, stored, tensor);
}

ferry_status tensor_read(reader *in, flat_table table, model_tensor *result) {
    ferry_tensor *tensor = &result->tensor;
    result->origin.table = (uint32_t)table.position;
    tensor->size = sizeof *tensor;
    tensor->is_variable = flat_int8(table, TENSOR_IS_VARIABLE) != 0;
    FERRY_TRY(reader_text(in, table, TENSOR_NAME, &tensor->name));
    FERRY_TRY(read_shape(in, table, tensor));
    result->is_unranked = tensor->shape.rank == 0 && !flat_int8(table, TENSOR_HAS_RANK);
    FERRY_TRY(read_type(in, table, tensor));
    FERRY_TRY(read_quantization(in, flat_child(table, TENSOR_QUANTIZATION), tensor));
    return read_values(in, table, result);
}

static ferry_status find_block_values(reader *in, const ferry_graph *graph, int32_t id,
                                      const char *role, const ferry_tensor **found) {
    if (id >= 0 && id < graph->tensor_count && tensor_refusal(graph->tensors[id]))
        return FAIL(in->error, FERRY_UNSUPPORTED, "the %s of its blocks: %.200s", role,
                    tensor_refusal(graph->tensors[id]));
    if (id < 0 || id >= graph->tensor_count || !graph->tensors[id]->data)
        return FAIL(in->error, FERRY_BAD_MODEL, "the %s of its blocks, tensor %d, are no constant",
                    role, id);
    *found = graph->tensors[id];
    return FERRY_OK;
}

static ferry_shape read_block_shape(flat_table details, int32_t rank) {
    flat_vector sides = flat_list(details, BLOCKWISE_SHAPE, sizeof(int32_t));
    ferry_shape shape = {sides.count ? sides.count : rank};
    for (int32_t axis = 0; axis < shape.rank && axis < FERRY_MAX_RANK; axis++)
        shape.dims[axis] = sides.count        ? (int32_t)flat_element(sides, axis)
                           : axis + 1 == rank ? flat_int32(details, BLOCKWISE_SIZE)
                                              : 1;
    return shape;
}

ferry_status tensor_read_blocks(reader *in, flat_table table, const ferry_graph *graph,
                                ferry_tensor *tensor) {
    flat_table quantization = flat_child(table, TENSOR_QUANTIZATION);
    if (flat_unsigned(quantization, QUANTIZATION_DETAILS_TYPE, 1) != DETAILS_BLOCKWISE)
        return FERRY_OK;
    flat_table details = flat_child(quantization, QUANTIZATION_DETAILS);
    int32_t zeros_id = flat_int32(details, BLOCKWISE_ZERO_POINTS);
    const ferry_tensor *scales = NULL, *zeros = NULL;
    ferry_blocks *blocks = NULL;
    FERRY_TRY(
        find_block_values(in, graph, flat_int32(details, BLOCKWISE_SCALES), "scales", &scales));
    if (zeros_id != FERRY_NO_TENSOR)
        FERRY_TRY(find_block_values(in, graph, zeros_id, "zero points", &zeros));
    FERRY_TRY(READER_NEW(in, blocks, 1));
    *blocks = (ferry_blocks){.size = sizeof *blocks,
                             .shape = read_block_shape(details, tensor->shape.rank),
                             .scale_type = scales->type,
                             .zero_point_type = zeros ? zeros->type : FERRY_INT8,
                             .scales = scales->data,
                             .zero_points = zeros ? zeros->data : NULL};
    tensor->blocks = blocks;
    FERRY_TRY(tensor_validate(tensor, in->error));
    ferry_shape grid = blocks_grid(tensor);
    size_t count = ferry_shape_elements(&grid);
    if (ferry_tensor_elements(scales) != count || (zeros && ferry_tensor_elements(zeros) != count))
        return FAIL(in->error, FERRY_BAD_MODEL,
                    "its %zu blocks have another number of scales or zero points", count);
    return FERRY_OK;
}
