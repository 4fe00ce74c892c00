/* Convolutions, pools and matrix products. */
#include "graph/shapes/rules.h"

#include <math.h>

typedef struct window {
    int32_t taps, stride, dilation;
} window;

static ferry_status check_window(inference *in, window along, int64_t length) {
    REQUIRE(in, along.taps > 0, "the window has a side of %d", along.taps);
    REQUIRE(in, along.stride > 0, "the stride is %d, but must be positive", along.stride);
    REQUIRE(in, along.dilation > 0, "the dilation is %d, but must be positive", along.dilation);
    bool convolves = in->op->type == FERRY_OP_CONV_2D || in->op->type == FERRY_OP_DEPTHWISE_CONV_2D;
    REQUIRE(in,
            (uint32_t)in->params->padding <=
                (convolves ? FERRY_PADDING_EXPLICIT : FERRY_PADDING_VALID),
            "padding %d is unknown", (int)in->params->padding);
    REFUSE_UNLESS(in, (int64_t)along.taps * along.dilation + along.stride + length <= INT32_MAX,
                  FERRY_OVER_LIMIT, "a window of %d with stride %d and dilation %d is too large",
                  along.taps, along.stride, along.dilation);
    return FERRY_OK;
}

static void split_padding(inference *in, int32_t axis, int64_t total) {
    total = total > 0 ? total : 0;
    in->geometry->before[axis] = (int32_t)(total / 2);
    in->geometry->after[axis] = (int32_t)(total - total / 2);
}

/* Kernels may visit all of a margin, so one that no window could span is left to a PAD. */
static ferry_status add_margins(inference *in, int32_t axis, window along, int64_t *length) {
    enum { ALWAYS_TAKEN = 15 };
    const ferry_shape *margins = &in->params->dims;
    int64_t reach = (int64_t)(along.taps - 1) * along.dilation;
    REQUIRE(in, margins->rank == 4, "explicit padding lists %d margins, not 4", margins->rank);
    for (int32_t side = 0; side < 2; side++) {
        int32_t margin = margins->dims[2 * axis - 2 + side];
        REQUIRE(in, margin >= 0 && (margin <= ALWAYS_TAKEN || margin <= reach),
                "a margin of %d does not suit the filter", margin);
        (side ? in->geometry->after : in->geometry->before)[axis] = margin;
        *length += margin;
    }
    return check_window(in, along, *length);
}

/* Counts the window's positions along an axis of `length`, and sets the padding. */
static ferry_status slide(inference *in, int32_t axis, window along, int64_t length,
                          int64_t *positions) {
    FERRY_TRY(check_window(in, along, length));
    bool is_explicit = in->params->padding == FERRY_PADDING_EXPLICIT;
    if (is_explicit)
        FERRY_TRY(add_margins(in, axis, along, &length));
    int64_t extent = (int64_t)(along.taps - 1) * along.dilation + 1;
    int64_t reach =
        length + along.stride - (in->params->padding == FERRY_PADDING_SAME ? 1 : extent);
    REQUIRE(in, reach >= 0, "the window spans %lld on axis %d, but the image only %lld",
            (long long)extent, axis, (long long)length);
    *positions = reach / along.stride;
    if (!is_explicit)
        split_padding(in, axis, *positions ? (*positions - 1) * along.stride + extent - length : 0);
    return FERRY_OK;
}

static ferry_status slide_over_image(inference *in, window down, window across) {
    FERRY_TRY(slide(in, 1, down, in->dims[1], &in->dims[1]));
    return slide(in, 2, across, in->dims[2], &in->dims[2]);
}

static ferry_status check_bias(inference *in, int32_t position, int32_t channels) {
    const ferry_tensor *bias = rule_input(in, position);
    ferry_type type = in->data->type;
    REQUIRE(in, type != FERRY_INT16 || in->data->quantization.zero_points[0] == 0,
            "an int16 input must have a zero point of 0");
    if (!bias)
        return FERRY_OK;
    if (type == FERRY_INT16)
        FERRY_TRY(require_indices(in, bias, "the bias"));
    else
        FERRY_TRY(
            require_type(in, bias, "the bias", tensor_has_scales(in->data) ? FERRY_INT32 : type));
    return require_count(in, bias, "the bias", (size_t)channels);
}

