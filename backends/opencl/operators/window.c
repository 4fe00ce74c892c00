/* Depthwise convolutions and pools, and their derivatives. */
#include "opencl/operators/rules.h"

#include <stdio.h>

static bool is_depthwise(const layer *work) {
    return work->op->type == FERRY_OP_DEPTHWISE_CONV_2D;
}

static const char *mode(const layer *work) {
    return is_depthwise(work)                       ? "-DDEPTHWISE"
           : work->op->type == FERRY_OP_MAX_POOL_2D ? "-DMAX_POOL"
                                                    : "-DAVERAGE_POOL";
}

static window_params describe(const draft *self, const layer *work) {
    const ferry_tensor *const *tensors = self->partition->tensors;
    const ferry_params *params = &work->op->params;
    const int32_t *input = tensors[work->input]->shape.dims;
    const int32_t *output = tensors[work->output]->shape.dims;
    const int32_t *filter = is_depthwise(work) ? tensors[work->op->inputs[1]]->shape.dims : NULL;
    return (window_params){
        .images = input[0],
        .input_elements = (int)ferry_tensor_elements(tensors[work->input]),
        .height = input[1],
        .width = input[2],
        .output_height = output[1],
        .output_width = output[2],
        .filter_height = filter ? filter[1] : params->filter_h,
        .filter_width = filter ? filter[2] : params->filter_w,
        .stride_y = params->stride_h,
        .stride_x = params->stride_w,
        .dilation_y = filter ? params->dilation_h : 1,
        .dilation_x = filter ? params->dilation_w : 1,
        .top = work->op->geometry.before[1],
        .left = work->op->geometry.before[2],
        .channels = make_divisor(output[3]),
        .multiplier = make_divisor(output[3] / input[3]),
        .after = work->after,
    };
}

/* One window over the whole image is a reduction, which has many work items for each result. */
static bool is_global_pool(const layer *work, const window_params *p) {
    return !is_depthwise(work) && !work->op->params.activation &&
           p->output_height * p->output_width == 1 && p->filter_height - p->top >= p->height &&
           p->filter_width - p->left >= p->width;
}

static void forward(draft *self, const layer *work) {
    window_params p = describe(self, work);
    view output = tensor_view(self, work->output);
    if (is_global_pool(work, &p)) {
        bool averages = work->op->type == FERRY_OP_AVERAGE_POOL_2D;
        launch_reduce(self, averages ? REDUCE_SUM : REDUCE_MAX,
                      averages ? 1.0F / (float)(p.height * p.width) : 1, input_view(self, 0),
                      (sink){output});
        return;
    }
    view input = input_view(self, 0), filter = input_view(self, 1);
    view bias = input_view(self, 2), residual = tensor_view(self, work->residual);
    chain then = chain_of(self, work);
    if (suits_fours(self, &input, &output)) {
        fours_work in_fours = {work->op,        input,          output,
                               p.filter_height, p.filter_width, bias.region,
                               residual.region, work->after,    then};
        launch_fours_window(self, &in_fours, filter.region, mode(work));
        return;
    }
    input = planar_view(self, work->input);
    int vectors = (int)divide_up(p.output_width, self->step.device->vector);
    p.items = p.images * p.channels.value * p.output_height * vectors;
    p.item_radix = make_radix(p.output_height, vectors);
    p.after.has_bias = view_exists(&bias);
    p.after.has_residual = view_exists(&residual);

    bool unrolls = !self->step.device->serial && p.filter_height == p.filter_width &&
                   (p.filter_width == 3 || p.filter_width == (is_depthwise(work) ? 5 : 2));
    char defines[64];
    snprintf(defines, sizeof defines, unrolls ? "%s -DTAPS=%d" : "%s", mode(work), p.filter_width);
    launch_request request = {NULL,
                              &p,
                              sizeof p,
                              5,
                              {{input.region, FERRY_READ},
                               {filter.region, FERRY_READ},
                               {bias.region, FERRY_READ},
                               {residual.region, FERRY_READ},
                               {output.region, FERRY_WRITE}}};
    request_program(self, &request, "window", defines, then);
    launch_items(self, &request, p.items);
}

static void launch_input_derivative(draft *self, const layer *work, view derivative, sink input) {
    window_params p = describe(self, work);
    p.items = p.input_elements;
    p.item_radix = make_radix(p.height, p.width);
    p.accumulate = input.accumulate;
    view other = work->op->type == FERRY_OP_MAX_POOL_2D ? input_view(self, 0) : input_view(self, 1);
    launch_request request = {
        draft_program(self, "window_backward", mode(work)),
        &p,
        sizeof p,
        3,
        {{derivative.region, FERRY_READ}, {other.region, FERRY_READ}, sink_argument(input)}};
    launch_items(self, &request, p.items);
}

static void launch_filter_gradient(draft *self, const layer *work, view derivative, sink gradient) {
    window_params p = describe(self, work);
    p.items = p.images * p.output_height * p.output_width;
    p.item_radix = make_radix(p.output_height, p.output_width);
    p.accumulate = gradient.accumulate;
    view input = planar_view(self, work->input);
    launch_request request = {
        draft_program(self, "depthwise_gradient", ""),
        &p,
        sizeof p,
        3,
        {{derivative.region, FERRY_READ}, {input.region, FERRY_READ}, sink_argument(gradient)}};
    launch_groups(self, &request, view_elements(&gradient.view), 1, p.items);
}

static void backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    sink input = input_derivative(self, work, 0), filter = input_derivative(self, work, 1);
    if (view_exists(&input.view))
        launch_input_derivative(self, work, derivative, input);
    if (view_exists(&filter.view))
        launch_filter_gradient(self, work, derivative, filter);
    launch_bias_gradient(self, derivative, input_derivative(self, work, 2));
}

const rule window_rules[] = {
    {FERRY_OP_DEPTHWISE_CONV_2D, "depthwise", forward, backward, EVERY_INPUT, BIT(0) | BIT(1),
     .weights = BIT(1) | BIT(2), .fuses = true, .chains = true, .objects = window_objection},
    {FERRY_OP_MAX_POOL_2D, "max_pool", forward, backward, BIT(0), BIT(0),
     .objects = window_objection},
    {FERRY_OP_AVERAGE_POOL_2D, "average_pool", forward, backward, BIT(0),
     .objects = window_objection},
    {0},
};
