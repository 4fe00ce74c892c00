#include "builder/builder.h"
#include "format/options.h"
#include "format/reader.h"
#include "graph/operator_table.h"

#include <string.h>

ferry_operator_type code_read(flat_table code, bool is_circle) {
    int32_t byte = flat_int8(code, CODE_BYTE);
    int32_t wide = flat_int32(code, CODE_WIDE);
    /* Old circle files leave the wide field at 0, which is larger than their own codes. */
    if (byte < 0)
        return (ferry_operator_type)(is_circle ? byte : wide > 0 ? wide : CODE_PLACEHOLDER);
    if (wide < 0 && is_circle && (byte == 0 || byte == CODE_PLACEHOLDER))
        return (ferry_operator_type)wide;
    return (ferry_operator_type)(byte > wide ? byte : wide);
}

static ferry_status read_ids(reader *in, flat_table table, int32_t slot, const int32_t **ids,
                             int32_t *count) {
    flat_vector vector = flat_list(table, slot, sizeof(int32_t));
    *count = vector.count;
    return reader_aligned(in, vector, ids);
}

static ferry_status read_transpose_conv_bias(reader *in, ferry_operator *op) {
    int32_t options[3];
    if (op->input_count != 3 || op->custom_option_bytes < sizeof options)
        return FAIL(in->error, FERRY_BAD_MODEL, "it needs 3 inputs, its padding and its strides");
    memcpy(options, op->custom_options, sizeof options);
    if (options[0] != MEDIAPIPE_PADDING_SAME && options[0] != MEDIAPIPE_PADDING_VALID)
        return FAIL(in->error, FERRY_UNSUPPORTED, "its padding, %d, is unknown", options[0]);
    int32_t *inputs = NULL;
    FERRY_TRY(READER_NEW(in, inputs, 4));
    memcpy(inputs, (int32_t[]){FERRY_NO_TENSOR, op->inputs[1], op->inputs[0], op->inputs[2]},
           4 * sizeof *inputs);
    op->type = FERRY_OP_TRANSPOSE_CONV;
    op->inputs = inputs;
    op->input_count = 4;
    op->params.padding =
        options[0] == MEDIAPIPE_PADDING_SAME ? FERRY_PADDING_SAME : FERRY_PADDING_VALID;
    op->params.stride_w = options[1];
    op->params.stride_h = options[2];
    return FERRY_OK;
}

static ferry_status read_custom(reader *in, flat_table table, flat_table code, ferry_operator *op) {
    file_piece options;
    FERRY_TRY(reader_text(in, code, CODE_CUSTOM_NAME, &op->custom_name));
    /* A copy of its own, by whose address a kernel can know the operator again in any plan. */
    if (!in->can_change && !(op->custom_name = pool_text(&in->model->memory, op->custom_name,
                                                         strlen(op->custom_name))))
        return FAIL_NO_MEMORY(in->error);
    FERRY_TRY(
        reader_bytes(in, table, OPERATOR_CUSTOM_OPTIONS, OPERATOR_LARGE_OPTIONS_OFFSET, &options));
    FERRY_TRY(reader_settle(in, &options.data, options.bytes));
    op->custom_options = options.data;
    op->custom_option_bytes = options.bytes;
    if (strcmp(op->custom_name, TRANSPOSE_CONV_BIAS_NAME) == 0)
        return read_transpose_conv_bias(in, op);
    return FERRY_OK;
}

static ferry_status read_composite(reader *in, flat_table table, ferry_operator *op) {
    if (flat_unsigned(table, OPERATOR_SECOND_OPTIONS_TYPE, 1) != COMPOSITE_OPTIONS_TAG)
        return FAIL(in->error, FERRY_BAD_MODEL, "it does not name its decomposition");
    flat_table options = flat_child(table, OPERATOR_SECOND_OPTIONS);
    flat_vector attributes = flat_list(options, COMPOSITE_ATTRIBUTES, 1);
    op->params.subgraphs[0] = flat_int32(options, COMPOSITE_SUBGRAPH);
    op->params.mode = flat_int32(options, COMPOSITE_VERSION);
    const void *bytes = flat_elements(attributes);
    FERRY_TRY(reader_settle(in, &bytes, (size_t)attributes.count));
    op->custom_options = bytes;
    op->custom_option_bytes = (size_t)attributes.count;
    return reader_text(in, options, COMPOSITE_NAME, &op->custom_name);
}

