/* Convolutions, transposed convolutions and their derivatives, all as products. */
#include "opencl/operators/rules.h"
#include "opencl/steps/product.h"

enum { N, H, W, C, MAX_PHASES = 1024 };

/* A convolution from a wide image to a narrow one. A transposed one goes the other way. */
typedef struct convolution {
    view wide, narrow;
    view filter; /* narrow channels, rows, columns, and the wide channels of one group */
    int groups;
    int strides[3], dilations[3], before[3]; /* by H and W */
    bool is_trained;
    chain then;
} convolution;

static convolution describe(draft *self, const layer *work, view input, view output) {
    const ferry_params *params = &work->op->params;
    convolution made = {
        .wide = input,
        .narrow = output,
        .filter = input_view(self, 1),
        .strides = {0, params->stride_h, params->stride_w},
        .dilations = {0, params->dilation_h, params->dilation_w},
        .before = {0, work->op->geometry.before[1], work->op->geometry.before[2]},
        .is_trained = work->backward || self->step.node->differentiated,
    };
    if (work->op->type == FERRY_OP_TRANSPOSE_CONV) {
        view stored = made.filter;
        made.wide = output;
        made.narrow = input;
        made.dilations[H] = made.dilations[W] = 1;
        made.filter.shape.dims[N] = stored.shape.dims[C];
        made.filter.shape.dims[C] = stored.shape.dims[N];
        made.filter.strides[N] = stored.strides[C];
        made.filter.strides[C] = stored.strides[N];
    }
    made.groups = made.wide.shape.dims[C] / made.filter.shape.dims[C];
    return made;
}

static strides3 pixel_strides(const view *image) {
    return (strides3){image->strides[N], image->strides[H], image->strides[W]};
}

static radix pixel_radix(const view *image) {
    return make_radix(image->shape.dims[H], image->shape.dims[W]);
}

static int pixel_count(const view *image) {
    return view_elements(image) / image->shape.dims[C];
}

static strides3 group_strides(const convolution *conv, const view *tensor, int axis) {
    return (strides3){tensor->shape.dims[axis] / conv->groups * tensor->strides[axis]};
}

static strides3 tap_strides(const view *filter) {
    return (strides3){filter->strides[H], filter->strides[W], filter->strides[C]};
}

/* The windows of the wide image as a product's b: a filter's taps by the narrow image's pixels. */
static product windows_of(const convolution *conv) {
    const view *wide = &conv->wide;
    const int32_t *taps = conv->filter.shape.dims;
    product made = {
        .b = wide->region, .bias = NO_REGION, .repeatable = conv->is_trained, .then = conv->then};
    made.params = (product_params){
        .rows = taps[N] / conv->groups,
        .columns = pixel_count(&conv->narrow),
        .depth = taps[H] * taps[W] * taps[C],
        .batches = conv->groups,
        .row_radix = make_radix(1, 1),
        .column_radix = pixel_radix(&conv->narrow),
        .depth_radix = make_radix(taps[W], taps[C]),
        .batch_radix = make_radix(1, 1),
        .b_start = -conv->before[H] * wide->strides[H] - conv->before[W] * wide->strides[W],
        .b_depth = {conv->dilations[H] * wide->strides[H], conv->dilations[W] * wide->strides[W],
                    wide->strides[C]},
        .b_column = {wide->strides[N], conv->strides[H] * wide->strides[H],
                     conv->strides[W] * wide->strides[W]},
        .b_batch = group_strides(conv, wide, C),
        .y_start = -conv->before[H],
        .x_start = -conv->before[W],
        .height = wide->shape.dims[H],
        .width = wide->shape.dims[W],
        .y_depth = {.outer = conv->dilations[H]},
        .x_depth = {.middle = conv->dilations[W]},
        .y_column = {.middle = conv->strides[H]},
        .x_column = {.inner = conv->strides[W]},
    };
    return made;
}

