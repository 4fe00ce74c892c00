#include "builder/builder.h"
#include "format/writer.h"
#include "graph/elements.h"

/* A filter that is not a constant could claim any number, at no cost to its file. */
enum { MOST_BIAS_CHANNELS = 1 << 16 };

static const ferry_tensor *input_of(const ferry_builder *builder, const ferry_operator *op,
                                    int32_t position) {
    return ferry_builder_get(builder, ferry_operator_input(op, position));
}

static void add_zero_bias(ferry_builder *builder, model_operator *op, int32_t data_position,
                          int32_t bias_position) {
    const ferry_tensor *data = input_of(builder, &op->op, data_position);
    const ferry_tensor *filter = input_of(builder, &op->op, 1);
    if (input_of(builder, &op->op, bias_position) || !data || !filter || filter->shape.rank != 4)
        return;
    int32_t channels = filter->shape.dims[op->op.type == FERRY_OP_DEPTHWISE_CONV_2D ? 3 : 0];
    if (channels > MOST_BIAS_CHANNELS)
        return;
    ferry_tensor bias = {.name = "zero_bias", .shape = FERRY_SHAPE(channels)};
    if (tensor_kind(data) == KIND_QUANTIZED) {
        int32_t count = filter->quantization.count;
        float *scales = BUILDER_NEW(builder, float, count);
        for (int32_t i = 0; scales && i < count; i++)
            scales[i] = data->quantization.scales[0] * filter->quantization.scales[i];
        bias.type = data->type == FERRY_INT16 ? FERRY_INT64 : FERRY_INT32;
        bias.quantization =
            (ferry_quantization){count, 0, scales, BUILDER_NEW(builder, int32_t, count)};
    }
    bias.data = builder_allocate(builder, ferry_tensor_bytes(&bias), 1);
    builder_set_input(builder, op, bias_position, builder_adopt_tensor(builder, &bias));
}

static void complete_operator(ferry_builder *builder, model_operator *source) {
    ferry_operator *op = &source->op;
    const ferry_tensor *first = input_of(builder, op, 0);
    const ferry_tensor *second = input_of(builder, op, 1);
    /* A table's is that of its values, and UNIQUE's that of its indices. */
    if (op->output_count > 0 && op->type != FERRY_OP_HASHTABLE)
        op->params.out_type = ferry_builder_get(builder, op->outputs[op->output_count - 1])->type;
    if (op->type == FERRY_OP_DEPTHWISE_CONV_2D && first && second && first->shape.dims[3] > 0)
        op->params.depth_multiplier = second->shape.dims[3] / first->shape.dims[3];
    if (op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_DEPTHWISE_CONV_2D)
        add_zero_bias(builder, source, 0, 2);
    if (op->type == FERRY_OP_TRANSPOSE_CONV && !first)
        add_zero_bias(builder, source, 2, 3);
}

/* Sparse constants that are written anew are dense, which DENSIFY does not take. */
static void replace_densify(ferry_builder *builder, model_operator *source, bool keeps_file) {
    int32_t id = ferry_operator_input(&source->op, 0);
    if (id == FERRY_NO_TENSOR)
        return;
    const model_tensor *input = builder->graph->tensors.items[id];
    if (keeps_file && input->origin.table && !input->origin.edited && !input->origin.new_values)
        return;
    source->op.type = FERRY_OP_RESHAPE;
    source->op.params.dims = input->tensor.shape;
    source->origin.table = 0;
}

/* In a file, the scales and zero points of blocks are tensors of their own. */
static void add_block_tensors(ferry_builder *builder, model_tensor *owner, bool keeps_file) {
    const model_origin *origin = &owner->origin;
    if (!owner->tensor.blocks || (keeps_file && origin->table && !origin->edited))
        return;
    ferry_tensor scales = blocks_scales(&owner->tensor), zeros = blocks_zero_points(&owner->tensor);
    owner->block_scales = builder_adopt_tensor(builder, &scales);
    if (zeros.data)
        builder_adopt_tensor(builder, &zeros);
}

ferry_status model_make_portable(const ferry_model *model, bool keeps_file, ferry_model **portable,
                                 ferry_error *error) {
    ferry_builder *builder = builder_edit(model);
    for (int32_t g = 0; builder_ok(builder) && g < model->graph_count; g++) {
        ferry_builder_select_subgraph(builder, g);
        for (int32_t id = 0; builder_ok(builder) && id < model->graphs[g]->tensor_count; id++)
            add_block_tensors(builder, builder->graph->tensors.items[id], keeps_file);
        for (int32_t i = 0; builder_ok(builder) && i < builder->graph->operators.count; i++) {
            model_operator *op = builder->graph->operators.items[i];
            if (op->op.type == FERRY_OP_DENSIFY)
                replace_densify(builder, op, keeps_file);
            if (!keeps_file || !op->origin.table)
                complete_operator(builder, op);
        }
    }
    return ferry_builder_finish(builder, portable, error);
}