static ferry_status read_handle(reader *in, flat_table table, ferry_operator *op) {
    if (flat_unsigned(table, OPERATOR_OPTIONS_TYPE, 1) != HANDLE_OPTIONS_TAG)
        return FERRY_OK;
    flat_table options = flat_child(table, OPERATOR_OPTIONS);
    const char *container = NULL;
    FERRY_TRY(reader_text(in, options, HANDLE_CONTAINER, &container));
    op->custom_options = (const uint8_t *)container;
    op->custom_option_bytes = strlen(container);
    return reader_text(in, options, HANDLE_SHARED_NAME, &op->custom_name);
}

static ferry_status read_whole_list(reader *in, flat_table table, ferry_operator *op) {
    const option_table *layout = option_table_find(op->type);
    if (!layout || layout->fields[0].kind != OPTION_LIST)
        return FERRY_OK;
    flat_vector list = flat_list(options_of(table, layout), 0, sizeof(int32_t));
    op->custom_option_bytes = (size_t)list.count * sizeof(int32_t);
    return reader_aligned(in, list, &op->custom_options);
}

/* Shuffled weights are stored tile by tile: floats in tiles of 16 rows by 1 column, and bytes in
 * tiles of 4 by 16 with their top bits flipped. */
static ferry_status unshuffle(reader *in, int32_t format, model_tensor *weights) {
    ferry_tensor *tensor = &weights->tensor;
    bool is_float = format == WEIGHTS_SHUFFLED_16X1;
    size_t tile_rows = is_float ? 16 : 4;
    size_t tile_bytes = is_float ? sizeof(float) : 16;
    size_t rows = (size_t)tensor->shape.dims[0];
    size_t row_bytes = (size_t)tensor->shape.dims[1] * (is_float ? sizeof(float) : 1);
    if (!tensor->data || tensor->type != (is_float ? FERRY_FLOAT32 : FERRY_UINT8) ||
        tensor->shape.rank != 2 || rows % tile_rows || row_bytes % tile_bytes)
        return FAIL(in->error, FERRY_BAD_MODEL,
                    "its weights are not a constant of whole shuffled tiles");
    uint8_t *plain = NULL;
    FERRY_TRY(READER_NEW(in, plain, rows * row_bytes));
    const uint8_t *stored = tensor->data;
    for (size_t top = 0; row_bytes && top < rows; top += tile_rows)
        for (size_t left = 0; left < row_bytes; left += tile_bytes)
            for (size_t row = top; row < top + tile_rows; row++)
                for (size_t byte = left; byte < left + tile_bytes; byte++)
                    plain[row * row_bytes + byte] = *stored++ ^ (is_float ? 0 : 0x80);
    tensor->data = plain;
    weights->origin.table = 0;
    return FERRY_OK;
}

static ferry_status read_weights_format(reader *in, flat_table table, model_tensor *tensors,
                                        int32_t tensor_count, model_operator *result) {
    if (flat_unsigned(table, OPERATOR_OPTIONS_TYPE, 1) != option_table_find(result->op.type)->tag)
        return FERRY_OK;
    int32_t format = flat_int8(flat_child(table, OPERATOR_OPTIONS), FULLY_CONNECTED_WEIGHTS_FORMAT);
    int32_t weights = ferry_operator_input(&result->op, 1);
    if (format == 0 || weights < 0 || weights >= tensor_count || tensors[weights].refusal)
        return FERRY_OK;
    if (format != WEIGHTS_SHUFFLED_4X16 && !(format == WEIGHTS_SHUFFLED_16X1 && in->is_circle))
        return FAIL(in->error, FERRY_UNSUPPORTED,
                    "its option weights_format is %d, which Ferry does not support", format);
    result->origin.table = 0;
    /* The second output of that format is only a place to work in. */
    if (format == WEIGHTS_SHUFFLED_4X16 && result->op.output_count == 2)
        result->op.output_count = 1;
    return tensors[weights].origin.table ? unshuffle(in, format, &tensors[weights]) : FERRY_OK;
}