/* Checks input 1 and the bias, and sets the output's channels. */
static ferry_status check_filter(inference *in, int32_t channel_axis, int32_t bias_position) {
    const ferry_tensor *filter = rule_input(in, 1);
    FERRY_TRY(require_rank(in, in->data, "the input", 4, 4));
    FERRY_TRY(require_rank(in, filter, "the filter", 4, 4));
    REQUIRE(in, ferry_tensor_elements(filter) > 0, "the filter is empty");
    REQUIRE(in, in->dims[3] > 0, "the input has no channels");
    FERRY_TRY(require_weights(in, 1, "the filter", channel_axis));
    in->dims[3] = filter->shape.dims[channel_axis];
    return check_bias(in, bias_position, filter->shape.dims[channel_axis]);
}

/* The operator table requires a filter. */
static const int32_t *filter_dims(const inference *in) {
    return in->operands->inputs[1]->shape.dims;
}

static ferry_status slide_filter(inference *in) {
    const int32_t *filter = filter_dims(in);
    const ferry_params *params = in->params;
    return slide_over_image(in, (window){filter[1], params->stride_h, params->dilation_h},
                            (window){filter[2], params->stride_w, params->dilation_w});
}

static ferry_status refuse_channels(inference *in) {
    return FAIL(in->error, FERRY_BAD_MODEL,
                "the filter has %d input channels, but the input has %d", filter_dims(in)[3],
                in->data->shape.dims[3]);
}

ferry_status infer_conv(inference *in) {
    FERRY_TRY(check_filter(in, 0, 2));
    const int32_t *filter = filter_dims(in);
    int32_t channels = in->data->shape.dims[3];
    if (channels % filter[3] != 0)
        return refuse_channels(in);
    REQUIRE(in, filter[0] % (channels / filter[3]) == 0,
            "the filter's %d output channels do not divide into %d groups", filter[0],
            channels / filter[3]);
    return slide_filter(in);
}

ferry_status infer_depthwise_conv(inference *in) {
    FERRY_TRY(check_filter(in, 3, 2));
    const int32_t *filter = filter_dims(in);
    int32_t channels = in->data->shape.dims[3];
    REQUIRE(in, filter[0] == 1, "the filter's first axis has the length %d, not 1", filter[0]);
    REQUIRE(in, filter[3] % channels == 0,
            "the filter's %d channels are not a multiple of the input's %d", filter[3], channels);
    return slide_filter(in);
}

/* The given output must be one that the forward convolution turns into the input. */
static ferry_status spread_to(inference *in, int32_t axis, window along, int64_t length) {
    int64_t positions = 0;
    REQUIRE(in, length > 0, "axis %d of the output has the length %lld", axis, (long long)length);
    FERRY_TRY(slide(in, axis, along, length, &positions));
    /* Without padding, default LiteRT spreads all of an input that does not suit the shape. */
    if (in->op->type == FERRY_OP_TRANSPOSE_CONV && in->params->padding == FERRY_PADDING_VALID &&
        positions > 0) {
        length += (in->dims[axis] - positions) * along.stride;
        positions = in->dims[axis];
        FERRY_TRY(check_window(in, along, length));
    }
    REQUIRE(in, positions == in->dims[axis],
            "an output of %lld on axis %d needs an input of %lld, but the input has %lld",
            (long long)length, axis, (long long)positions, (long long)in->dims[axis]);
    in->dims[axis] = length;
    return FERRY_OK;
}

