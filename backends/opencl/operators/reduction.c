/* Reductions and softmax, and their derivatives. */
#include "opencl/operators/rules.h"

/* A result with the reduced axes put back, at the length 1. */
static view with_reduced_axes(const layer *work, view result, int32_t rank) {
    for (int32_t axis = 0; !work->op->params.keep_dims && axis < rank; axis++)
        if (work->op->geometry.axes & BIT(axis))
            result = view_with_axis(result, axis);
    return result;
}

static float scale_of(const layer *work, const view *input, const view *output) {
    int terms = view_elements(input) / view_elements(output);
    return work->op->type == FERRY_OP_MEAN ? 1.0F / (float)terms : 1;
}

static void reduce_forward(draft *self, const layer *work) {
    view input = input_view(self, 0);
    view output = with_reduced_axes(work, output_view(self, 0), input.shape.rank);
    launch_reduce(self, (reduction)work->rule->function, scale_of(work, &input, &output), input,
                  (sink){output});
}

static void sum_backward(draft *self, const layer *work) {
    sink input = input_derivative(self, work, 0);
    view derivative =
        with_reduced_axes(work, output_derivative(self, work, 0), input.view.shape.rank);
    mapping spread = {MAP_SCALE, scale_of(work, &input.view, &derivative), .input_count = 1,
                      .inputs = {derivative}};
    launch_map(self, &spread, input);
}

static softmax_params describe_softmax(const layer *work, const view *output) {
    bool logarithm = work->op->type == FERRY_OP_LOG_SOFTMAX;
    return (softmax_params){rows_of(output), logarithm,
                            .beta = logarithm ? 1 : work->op->params.beta};
}

static void softmax_forward(draft *self, const layer *work) {
    view input = input_view(self, 0), output = output_view(self, 0);
    if (!views_match(&input, &output)) {
        view like_output = scratch_like(self, &output);
        launch_copy(self, input, (sink){like_output});
        input = like_output;
    }
    softmax_params p = describe_softmax(work, &output);
    launch_request request = {draft_program(self, "softmax", ""),
                              &p,
                              sizeof p,
                              2,
                              {{input.region, FERRY_READ}, {output.region, FERRY_WRITE}}};
    launch_groups(self, &request, p.layout.rows, 1, p.layout.length);
}

static void softmax_backward(draft *self, const layer *work) {
    view output = output_view(self, 0), derivative = output_derivative(self, work, 0);
    sink wanted = input_derivative(self, work, 0);
    bool lies_apart = !views_match(&wanted.view, &output);
    sink input = lies_apart ? (sink){scratch_like(self, &output)} : wanted;
    softmax_params p = describe_softmax(work, &output);
    p.accumulate = input.accumulate;
    launch_request request = {
        draft_program(self, "softmax_backward", ""),
        &p,
        sizeof p,
        3,
        {{output.region, FERRY_READ}, {derivative.region, FERRY_READ}, sink_argument(input)}};
    launch_groups(self, &request, p.layout.rows, 1, p.layout.length);
    if (lies_apart)
        launch_copy(self, input.view, wanted);
}

const rule reduction_rules[] = {
    {FERRY_OP_MEAN, "mean", reduce_forward, sum_backward, BIT(0), .function = REDUCE_SUM,
     .any_layout = true},
    {FERRY_OP_SUM, "sum", reduce_forward, sum_backward, BIT(0), .function = REDUCE_SUM,
     .any_layout = true},
    {FERRY_OP_REDUCE_PROD, "product", reduce_forward, NULL, BIT(0), .function = REDUCE_PRODUCT,
     .any_layout = true},
    {FERRY_OP_REDUCE_MAX, "max", reduce_forward, NULL, BIT(0), .function = REDUCE_MAX,
     .any_layout = true},
    {FERRY_OP_REDUCE_MIN, "min", reduce_forward, NULL, BIT(0), .function = REDUCE_MIN,
     .any_layout = true},
    {FERRY_OP_SOFTMAX, "softmax", softmax_forward, softmax_backward, BIT(0), .keeps_output = true,
     .any_layout = true},
    {FERRY_OP_LOG_SOFTMAX, "log_softmax", softmax_forward, softmax_backward, BIT(0),
     .keeps_output = true, .any_layout = true},
    {0},
};
