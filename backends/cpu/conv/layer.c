/* Reads a layer's sizes from its operator, and makes its step. */
#include "cpu/conv/layer.h"

#include <math.h>

static bool is_float(const cpu_lowering *lowering, int32_t tensor) {
    return tensor < 0 || cpu_tensor(lowering, tensor)->type == FERRY_FLOAT32;
}

static cpu_axis window_axis(const cpu_lowering *lowering, const cpu_layer *layer, int axis) {
    const ferry_params *params = &layer->op->params;
    int32_t dilation = axis == 1 ? params->dilation_h : params->dilation_w;
    cpu_axis made = {.input = (size_t)cpu_tensor(lowering, layer->input)->shape.dims[axis],
                     .output = (size_t)cpu_tensor(lowering, layer->output)->shape.dims[axis],
                     .taps = (size_t)cpu_tensor(lowering, layer->filter)->shape.dims[axis],
                     .stride = (size_t)(axis == 1 ? params->stride_h : params->stride_w),
                     .before = (size_t)layer->op->geometry.before[axis]};
    bool dilates = made.taps > 1 && layer->op->type != FERRY_OP_TRANSPOSE_CONV;
    made.dilation = dilates && dilation > 1 ? (size_t)dilation : 1;
    return made;
}

/* Its filter is [deep, down, across, and the channels]. */
static void measure_volume(const cpu_lowering *lowering, cpu_layer *layer) {
    const ferry_operator *op = layer->op;
    if (op->type == FERRY_OP_CONV_3D_TRANSPOSE)
        layer->input = op->inputs[2], layer->bias = ferry_operator_input(op, 3);
    const int32_t *input = cpu_tensor(lowering, layer->input)->shape.dims;
    const int32_t *taps = cpu_tensor(lowering, layer->filter)->shape.dims;
    const int32_t *output = cpu_tensor(lowering, layer->output)->shape.dims;
    const ferry_params *params = &op->params;
    const int32_t strides[] = {params->stride_d, params->stride_h, params->stride_w};
    const int32_t dilations[] = {params->dilation_d, params->dilation_h, params->dilation_w};
    cpu_axis *axes[] = {&layer->deep, &layer->down, &layer->across};
    for (int i = 0; i < 3; i++)
        *axes[i] = (cpu_axis){(size_t)input[i + 1],
                              (size_t)output[i + 1],
                              (size_t)taps[i],
                              (size_t)strides[i],
                              taps[i] > 1 ? (size_t)dilations[i] : 1,
                              (size_t)op->geometry.before[i + 1]};
    layer->batch = (size_t)output[0] * layer->deep.output;
    layer->input_channels = (size_t)input[4];
}

static bool is_unit_axis(const cpu_axis *axis) {
    return axis->input * axis->output * axis->taps == 1 && axis->before == 0;
}

static void measure(const cpu_lowering *lowering, cpu_layer *layer) {
    const ferry_shape *input = &cpu_tensor(lowering, layer->input)->shape;
    const ferry_shape *filter = &cpu_tensor(lowering, layer->filter)->shape;
    const ferry_shape *output = &cpu_tensor(lowering, layer->output)->shape;
    ferry_operator_type type = layer->op->type;
    layer->channels = (size_t)output->dims[output->rank - 1];
    layer->groups = 1;
    layer->deep = (cpu_axis){1, 1, 1, 1, 1, 0};
    if (type == FERRY_OP_CONV_3D || type == FERRY_OP_CONV_3D_TRANSPOSE) {
        measure_volume(lowering, layer);
        return;
    }
    if (type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_BATCH_MATMUL) {
        int32_t depth_axis = input->rank - 1 - layer->op->params.adjoint_x;
        layer->input_channels =
            (size_t)(type == FERRY_OP_BATCH_MATMUL ? input->dims[depth_axis] : filter->dims[1]);
        layer->batch = ferry_shape_elements(output) / layer->channels;
        layer->down = layer->across = (cpu_axis){1, 1, 1, 1, 1, 0};
        return;
    }
    layer->batch = (size_t)input->dims[0];
    layer->input_channels = (size_t)input->dims[3];
    layer->down = window_axis(lowering, layer, 1);
    layer->across = window_axis(lowering, layer, 2);
    if (type == FERRY_OP_CONV_2D)
        layer->groups = layer->input_channels / (size_t)filter->dims[3];
    else if (type == FERRY_OP_DEPTHWISE_CONV_2D)
        layer->groups = layer->input_channels;
}

void cpu_layer_measure(const cpu_lowering *lowering, const ferry_operator *op, cpu_layer *layer) {
    *layer = (cpu_layer){.op = op,
                         .input = op->inputs[0],
                         .filter = op->inputs[1],
                         .bias = ferry_operator_input(op, 2),
                         .addend = FERRY_NO_TENSOR,
                         .slopes = FERRY_NO_TENSOR,
                         .output = op->outputs[0],
                         .low = -INFINITY,
                         .high = INFINITY,
                         .activations = lowering->context->kernels->f32.activation};
    if (cpu_tensor(lowering, layer->filter)->data && op->type != FERRY_OP_DEPTHWISE_CONV_2D)
        layer->narrow_type = (cpu_factor_type)lowering->context->narrow_type;
    measure(lowering, layer);
    /* A single column is the same memory as a single line, along which the kernels are faster. */
    if (is_unit_axis(&layer->across) && op->type != FERRY_OP_TRANSPOSE_CONV &&
        op->type != FERRY_OP_CONV_3D_TRANSPOSE) {
        layer->across = layer->down;
        layer->down = (cpu_axis){1, 1, 1, 1, 1, 0};
    }
}

bool cpu_layer_describe(const cpu_lowering *lowering, const ferry_operator *op, cpu_layer *layer) {
    cpu_layer_measure(lowering, op, layer);
    return is_float(lowering, layer->input) && is_float(lowering, layer->filter) &&
           is_float(lowering, layer->bias) && is_float(lowering, layer->output);
}

bool cpu_layer_follow(cpu_lowering *lowering, int32_t tensor, ferry_operator_type type,
                      cpu_layer *layer) {
    const ferry_operator *op = cpu_next(lowering, tensor);
    if (!op || op->type != type || !cpu_layer_describe(lowering, op, layer) ||
        layer->input != tensor || layer->filter == tensor || layer->bias == tensor)
        return false;
    cpu_absorb_next(lowering, tensor);
    return true;
}

ferry_status cpu_layers_add_step(cpu_lowering *lowering, const cpu_layer *const *layers,
                                 size_t count, ferry_step step) {
    enum { MOST_LAYERS = 3 };
    const cpu_layer *last = layers[count - 1];
    int32_t reads[2 + 3 * MOST_LAYERS] = {last->addend, layers[0]->input};
    step.reads = reads;
    step.read_count = 2;
    for (size_t i = 0; i < count; i++) {
        reads[step.read_count++] = layers[i]->filter;
        reads[step.read_count++] = layers[i]->bias;
        reads[step.read_count++] = layers[i]->slopes;
    }
    step.writes = &last->output;
    step.write_count = 1;
    return cpu_add_step(lowering, step);
}

cpu_sink cpu_layer_sink(const cpu_layer *layer, const ferry_call *call, float *data, size_t step) {
    return (cpu_sink){.data = data,
                      .row_step = step,
                      .columns = layer->channels,
                      .bias = ferry_call_data(call, layer->bias),
                      .addend = ferry_call_data(call, layer->addend),
                      .addend_step = layer->addend_step,
                      .addend_columns = layer->addend_channels,
                      .low = layer->low,
                      .high = layer->high};
}