/* The filter is [depth, height, width, inputs, outputs]. A transposed one swaps the last two. */
ferry_status infer_conv_3d(inference *in) {
    bool transposed = in->op->type == FERRY_OP_CONV_3D_TRANSPOSE;
    const ferry_tensor *filter = in->operands->inputs[1];
    const ferry_params *params = in->params;
    FERRY_TRY(require_rank(in, in->data, "the input", 5, 5));
    FERRY_TRY(require_rank(in, filter, "the filter", 5, 5));
    FERRY_TRY(require_like_data(in, filter, "the filter"));
    REQUIRE(in, ferry_tensor_elements(filter) > 0, "the filter is empty");
    const int32_t *taps = filter->shape.dims;
    REQUIRE(in, taps[transposed ? 4 : 3] == in->dims[4],
            "the filter has %d input channels, but the input has %d", taps[transposed ? 4 : 3],
            in->data->shape.dims[4]);
    int32_t channels = taps[transposed ? 3 : 4];
    in->dims[4] = channels;
    FERRY_TRY(check_bias(in, transposed ? 3 : 2, channels));
    const window windows[] = {{taps[0], params->stride_d, params->dilation_d},
                              {taps[1], params->stride_h, params->dilation_h},
                              {taps[2], params->stride_w, params->dilation_w}};
    int64_t given[5] = {0};
    if (transposed) {
        FERRY_TRY(read_integers(in, 0, "the output's shape", 5, given));
        REQUIRE(in, given[0] == in->dims[0] && given[4] == channels,
                "the output's shape must have a batch of %d and %d channels",
                in->data->shape.dims[0], channels);
    }
    for (int32_t axis = 1; axis <= 3; axis++)
        FERRY_TRY(transposed ? spread_to(in, axis, windows[axis - 1], given[axis])
                             : slide(in, axis, windows[axis - 1], in->dims[axis], &in->dims[axis]));
    return FERRY_OK;
}

/* MediaPipe's rule, for its operator that has no output shape. Under SAME it gives input * stride
 * only where the stride divides the input. */
static ferry_status spread(inference *in, int32_t axis, window along) {
    int64_t last = in->dims[axis] - 1;
    FERRY_TRY(check_window(in, along, 0));
    FERRY_TRY(check_window(in, along, last * along.stride));
    if (in->params->padding == FERRY_PADDING_SAME)
        split_padding(in, axis, along.taps - last % along.stride - 1);
    in->dims[axis] =
        last * along.stride + along.taps - in->geometry->before[axis] - in->geometry->after[axis];
    return FERRY_OK;
}

ferry_status infer_transpose_conv(inference *in) {
    FERRY_TRY(check_filter(in, 0, 3));
    const int32_t *filter = filter_dims(in);
    if (filter[3] != in->data->shape.dims[3])
        return refuse_channels(in);
    REQUIRE(in, in->dims[1] > 0 && in->dims[2] > 0, "the input has no pixels");
    window down = {filter[1], in->params->stride_h, 1};
    window across = {filter[2], in->params->stride_w, 1};
    if (!rule_input(in, 0)) {
        FERRY_TRY(spread(in, 1, down));
        return spread(in, 2, across);
    }
    int64_t wanted[4] = {0};
    FERRY_TRY(read_integers(in, 0, "the output shape", 4, wanted));
    REQUIRE(in, wanted[3] == filter[0], "the output shape has %lld channels, but the filter has %d",
            (long long)wanted[3], filter[0]);
    FERRY_TRY(spread_to(in, 1, down, wanted[1]));
    return spread_to(in, 2, across, wanted[2]);
}

ferry_status infer_pool(inference *in) {
    const ferry_params *params = in->params;
    FERRY_TRY(require_rank(in, in->data, "the input", 4, 4));
    return slide_over_image(in, (window){params->filter_h, params->stride_h, 1},
                            (window){params->filter_w, params->stride_w, 1});
}

ferry_status infer_fully_connected(inference *in) {
    const ferry_tensor *weights = rule_input(in, 1);
    FERRY_TRY(require_rank(in, in->data, "the input", 1, FERRY_MAX_RANK));
    FERRY_TRY(require_rank(in, weights, "the weight matrix", 2, 2));
    REQUIRE(in, ferry_tensor_elements(weights) > 0, "the weight matrix is empty");
    FERRY_TRY(require_weights(in, 1, "the weight matrix", 0));
    FERRY_TRY(check_bias(in, 2, weights->shape.dims[0]));
    int32_t depth = weights->shape.dims[1];
    int64_t elements = (int64_t)ferry_tensor_elements(in->data);
    REQUIRE(in, in->params->keep_dims ? in->dims[in->rank - 1] == depth : elements % depth == 0,
            "the weights take rows of %d, but the input has the shape %s", depth,
            shape_text(&in->data->shape).text);
    if (!in->params->keep_dims) {
        in->rank = 2;
        in->dims[0] = elements / depth;
    }
    in->dims[in->rank - 1] = weights->shape.dims[0];
    return FERRY_OK;
}