static void launch_narrowing(draft *self, const convolution *conv, region bias, region residual,
                             epilogue after) {
    product made = windows_of(conv);
    product_params *p = &made.params;
    made.a = conv->filter.region;
    p->a_row = (strides3){conv->filter.strides[N]};
    p->a_depth = tap_strides(&conv->filter);
    p->a_batch = group_strides(conv, &conv->filter, N);
    made.c = conv->narrow.region;
    p->c_row = (strides3){conv->narrow.strides[C]};
    p->c_column = pixel_strides(&conv->narrow);
    p->c_batch = group_strides(conv, &conv->narrow, C);
    made.bias = bias;
    made.residual = residual;
    p->bias_row = 1;
    p->bias_batch = p->rows;
    p->after = after;
    /* One pixel that no padding touches is a plain matrix product, as in squeeze-and-excite. */
    if (p->height * p->width == 1 && p->depth == conv->filter.shape.dims[C] && !p->y_start &&
        !p->x_start && p->columns == conv->wide.shape.dims[N])
        p->height = 0;
    launch_product(self, made);
}

#define SWAP(type, a, b)                                                                           \
    do {                                                                                           \
        type swapped = (a);                                                                        \
        (a) = (b);                                                                                 \
        (b) = swapped;                                                                             \
    } while (0)

/* The same windows, with the sum running over the pixels. */
static void launch_filter_gradient(draft *self, const convolution *conv, sink gradient) {
    product made = windows_of(conv);
    product_params *p = &made.params;
    SWAP(int, p->columns, p->depth);
    SWAP(radix, p->column_radix, p->depth_radix);
    SWAP(strides3, p->b_column, p->b_depth);
    SWAP(strides3, p->y_column, p->y_depth);
    SWAP(strides3, p->x_column, p->x_depth);
    made.a = conv->narrow.region;
    p->a_row = (strides3){conv->narrow.strides[C]};
    p->a_depth = pixel_strides(&conv->narrow);
    p->a_batch = group_strides(conv, &conv->narrow, C);
    made.c = gradient.view.region;
    p->c_row = (strides3){conv->filter.strides[N]};
    p->c_column = tap_strides(&conv->filter);
    p->c_batch = group_strides(conv, &conv->filter, N);
    made.residual = gradient.accumulate ? made.c : NO_REGION;
    p->after = clamping(FERRY_ACTIVATION_NONE);
    launch_product(self, made);
}

/* Along one axis, the wide pixels `stride` apart all meet the same, evenly spaced, taps. */
typedef struct phase {
    view wide, filter;
    int narrow_start[3], narrow_step[3]; /* the narrow pixel of the first tap, and of the next */
} phase;

static void enter_phase(const convolution *conv, int axis, int offset, phase *self) {
    int stride = conv->strides[axis], dilation = conv->dilations[axis];
    int taps = conv->filter.shape.dims[axis], reach = offset + conv->before[axis];
    int first = 0, spacing = 1;
    while (first < taps && (reach - first * dilation) % stride != 0)
        first++;
    while ((int64_t)spacing * dilation % stride != 0)
        spacing++;
    int count = (int)divide_up(taps - first, spacing);
    self->filter = view_range(self->filter, axis, first, count, spacing);
    self->wide = view_range(self->wide, axis, offset,
                            (int)divide_up(conv->wide.shape.dims[axis] - offset, stride), stride);
    self->narrow_start[axis] = count ? (reach - first * dilation) / stride : 0;
    self->narrow_step[axis] = count > 1 ? -spacing * dilation / stride : 0;
}

