/* The builder's way of adding an operator from its inputs alone. */
#include "builder/builder.h"

#include "base/error.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "reference/reference.h"

enum { MOST_FOLDED_ELEMENTS = 64 };

static void default_to_one(int32_t *value) {
    *value = *value ? *value : 1;
}

void builder_default_params(ferry_operator *op) {
    ferry_params *params = &op->params;
    bool convolves = op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_DEPTHWISE_CONV_2D;
    bool has_depth = op->type == FERRY_OP_CONV_3D || op->type == FERRY_OP_CONV_3D_TRANSPOSE;
    if (has_depth) {
        default_to_one(&params->stride_d);
        default_to_one(&params->dilation_d);
    }
    if (convolves || has_depth || op->type == FERRY_OP_TRANSPOSE_CONV ||
        op->type == FERRY_OP_MAX_POOL_2D || op->type == FERRY_OP_AVERAGE_POOL_2D ||
        op->type == FERRY_OP_L2_POOL_2D) {
        default_to_one(&params->stride_h);
        default_to_one(&params->stride_w);
        default_to_one(&params->dilation_h);
        default_to_one(&params->dilation_w);
    }
    if (op->type == FERRY_OP_SOFTMAX && params->beta == 0)
        params->beta = 1;
    if (op->type == FERRY_OP_INSTANCE_NORM && params->epsilon == 0)
        params->epsilon = 1e-5F;
    if (op->type == FERRY_OP_RMS_NORM && params->epsilon == 0)
        params->epsilon = 1e-6F;
    if (op->type == FERRY_OP_UNIQUE && params->out_type != FERRY_INT64)
        params->out_type = FERRY_INT32;
    if (op->type == FERRY_OP_PACK && params->count == 0)
        params->count = op->input_count;
    if ((op->type == FERRY_OP_SPLIT || op->type == FERRY_OP_SPLIT_V ||
         op->type == FERRY_OP_UNPACK) &&
        params->count == 0)
        params->count = op->output_count;
}

static const void *known_values(const ferry_builder *builder, int32_t id) {
    const ferry_tensor *tensor = ferry_builder_get(builder, id);
    if (tensor && !tensor->data && id < builder->graph->folded.count)
        return builder->graph->folded.items[id];
    return tensor ? tensor->data : NULL;
}

static bool lacks_values(const ferry_operands *operands, uint32_t needed) {
    for (int32_t i = 0; i < operands->op->input_count; i++)
        if ((i >= 32 ? needed == UINT32_MAX : needed >> i & 1U) && operands->inputs[i] &&
            !operands->input_data[i])
            return true;
    return false;
}

static int32_t add_output(ferry_builder *builder, const ferry_operator *op,
                          const ferry_tensor *const *inputs, int32_t position) {
    const operator_info *info = operator_find(op->type);
    const ferry_tensor *data = info->data_input < op->input_count ? inputs[info->data_input] : NULL;
    ferry_tensor output = {.type = operator_output_type(op, inputs, position)};
    output.name =
        pool_format(&builder->model->memory, "%s_%d", info->name, builder->graph->tensors.count);
    if (data && data->type == output.type && data->quantization.count == 1)
        output.quantization = data->quantization;
    builder_had_memory(builder, output.name);
    return builder_adopt_tensor(builder, &output);
}

/* Works out shape arithmetic, which later operators may need for their own shapes. */
static void fold(ferry_builder *builder, ferry_operands operands) {
    const ferry_operator *op = operands.op;
    const ferry_tensor *output = operands.outputs[0];
    bool needs_values = !(operator_find(op->type)->traits & OPERATOR_SHAPE_ONLY);
    if (op->output_count > MOST_FOLDED_ELEMENTS || tensor_kind(output) != KIND_INTEGER ||
        (needs_values && lacks_values(&operands, UINT32_MAX)))
        return;
    void *results[MOST_FOLDED_ELEMENTS];
    for (int32_t i = 0; i < op->output_count; i++) {
        if (ferry_tensor_elements(operands.outputs[i]) > MOST_FOLDED_ELEMENTS)
            return;
        results[i] = builder_allocate(builder, ferry_tensor_bytes(operands.outputs[i]), 1);
    }
    operands.output_data = results;
    operands.scratch = pool_aligned(&builder->model->memory, reference_scratch_bytes(&operands));
    builder_had_memory(builder, operands.scratch);
    if (!builder_ok(builder) || reference_run(&operands, NULL) != FERRY_OK)
        return;
    graph_draft *graph = builder->graph;
    while (builder_ok(builder) && graph->folded.count < graph->tensors.count) {
        int32_t position = graph->folded.count - op->outputs[0];
        BUILDER_PUSH(builder, graph->folded, position >= 0 ? results[position] : NULL);
    }
}