ferry_status infer_batch_matmul(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the first input", 2, FERRY_MAX_RANK));
    FERRY_TRY(require_rank(in, rule_input(in, 1), "the second input", 2, FERRY_MAX_RANK));
    ferry_shape left = in->data->shape;
    ferry_shape right = rule_input(in, 1)->shape;
    left.rank -= 2;
    right.rank -= 2;
    const int32_t *a = left.dims + left.rank;
    const int32_t *b = right.dims + right.rank;
    bool adjoint_x = in->params->adjoint_x;
    bool adjoint_y = in->params->adjoint_y;
    if (tensor_kind(in->data) != KIND_INTEGER)
        FERRY_TRY(require_weights(in, 1, "the second input", right.rank + !adjoint_y));
    REQUIRE(in, a[!adjoint_x] == b[adjoint_y],
            "the first matrix has %d columns, but the second has %d rows", a[!adjoint_x],
            b[adjoint_y]);
    FERRY_TRY(output_broadcast(in, &left, &right));
    FERRY_TRY(output_insert(in, in->rank, a[adjoint_x]));
    return output_insert(in, in->rank, b[!adjoint_y]);
}

/* 1 past the first axis. */
static int32_t from_end(const ferry_tensor *tensor, int32_t back) {
    return back <= tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - back] : 1;
}

static ferry_status stack_heads(inference *in) {
    static const char *const roles[] = {"the queries", "the keys", "the values"};
    const ferry_tensor *const *inputs = in->operands->inputs;
    for (int32_t i = 0; i < 3; i++) {
        FERRY_TRY(require_type(in, inputs[i], roles[i], FERRY_FLOAT32));
        FERRY_TRY(require_rank(in, inputs[i], roles[i], 2, FERRY_MAX_RANK));
        REQUIRE(in, ferry_tensor_elements(inputs[i]) > 0, "%s are empty", roles[i]);
        in->rank = inputs[i]->shape.rank > in->rank ? inputs[i]->shape.rank : in->rank;
    }
    for (int32_t back = 3; back <= in->rank; back++) {
        int32_t longest = 1;
        for (int32_t i = 0; i < 3; i++)
            longest = from_end(inputs[i], back) > longest ? from_end(inputs[i], back) : longest;
        for (int32_t i = 0; i < 3; i++)
            REQUIRE(in, longest % from_end(inputs[i], back) == 0, "%d heads cannot share %d of %s",
                    longest, from_end(inputs[i], back), roles[i]);
        in->dims[in->rank - back] = longest;
    }
    return FERRY_OK;
}

ferry_status infer_attention(inference *in) {
    const ferry_params *params = in->params;
    const ferry_tensor *q = in->data, *k = rule_input(in, 1), *v = rule_input(in, 2);
    const ferry_tensor *mask = rule_input(in, 3);
    FERRY_TRY(stack_heads(in));
    REQUIRE(in, params->alpha > 0 && params->beta > 0 && isnormal(params->alpha * params->beta),
            "its factors %g and %g must be positive and finite", params->alpha, params->beta);
    REQUIRE(in, params->cell_clip >= 0 && isfinite(params->cell_clip),
            "its cap %g must be finite, and not negative", params->cell_clip);
    int32_t keys = from_end(k, 2 - params->adjoint_x);
    REQUIRE(in,
            from_end(k, 1 + params->adjoint_x) == from_end(q, 1) &&
                from_end(v, 2 - params->adjoint_y) == keys,
            "queries of %s, keys of %s and values of %s do not fit", shape_text(&q->shape).text,
            shape_text(&k->shape).text, shape_text(&v->shape).text);
    in->dims[in->rank - 2] = from_end(q, 2);
    in->dims[in->rank - 1] = keys;
    if (mask) {
        if (mask->type != FERRY_BOOL)
            FERRY_TRY(require_type(in, mask, "the mask", FERRY_FLOAT32));
        FERRY_TRY(require_rank(in, mask, "the mask", 0, in->rank));
        for (int32_t back = 1; back <= in->rank; back++)
            REQUIRE(in,
                    from_end(mask, back) == 1 || from_end(mask, back) == in->dims[in->rank - back],
                    "a mask of %s does not fit the scores", shape_text(&mask->shape).text);
    }
    in->dims[in->rank - 1] = from_end(v, 1 + params->adjoint_y);
    return FERRY_OK;
}
