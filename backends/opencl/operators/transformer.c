/* What lies between a transformer's products: norms, rotary embedding, gates, repeats and sums. */
#include "opencl/operators/rules.h"

#include <stdio.h>

/* ---- Norms ---- */

/* `given` itself if it lies like `model`, or else a copy that does. */
static view lying_like(draft *self, view given, const view *model) {
    if (views_match(&given, model))
        return given;
    view made = scratch_like(self, model);
    launch_copy(self, given, (sink){made});
    return made;
}

static int channel_step(view values) {
    return view_exists(&values) ? view_elements(&values) > 1 : -1;
}

/* `model` says how the rows lie. */
static void launch_norm(draft *self, const layer *work, const view *model, view other, sink result,
                        view terms) {
    view input = lying_like(self, input_view(self, 0), model), gamma = input_view(self, 1);
    norm_params p = {.layout = rows_of(model),
                     .gamma_step = channel_step(gamma),
                     .beta_step = channel_step(other),
                     .has_derivative = view_exists(&result.view),
                     .has_terms = view_exists(&terms),
                     .accumulate = result.accumulate,
                     .epsilon = work->op->params.epsilon};
    char defines[32];
    snprintf(defines, sizeof defines, "-DCENTERS=%d -DBACKWARD=%d",
             work->op->type == FERRY_OP_LAYER_NORM, work->backward != NULL);
    launch_request request = {draft_program(self, "norm", defines),
                              &p,
                              sizeof p,
                              5,
                              {{input.region, FERRY_READ},
                               {gamma.region, FERRY_READ},
                               {other.region, FERRY_READ},
                               sink_argument(result),
                               {terms.region, FERRY_WRITE}}};
    launch_groups(self, &request, p.layout.rows, 1, p.layout.length);
}

static void norm_forward(draft *self, const layer *work) {
    view output = output_view(self, 0);
    launch_norm(self, work, &output, input_view(self, 2), (sink){output}, NO_VIEW);
}

static void norm_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    sink gamma = input_derivative(self, work, 1);
    view terms = view_exists(&gamma.view) ? scratch_like(self, &derivative) : NO_VIEW;
    launch_norm(self, work, &derivative, derivative, input_derivative(self, work, 0), terms);
    launch_bias_gradient(self, terms, gamma);
    launch_bias_gradient(self, derivative, input_derivative(self, work, 2));
}

/* ---- Rotary embedding ---- */

static void launch_rope(draft *self, const layer *work, view from, sink to) {
    bool interleaves = work->op->params.mode == 1;
    mapping walked = {.input_count = 3, .inputs = {from, input_view(self, 1), input_view(self, 2)}};
    rope_params p = {.is_backward = work->backward != NULL};
    for (int i = 0; i < WALKED_VIEWS; i++) {
        view *each = i < walked.input_count ? &walked.inputs[i] : &to.view;
        int32_t last = each->shape.rank - 1, pairs = each->shape.dims[last] / 2;
        p.partners[i] = each->strides[last] * (interleaves ? 1 : pairs);
        *each = view_range(*each, last, 0, pairs, interleaves ? 2 : 1);
    }
    launch_request request = {draft_program(self, "rope", ""), &p, sizeof p};
    p.walk = plan_walk(self, &walked, to, 1, &request);
    request.moved_bytes = 0;
    launch_items(self, &request, p.walk.items);
}

static void rope_forward(draft *self, const layer *work) {
    launch_rope(self, work, input_view(self, 0), (sink){output_view(self, 0)});
}

static void rope_backward(draft *self, const layer *work) {
    launch_rope(self, work, output_derivative(self, work, 0), input_derivative(self, work, 0));
}

static const char *rope_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    (void)tensors;
    return node->differentiated & ~BIT(0) ? "has no derivative for the sines and cosines" : NULL;
}

/* ---- Gated linear units ---- */

static view opened_gate(draft *self, const layer *work, const view *model) {
    const ferry_params *params = &work->op->params;
    view made = scratch_like(self, model);
    mapping open = {!params->mode         ? MAP_SWISH
                    : params->approximate ? MAP_GELU_TANH
                                          : MAP_GELU,
                    .input_count = 1, .inputs = {input_view(self, 0)}};
    launch_map(self, &open, (sink){made});
    return made;
}

static void launch_times(draft *self, view a, view b, sink to) {
    launch_map(self, &(mapping){MAP_MUL, .input_count = 2, .inputs = {a, b}}, to);
}

