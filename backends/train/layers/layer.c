/* Reads a layer's sizes from its operator, and chooses its method. */
#include "train/layers/layer.h"

#include "train/backward/elementwise.h"

static int64_t divide_down(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

static train_tap tap_of(const train_axis *axis, size_t tap, bool transposed) {
    int64_t offset = (int64_t)(tap * axis->dilation) - (int64_t)axis->before;
    int64_t input_step = (int64_t)axis->input_step, output_step = (int64_t)axis->output_step;
    train_tap made = {.shift = transposed ? offset : -divide_down(offset, input_step)};
    made.phase = transposed ? 0 : (size_t)(offset + made.shift * input_step);
    int64_t end = divide_down((int64_t)axis->output - 1 - made.shift, output_step) + 1;
    if (made.phase < axis->input && end > 0) {
        made.first = made.shift < 0 ? (size_t)-divide_down(made.shift, output_step) : 0;
        made.end = cpu_min((size_t)end, train_phase_length(axis, made.phase));
    }
    return made;
}

static ferry_status measure_axis(const train_node *node, const train_layer *layer, int index,
                                 train_axis *axis) {
    const ferry_params *params = &node->op->params;
    bool transposed = layer->type == FERRY_OP_TRANSPOSE_CONV;
    size_t stride = (size_t)(index == 1 ? params->stride_h : params->stride_w);
    size_t dilation = (size_t)(index == 1 ? params->dilation_h : params->dilation_w);
    int32_t window = index == 1 ? params->filter_h : params->filter_w;
    bool pool = train_is_pool(layer->type);
    *axis = (train_axis){
        .input = (size_t)train_shape(node, layer->input)->dims[index],
        .output = (size_t)train_shape(node, layer->output)->dims[index],
        .tap_count = (size_t)(pool ? window : train_shape(node, layer->filter)->dims[index]),
        .input_step = transposed ? 1 : stride,
        .output_step = transposed ? stride : 1,
        .dilation = cpu_max(dilation, 1),
        .before = (size_t)node->op->geometry.before[index]};
    if (pool)
        return FERRY_OK;
    train_tap *taps = cpu_allocate(node->lowering, axis->tap_count * sizeof *taps);
    if (!taps)
        return cpu_no_memory(node->lowering);
    for (size_t tap = 0; tap < axis->tap_count; tap++)
        taps[tap] = tap_of(axis, tap, transposed);
    axis->taps = taps;
    return FERRY_OK;
}

static bool is_pointwise(const train_axis *axis) {
    return axis->tap_count * axis->input_step * axis->output_step == 1 && axis->before == 0 &&
           axis->input == axis->output;
}

static ferry_status measure(const train_node *node, train_layer *layer) {
    static const train_tap only_tap = {.end = 1};
    static const train_axis point = {1, 1, 1, 1, 1, 1, .taps = &only_tap};
    const ferry_shape *input = train_shape(node, layer->input);
    const ferry_shape *filter = layer->filter < 0 ? input : train_shape(node, layer->filter);
    const ferry_shape *output = train_shape(node, layer->output);
    layer->channels = (size_t)output->dims[output->rank - 1];
    layer->input_channels = (size_t)filter->dims[filter->rank - 1];
    bool by_channel = layer->type == FERRY_OP_DEPTHWISE_CONV_2D || train_is_pool(layer->type);
    layer->groups = by_channel ? layer->channels : 1;
    if (layer->type == FERRY_OP_CONV_2D) {
        layer->groups = (size_t)input->dims[3] / layer->input_channels;
        layer->input_channels *= layer->groups;
    }
    if (layer->type != FERRY_OP_FULLY_CONNECTED) {
        FERRY_TRY(measure_axis(node, layer, 1, &layer->down));
        FERRY_TRY(measure_axis(node, layer, 2, &layer->across));
        if (!by_channel && layer->groups == 1 && is_pointwise(&layer->down) &&
            is_pointwise(&layer->across))
            layer->type = FERRY_OP_FULLY_CONNECTED;
    }
    if (layer->type == FERRY_OP_FULLY_CONNECTED)
        layer->down = layer->across = point;
    /* A single column is the same memory as a single line, along which the kernels are faster. */
    if (layer->across.input == 1 && is_pointwise(&layer->across))
        layer->across = layer->down, layer->down = point;
    layer->images = ferry_shape_elements(output) /
                    (layer->down.output * layer->across.output * layer->channels);
    return FERRY_OK;
}

ferry_status train_layer_describe(const train_node *node, train_layer *layer) {
    const ferry_operator *op = node->op;
    train_formula slope = train_activation_slope(op->params.activation);
    *layer = (train_layer){.type = op->type,
                           .input = op->inputs[0],
                           .filter = ferry_operator_input(op, 1),
                           .output = op->outputs[0],
                           .derivative = node->derivative,
                           .result = train_target_of(node, 0),
                           .gradient = train_target_of(node, 1),
                           .bias_gradient = train_target_of(node, 2),
                           .low = slope.low,
                           .high = slope.high,
                           .formulas = train_kernels_of(node->lowering->context).formula};
    FERRY_TRY(measure(node, layer));
    if (slope.kind != TRAIN_BETWEEN)
        layer->output = FERRY_NO_TENSOR;
    return FERRY_OK;
}

/* Margins let every input of a phase read through each of its taps that meets any output. */
static void set_margins(train_axis *axis, bool wanted) {
    int64_t lowest = 0, highest = (int64_t)axis->output - 1;
    for (size_t i = 0; wanted && i < axis->tap_count; i++) {
        const train_tap *tap = &axis->taps[i];
        if (tap->first >= tap->end)
            continue;
        size_t reach = (train_phase_length(axis, tap->phase) - 1) * axis->output_step;
        lowest = tap->shift < lowest ? tap->shift : lowest;
        highest = tap->shift + (int64_t)reach > highest ? tap->shift + (int64_t)reach : highest;
    }
    axis->margin = (size_t)-lowest;
    axis->padded = (size_t)(highest - lowest + 1);
}

ferry_status train_layer_choose_method(const train_node *node, train_layer *layer) {
    static train_method_rule *const methods[] = {
        train_pool_method,  train_onednn_method,   train_dense_method,      train_depthwise_method,
        train_first_method, train_winograd_method, train_convolution_method};
    if (layer->gradient.tensor < 0 && layer->type != FERRY_OP_MAX_POOL_2D)
        layer->input = FERRY_NO_TENSOR;
    if (layer->result.tensor < 0)
        layer->filter = FERRY_NO_TENSOR;
    layer->multiplier.cancel = node->lowering->context->host->cancel;
    layer->multiplier.kernels =
        train_kernels_for_columns(node->lowering->context, layer->input_channels).product;
    for (size_t i = 0; !layer->method.compute; i++)
        FERRY_TRY(methods[i](node, layer));
    set_margins(&layer->down, layer->method.has_margins);
    set_margins(&layer->across, layer->method.has_margins);
    layer->line_floats = layer->across.padded * layer->channels;
    layer->image_floats = layer->down.padded * layer->line_floats;
    return FERRY_OK;
}
