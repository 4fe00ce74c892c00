/* Reads a layer's sizes from its operator, and chooses its method. */
#include "train/linear/layer.h"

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

static ferry_status measure_axis(const train_node *node, const train_linear *layer, int index,
                                 train_axis *axis) {
    const ferry_params *params = &node->op->params;
    bool transposed = layer->type == FERRY_OP_TRANSPOSE_CONV;
    size_t stride = (size_t)(index == 1 ? params->stride_h : params->stride_w);
    size_t dilation = (size_t)(index == 1 ? params->dilation_h : params->dilation_w);
    *axis = (train_axis){.input = (size_t)train_shape(node, layer->input)->dims[index],
                         .output = (size_t)train_shape(node, layer->output)->dims[index],
                         .tap_count = (size_t)train_shape(node, layer->filter)->dims[index],
                         .input_step = transposed ? 1 : stride,
                         .output_step = transposed ? stride : 1,
                         .dilation = cpu_max(dilation, 1),
                         .before = (size_t)node->op->geometry.before[index]};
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

static ferry_status measure(const train_node *node, train_linear *layer) {
    static const train_tap only_tap = {.end = 1};
    static const train_axis point = {1, 1, 1, 1, 1, 1, .taps = &only_tap};
    const ferry_shape *input = train_shape(node, layer->input);
    const ferry_shape *filter = train_shape(node, layer->filter);
    const ferry_shape *output = train_shape(node, layer->output);
    layer->channels = (size_t)output->dims[output->rank - 1];
    layer->input_channels = (size_t)filter->dims[filter->rank - 1];
    layer->groups = layer->type == FERRY_OP_DEPTHWISE_CONV_2D ? layer->channels : 1;
    if (layer->type == FERRY_OP_CONV_2D) {
        layer->groups = (size_t)input->dims[3] / layer->input_channels;
        layer->input_channels *= layer->groups;
    }
    if (layer->type != FERRY_OP_FULLY_CONNECTED) {
        FERRY_TRY(measure_axis(node, layer, 1, &layer->down));
        FERRY_TRY(measure_axis(node, layer, 2, &layer->across));
        if (layer->groups == 1 && is_pointwise(&layer->down) && is_pointwise(&layer->across))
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

/* With a depth multiplier, the layer is taken as a plain one on an input with repeated channels. */
static ferry_status add_multiplied(const train_node *node, train_linear *layer, size_t floats) {
    cpu_space space = {2, {floats, layer->images * train_input_floats(layer) / floats}};
    const cpu_access repeated = {0, {1, 0}};
    train_target result = layer->result;
    if (layer->input >= 0) {
        train_map repeat =
            train_map_over("repeat_channels", space, (train_target){0}, layer->input);
        FERRY_TRY(train_temporary(node, repeat.target_floats, &layer->input));
        repeat.operands[TRAIN_TARGET].tensor = layer->input;
        repeat.operands[TRAIN_D].access = repeated;
        FERRY_TRY(train_add_map(node, repeat));
    }
    layer->result.accumulate = false;
    if (result.tensor >= 0)
        FERRY_TRY(train_temporary(node, cpu_space_points(&space), &layer->result.tensor));
    FERRY_TRY(train_add_linear_step(node, layer));
    train_map sum = train_map_over("sum_channels", space, result, layer->result.tensor);
    sum.operands[TRAIN_TARGET].access = repeated;
    sum.target_floats = floats;
    return train_add_map(node, sum);
}

static ferry_status add_steps(const train_node *node, train_linear layer) {
    static train_method_rule *const methods[] = {train_onednn_method,    train_dense_method,
                                                 train_depthwise_method, train_first_method,
                                                 train_winograd_method,  train_convolution_method};
    size_t input_floats = train_elements(node, layer.input);
    if (layer.gradient.tensor < 0)
        layer.input = FERRY_NO_TENSOR;
    if (layer.result.tensor < 0)
        layer.filter = FERRY_NO_TENSOR;
    for (size_t i = 0; !layer.method.compute; i++)
        FERRY_TRY(methods[i](node, &layer));
    if (input_floats != layer.images * train_input_floats(&layer))
        return add_multiplied(node, &layer, input_floats);
    return train_add_linear_step(node, &layer);
}

/* Where one tensor is in several roles, as in x times x, the roles take turns in their order. */
static ferry_status add_in_turn(const train_node *node, const train_linear *layer) {
    const train_target none = {FERRY_NO_TENSOR};
    bool filter_first = node->op->type == FERRY_OP_TRANSPOSE_CONV;
    for (int turn = 0; turn < 3; turn++) {
        train_linear part = *layer;
        part.result = turn == filter_first ? layer->result : none;
        part.gradient = turn == !filter_first ? layer->gradient : none;
        part.bias_gradient = turn == 2 ? layer->bias_gradient : none;
        if (part.result.tensor >= 0 || part.gradient.tensor >= 0 || part.bias_gradient.tensor >= 0)
            FERRY_TRY(add_steps(node, part));
    }
    return FERRY_OK;
}

static bool coincide(train_target a, train_target b) {
    return a.tensor >= 0 && a.tensor == b.tensor;
}

ferry_status train_layer(train_node *node) {
    const ferry_operator *op = node->op;
    cpu_isa isa = node->lowering->context->isa;
    int32_t data = op->type == FERRY_OP_TRANSPOSE_CONV ? 2 : 0;
    train_formula slope = train_activation_slope(op->params.activation);
    if (slope.kind != TRAIN_PASS && slope.kind != TRAIN_BETWEEN)
        FERRY_TRY(train_undo_activation(node, FERRY_NO_TENSOR));
    train_linear layer = {.type = op->type,
                          .input = op->inputs[data],
                          .filter = op->inputs[1],
                          .output = op->outputs[0],
                          .derivative = node->derivative,
                          .result = train_target_of(node, data),
                          .gradient = train_target_of(node, 1),
                          .bias_gradient = train_target_of(node, data ? 3 : 2),
                          .low = slope.low,
                          .high = slope.high,

                          .formulas = train_formula_kernels_for(isa)};
    FERRY_TRY(measure(node, &layer));
    double work = (double)train_elements(node, layer.output) * (double)train_filter_depth(&layer);
    FERRY_TRY(train_choose_multiplier(node->lowering->context,
                                      layer.type == FERRY_OP_FULLY_CONNECTED ? work : 0,
                                      &layer.multiplier));
    if (slope.kind != TRAIN_BETWEEN)
        layer.output = FERRY_NO_TENSOR;
    if (coincide(layer.result, layer.gradient) || coincide(layer.result, layer.bias_gradient) ||
        coincide(layer.gradient, layer.bias_gradient))
        return add_in_turn(node, &layer);
    return add_steps(node, layer);
}