static void shape_outputs(ferry_builder *builder, ferry_operator *op,
                          const ferry_operands *operands) {
    const operator_info *info = operator_find(op->type);
    const ferry_tensor *data =
        info->data_input < op->input_count ? operands->inputs[info->data_input] : NULL;
    if (data && lacks_values(operands, info->value_inputs)) {
        /* Only a run can tell. */
        for (int32_t i = 0; i < op->output_count; i++) {
            operands->outputs[i]->shape = FERRY_SHAPE(1);
            operands->outputs[i]->open_axes = 1;
        }
    } else if (operator_infer(operands, &op->geometry, &builder->error) != FERRY_OK) {
        error_name_operator(&builder->error, op, NULL);
    } else {
        if (op->type == FERRY_OP_UNIQUE)
            operands->outputs[0]->open_axes = 1;
        fold(builder, *operands);
    }
}

int32_t ferry_builder_apply(ferry_builder *builder, ferry_operator_type type, const int32_t *inputs,
                            int32_t input_count, const ferry_params *params) {
    const operator_info *info = operator_find(type);
    if (!builder_ok(builder))
        return FERRY_NO_TENSOR;
    if (!info || !info->shape_rule || input_count <= 0 || !inputs) {
        error_write(&builder->error, FERRY_BAD_ARGUMENT, "the outputs of %s cannot be inferred%s",
                    ferry_operator_name(type),
                    info && info->shape_rule ? " without inputs"
                                             : ": add it with ferry_builder_operator()");
        return FERRY_NO_TENSOR;
    }

    const ferry_tensor **tensors = BUILDER_NEW(builder, const ferry_tensor *, input_count);
    void **values = BUILDER_NEW(builder, void *, input_count);
    for (int32_t i = 0; builder_ok(builder) && i < input_count; i++) {
        if (inputs[i] != FERRY_NO_TENSOR && builder_has_tensor(builder, inputs[i])) {
            tensors[i] = ferry_builder_get(builder, inputs[i]);
            values[i] = (void *)known_values(builder, inputs[i]);
        }
    }
    if (!builder_ok(builder))
        return FERRY_NO_TENSOR;

    ferry_operator op = {.size = sizeof op,
                         .type = type,
                         .index = builder->graph->operators.count,
                         .input_count = input_count,
                         .inputs = inputs};
    copy_sized(&op.params, sizeof op.params, params);
    op.output_count = operator_output_count(&op, tensors);
    builder_default_params(&op);
    if (op.output_count < 1 || op.output_count > FERRY_MAX_TENSORS) {
        error_write(&builder->error, FERRY_BAD_MODEL, "%s would have %d outputs", info->name,
                    op.output_count);
        return FERRY_NO_TENSOR;
    }
    int32_t *ids = BUILDER_NEW(builder, int32_t, op.output_count);
    ferry_tensor **outputs = BUILDER_NEW(builder, ferry_tensor *, op.output_count);
    for (int32_t i = 0; builder_ok(builder) && i < op.output_count; i++) {
        ids[i] = add_output(builder, &op, tensors, i);
        outputs[i] = builder_change_tensor(builder, ids[i]);
    }
    op.outputs = ids;
    ferry_operands operands = {.size = sizeof operands,
                               .op = &op,
                               .inputs = tensors,
                               .outputs = outputs,
                               .input_data = values};
    if (builder_ok(builder))
        shape_outputs(builder, &op, &operands);
    ferry_builder_operator(builder, &op);
    return builder_ok(builder) ? ids[0] : FERRY_NO_TENSOR;
}
