#include "reference/product.h"
#include "reference/walk.h"

static size_t pixel_index(const operand *image, size_t first, int64_t row, int64_t column) {
    return ((first * length_of(image, 1) + (size_t)row) * length_of(image, 2) + (size_t)column) *
           length_of(image, 3);
}

/* The place on an axis of the input that a tap joins to a place of the output; -1 if none. */
static int64_t source_of(const kernel_call *call, int32_t axis, int64_t place, int64_t tap) {
    const ferry_params *params = call->params;
    int64_t stride = axis == 1 ? params->stride_h : params->stride_w;
    int64_t dilation = axis == 1 ? params->dilation_h : params->dilation_w;
    int64_t before = call->geometry->before[axis];
    int64_t source = place * stride + tap * dilation - before;
    if (call->type == FERRY_OP_TRANSPOSE_CONV) {
        int64_t spread = place + before - tap;
        source = spread % stride == 0 ? spread / stride : -1;
    }
    return source >= 0 && source < call->x.shape.dims[axis] ? source : -1;
}

static void convolve(const product *p) {
    const kernel_call *call = p->call;
    bool depthwise = call->type == FERRY_OP_DEPTHWISE_CONV_2D;
    size_t depth = depthwise ? 1 : length_of(&p->weights, 3);
    size_t channels_per_group = length_of(&call->y, 3) / (length_of(&p->x, 3) / depth);
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        size_t channel = (size_t)w.at[3];
        size_t first_input = channel / channels_per_group * depth;
        operand filter = operand_channel(&p->weights, channel);
        double sum = 0;
        for (int64_t down = 0; down < filter.shape.dims[1] && goes_on(call); down++) {
            int64_t row = source_of(call, 1, w.at[1], down);
            for (int64_t across = 0; row >= 0 && across < filter.shape.dims[2]; across++) {
                int64_t column = source_of(call, 2, w.at[2], across);
                if (column < 0)
                    continue;
                size_t input = pixel_index(&p->x, (size_t)w.at[0], row, column) + first_input;
                size_t weight = depthwise ? pixel_index(&filter, 0, down, across) + channel
                                          : pixel_index(&filter, channel, down, across);
                sum += dot((line){&p->x, input, 1}, (line){&filter, weight, 1}, depth);
            }
        }
        product_store(p, &filter, channel, w.index, sum);
    }
}

/* A pointwise convolution is a matrix product, so each pixel is rounded by itself, as a row is. */
ferry_status reference_conv(const kernel_call *call) {
    product p = product_begin(call, 2);
    bool pointwise = call->type == FERRY_OP_CONV_2D && shape_span(&p.weights.shape, 1, 3) == 1 &&
                     call->params->stride_h == 1 && call->params->stride_w == 1;
    product_round_input(&p, shape_span(&p.x.shape, pointwise ? 3 : 1, 4), 1);
    convolve(&p);
    return FERRY_OK;
}

ferry_status reference_transpose_conv(const kernel_call *call) {
    product p = product_begin(call, 3);
    product_round_input(&p, shape_span(&p.x.shape, 1, 4), 1);
    convolve(&p);
    return FERRY_OK;
}