static product_params phase_params(const convolution *conv, const phase *part) {
    const view *narrow = &conv->narrow, *filter = &part->filter;
    int channels = filter->shape.dims[N] / conv->groups;
    return (product_params){
        .rows = filter->shape.dims[C],
        .columns = pixel_count(&part->wide),
        .depth = filter->shape.dims[H] * filter->shape.dims[W] * channels,
        .batches = conv->groups,
        .row_radix = make_radix(1, 1),
        .column_radix = pixel_radix(&part->wide),
        .depth_radix = make_radix(filter->shape.dims[W], channels),
        .batch_radix = make_radix(1, 1),
        .a_start = filter->start,
        .a_row = {filter->strides[C]},
        .a_depth = {filter->strides[H], filter->strides[W], filter->strides[N]},
        .a_batch = group_strides(conv, filter, N),
        .b_start =
            part->narrow_start[H] * narrow->strides[H] + part->narrow_start[W] * narrow->strides[W],
        .b_depth = {part->narrow_step[H] * narrow->strides[H],
                    part->narrow_step[W] * narrow->strides[W], narrow->strides[C]},
        .b_column = pixel_strides(narrow),
        .b_batch = group_strides(conv, narrow, C),
        .c_start = part->wide.start,
        .c_row = {part->wide.strides[C]},
        .c_column = pixel_strides(&part->wide),
        .c_batch = group_strides(conv, &part->wide, C),
        .y_start = part->narrow_start[H],
        .x_start = part->narrow_start[W],
        .height = narrow->shape.dims[H],
        .width = narrow->shape.dims[W],
        .y_depth = {.outer = part->narrow_step[H]},
        .x_depth = {.middle = part->narrow_step[W]},
        .y_column = {.middle = 1},
        .x_column = {.inner = 1},
        .bias_row = 1,
    };
}

/* A product for each phase, so that none multiplies by the zeros between the strides. */
static void launch_widening(draft *self, const convolution *conv, region bias, region residual,
                            epilogue after) {
    for (int y = 0; y < conv->strides[H] && y < conv->wide.shape.dims[H]; y++)
        for (int x = 0; x < conv->strides[W] && x < conv->wide.shape.dims[W]; x++) {
            phase part = {conv->wide, conv->filter};
            enter_phase(conv, H, y, &part);
            enter_phase(conv, W, x, &part);
            product made = {
                phase_params(conv, &part), conv->filter.region, conv->narrow.region, bias, residual,
                conv->wide.region,         conv->is_trained,    conv->then};
            made.params.after = after;
            launch_product(self, made);
        }
}

static void forward(draft *self, const layer *work) {
    bool transposed = work->op->type == FERRY_OP_TRANSPOSE_CONV;
    fours_work all =
        as_fours_work(self, work, tensor_view(self, work->input), tensor_view(self, work->output));
    if (!transposed && chooses_fours_convolution(self, &all)) {
        launch_fours_convolution(self, &all);
        return;
    }
    convolution conv = describe(self, work, all.input, all.output);
    conv.then = all.then;
    (transposed ? launch_widening : launch_narrowing)(self, &conv, all.bias, all.residual,
                                                      work->after);
}

static void backward(draft *self, const layer *work) {
    bool transposed = work->op->type == FERRY_OP_TRANSPOSE_CONV;
    view derivative = output_derivative(self, work, 0);
    sink input = input_derivative(self, work, 0);
    sink filter = input_derivative(self, work, 1);
    if (view_exists(&input.view)) {
        convolution conv = describe(self, work, input.view, derivative);
        (transposed ? launch_narrowing : launch_widening)(
            self, &conv, NO_REGION, input.accumulate ? input.view.region : NO_REGION,
            clamping(FERRY_ACTIVATION_NONE));
    }
    if (view_exists(&filter.view)) {
        convolution conv = describe(self, work, tensor_view(self, work->input), derivative);
        launch_filter_gradient(self, &conv, filter);
    }
    launch_bias_gradient(self, derivative, input_derivative(self, work, 2));
}

static const char *objects(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    bool widens = op->type == FERRY_OP_TRANSPOSE_CONV || node->differentiated & BIT(0);
    if (widens && (int64_t)op->params.stride_h * op->params.stride_w > MAX_PHASES)
        return "takes no stride that long";
    return window_objection(node, tensors);
}

const rule convolution_rules[] = {
    {FERRY_OP_CONV_2D, "convolution", forward, backward, EVERY_INPUT, BIT(0) | BIT(1),
     .weights = BIT(1) | BIT(2), .fuses = true, .chains = true, .objects = objects},
    {FERRY_OP_TRANSPOSE_CONV, "transposed_convolution", forward, backward, ~BIT(3), BIT(0) | BIT(1),
     .weights = BIT(1) | BIT(2), .fuses = true, .chains = true, .objects = objects},
    {0},
};
