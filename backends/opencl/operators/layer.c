/* What the operators share. */
#include "opencl/operators/rules.h"

#include <math.h>

epilogue clamping(ferry_activation activation) {
    switch (activation) {
    case FERRY_ACTIVATION_RELU:
        return (epilogue){.low = 0, .high = INFINITY};
    case FERRY_ACTIVATION_RELU6:
        return (epilogue){.low = 0, .high = 6};
    case FERRY_ACTIVATION_RELU_N1_TO_1:
        return (epilogue){.low = -1, .high = 1};
    default:
        return (epilogue){.low = -INFINITY, .high = INFINITY};
    }
}

ferry_activation operator_as_activation(ferry_operator_type type) {
    return type == FERRY_OP_RELU           ? FERRY_ACTIVATION_RELU
           : type == FERRY_OP_RELU6        ? FERRY_ACTIVATION_RELU6
           : type == FERRY_OP_RELU_N1_TO_1 ? FERRY_ACTIVATION_RELU_N1_TO_1
                                           : FERRY_ACTIVATION_NONE;
}

static ferry_activation activation_of(const ferry_operator *op) {
    return op->params.activation ? op->params.activation : operator_as_activation(op->type);
}

layer plain_layer(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    return (layer){
        .rule = find_rule(op, tensors),
        .op = op,
        .backward = node->backward,
        .input = op->inputs[0],
        .residual = FERRY_NO_TENSOR,
        .extra = FERRY_NO_TENSOR,
        .output = op->outputs[0],
        .after = clamping(activation_of(op)),
        .applies_tanh = op->params.activation == FERRY_ACTIVATION_TANH,
    };
}

view output_derivative(draft *self, const layer *work, int32_t position) {
    view output = output_view(self, position);
    view given = tensor_view(self, work->backward->output_derivatives[position]);
    if (view_exists(&given) && activation_of(work->op) == FERRY_ACTIVATION_NONE)
        return given;
    view made = scratch_like(self, &output);
    mapping slope = {work->applies_tanh ? MAP_TANH_OUTPUT_SLOPE : MAP_CLAMP_OUTPUT_SLOPE,
                     work->after.low,
                     work->after.high,
                     2,
                     {given, output}};
    if (view_exists(&given))
        launch_map(self, &slope, (sink){made});
    else
        launch_fill(self, 0, made);
    return made;
}

sink input_derivative(draft *self, const layer *work, int32_t position) {
    if (position >= work->op->input_count)
        return (sink){NO_VIEW};
    return (sink){tensor_view(self, work->backward->input_derivatives[position]),
                  work->backward->accumulate[position]};
}

void launch_bias_gradient(draft *self, view derivative, sink gradient) {
    if (!view_exists(&gradient.view))
        return;
    gradient.view = view_reshaped(gradient.view, (ferry_shape){1, {view_elements(&gradient.view)}});
    launch_reduce(self, REDUCE_SUM, 1, derivative, gradient);
}

const char *window_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const ferry_params *params = &op->params;
    int32_t image = op->type == FERRY_OP_TRANSPOSE_CONV ? op->outputs[0] : op->inputs[0];
    const int32_t *dims = tensors[image]->shape.dims;
    /* Work items reach up to a vector of windows past the edge. */
    double height =
        2.0 * (op->geometry.before[1] + 1) + dims[1] + params->stride_h + params->dilation_h;
    double width =
        2.0 * (op->geometry.before[2] + 1) + dims[2] + 16.0 * params->stride_w + params->dilation_w;
    return height * width > INT32_MAX / 2 ? "takes no window that reaches so far" : NULL;
}

view planar_view(draft *self, int32_t tensor) {
    view given = tensor_view(self, tensor);
    ferry_tensor planar = {.layout = FERRY_NCHW, .shape = given.shape};
    if (self->partition->tensors[tensor]->layout == FERRY_NCHW ||
        ferry_tensor_is_row_major(&planar))
        return given;
    view made = scratch_view(self, given.shape, FERRY_NCHW);
    launch_copy(self, given, (sink){made});
    return made;
}

fours_work as_fours_work(draft *self, const layer *work, view input, view output) {
    const ferry_shape *filter = &self->partition->tensors[work->op->inputs[1]]->shape;
    fours_work made = {work->op, input, output, 1, 1, .after = work->after};
    if (filter->rank == 4) {
        made.filter_height = filter->dims[1];
        made.filter_width = filter->dims[2];
    }
    made.bias = input_view(self, 2).region;
    made.residual = tensor_view(self, work->residual).region;
    made.then = chain_of(self, work);
    return made;
}

row_layout rows_of(const view *self) {
    int32_t last = self->shape.rank - 1;
    int length = last < 0 ? 1 : self->shape.dims[last];
    return (row_layout){view_elements(self) / length, length,
                        make_divisor(length == 1 ? 1 : self->strides[last])};
}