/* What files leave out, or say twice and not always alike. */
static void complete_params(ferry_operator *op, const model_tensor *tensors, int32_t tensor_count) {
    ferry_params *params = &op->params;
    if (op->type == FERRY_OP_INSTANCE_NORM || op->type == FERRY_OP_RMS_NORM)
        builder_default_params(op);
    if (op->type == FERRY_OP_TRANSPOSE_CONV || op->type == FERRY_OP_MAX_POOL_2D ||
        op->type == FERRY_OP_AVERAGE_POOL_2D || op->type == FERRY_OP_L2_POOL_2D)
        params->dilation_h = params->dilation_w = 1;
    bool is_typed = op->type == FERRY_OP_CAST || op->type == FERRY_OP_QUANTIZE ||
                    op->type == FERRY_OP_SHAPE || op->type == FERRY_OP_ARG_MAX ||
                    op->type == FERRY_OP_ARG_MIN || op->type == FERRY_OP_BITCAST ||
                    op->type == FERRY_OP_MULTINOMIAL;
    if (is_typed && op->output_count > 0 && op->outputs[0] >= 0 && op->outputs[0] < tensor_count)
        params->out_type = tensors[op->outputs[0]].tensor.type;
    if (op->output_count < 2 || op->outputs[1] < 0 || op->outputs[1] >= tensor_count)
        return;
    const ferry_tensor *second = &tensors[op->outputs[1]].tensor;
    if (op->type == FERRY_OP_UNIQUE || op->type == FERRY_OP_STABLEHLO_RNG_BIT_GENERATOR)
        params->out_type = second->type;
    if (op->type == FERRY_OP_STABLEHLO_RNG_BIT_GENERATOR)
        params->dims = second->shape;
}

ferry_status operator_read(reader *in, flat_table table, model_tensor *tensors,
                           int32_t tensor_count, model_operator *result) {
    ferry_operator *op = &result->op;
    result->origin.table = (uint32_t)table.position;
    op->size = sizeof *op;
    op->params.size = sizeof op->params;
    op->type = (ferry_operator_type)CODE_PLACEHOLDER;
    uint32_t code_index = (uint32_t)flat_int32(table, OPERATOR_CODE_INDEX);
    if (code_index >= (uint32_t)in->codes.count)
        return FAIL(in->error, FERRY_BAD_MODEL, "it has operator code %u, but the file lists %d",
                    code_index, in->codes.count);
    flat_table code = flat_element_table(in->codes, code_index);
    op->type = code_read(code, in->is_circle);
    if (operator_is_fused(op->type))
        op->type = (ferry_operator_type)CODE_PLACEHOLDER;
    FERRY_TRY(read_ids(in, table, OPERATOR_INPUTS, &op->inputs, &op->input_count));
    FERRY_TRY(read_ids(in, table, OPERATOR_OUTPUTS, &op->outputs, &op->output_count));
    FERRY_TRY(
        read_ids(in, table, OPERATOR_INTERMEDIATES, &op->intermediates, &op->intermediate_count));
    FERRY_TRY(op->type == FERRY_OP_CUSTOM ? read_custom(in, table, code, op)
                                          : options_read(table, op, in->error));
    if (op->type == FERRY_OP_STABLEHLO_COMPOSITE)
        FERRY_TRY(read_composite(in, table, op));
    if (op->type == FERRY_OP_VAR_HANDLE)
        FERRY_TRY(read_handle(in, table, op));
    FERRY_TRY(read_whole_list(in, table, op));
    complete_params(op, tensors, tensor_count);
    if (op->type == FERRY_OP_FULLY_CONNECTED)
        return read_weights_format(in, table, tensors, tensor_count, result);
    return FERRY_OK;
}