static void glu_forward(draft *self, const layer *work) {
    view output = output_view(self, 0);
    launch_times(self, opened_gate(self, work, &output), input_view(self, 1), (sink){output});
}

static void glu_backward(draft *self, const layer *work) {
    const ferry_params *params = &work->op->params;
    view derivative = output_derivative(self, work, 0);
    sink gate = input_derivative(self, work, 0), linear = input_derivative(self, work, 1);
    if (view_exists(&gate.view)) {
        view passed = scratch_like(self, &derivative);
        launch_times(self, derivative, input_view(self, 1), (sink){passed});
        mapping slope = {!params->mode         ? MAP_SWISH_SLOPE
                         : params->approximate ? MAP_GELU_TANH_SLOPE
                                               : MAP_GELU_SLOPE,
                         .input_count = 2, .inputs = {passed, input_view(self, 0)}};
        launch_map(self, &slope, gate);
    }
    if (view_exists(&linear.view))
        launch_times(self, derivative, opened_gate(self, work, &derivative), linear);
}

/* ---- Repeats ---- */

/* Splits each axis of `whole` into the repeats and the part, leaving out those of length 1. */
static void split_repeats(view *part, view *whole) {
    view own = {part->region, .start = part->start},
         spread = {whole->region, .start = whole->start};
    int32_t rank = 0;
    for (int32_t axis = 0; axis < part->shape.rank; axis++) {
        int length = part->shape.dims[axis], repeats = whole->shape.dims[axis] / length;
        if (repeats > 1) {
            own.shape.dims[rank] = 1;
            spread.shape.dims[rank] = repeats;
            spread.strides[rank++] = whole->strides[axis] * length;
        }
        if (length > 1) {
            own.shape.dims[rank] = spread.shape.dims[rank] = length;
            own.strides[rank] = part->strides[axis];
            spread.strides[rank++] = whole->strides[axis];
        }
    }
    own.shape.rank = spread.shape.rank = rank;
    *part = own;
    *whole = spread;
}

static const char *tile_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_shape *part = &tensors[node->op->inputs[0]]->shape;
    const ferry_shape *whole = &tensors[node->op->outputs[0]]->shape;
    int32_t rank = 0;
    for (int32_t axis = 0; axis < part->rank; axis++)
        rank += (part->dims[axis] > 1) + (whole->dims[axis] > part->dims[axis]);
    return rank > MAX_AXES ? "repeats along too many axes" : NULL;
}

static void tile_forward(draft *self, const layer *work) {
    (void)work;
    view input = input_view(self, 0), output = output_view(self, 0);
    split_repeats(&input, &output);
    launch_copy(self, input, (sink){output});
}

static void tile_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    sink input = input_derivative(self, work, 0);
    split_repeats(&input.view, &derivative);
    launch_reduce(self, REDUCE_SUM, 1, derivative, input);
}

/* ---- Sums of several tensors, such as the chunks of a loss ---- */

static void sum_forward(draft *self, const layer *work) {
    for (int32_t i = 0; i < work->op->input_count; i++)
        launch_copy(self, input_view(self, i), (sink){output_view(self, 0), i > 0});
}

static void sum_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    for (int32_t i = 0; i < work->op->input_count; i++) {
        sink input = input_derivative(self, work, i);
        if (view_exists(&input.view))
            launch_copy(self, derivative, input);
    }
}

const rule transformer_rules[] = {
    {FERRY_OP_RMS_NORM, "rms_norm", norm_forward, norm_backward, EVERY_INPUT, BIT(0) | BIT(1),
     .weights = BIT(1) | BIT(2), .any_layout = true},
    {FERRY_OP_LAYER_NORM, "layer_norm", norm_forward, norm_backward, EVERY_INPUT, BIT(0) | BIT(1),
     .weights = BIT(1) | BIT(2), .any_layout = true},
    {FERRY_OP_ROPE, "rope", rope_forward, rope_backward, EVERY_INPUT, BIT(1) | BIT(2),
     .any_layout = true, .objects = rope_objection},
    {FERRY_OP_GLU, "glu", glu_forward, glu_backward, EVERY_INPUT, EVERY_INPUT, .any_layout = true},
    {FERRY_OP_TILE, "tile", tile_forward, tile_backward, BIT(0), .any_layout = true,
     .objects = tile_objection},
    {FERRY_OP_ADD_N, "add_n", sum_forward, sum_backward, EVERY_INPUT, .any_layout = true},
    {0},
};
