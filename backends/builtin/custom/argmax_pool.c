/* MediaPipe's MaxPoolingWithArgmax2D, and MaxUnpooling2D, which undoes it. An index is a float, and
 * counts within its window. */
#include "builtin/custom/custom.h"
#include "ferry/graph.h"

#include <string.h>

enum { PADDING_SAME = 1, PADDING_VALID = 2, LONGEST_SIDE = 1024 };

/* The options are the start of LiteRT's TfLitePoolParams, as it lies in memory. */
typedef struct pooling {
    int32_t padding, stride_w, stride_h, filter_w, filter_h, activation;
} pooling;

static pooling pooling_of(const ferry_operator *op) {
    pooling p = {0};
    if (op->custom_option_bytes >= sizeof p)
        memcpy(&p, op->custom_options, sizeof p);
    return p;
}

static ferry_status check_pooling(const ferry_operands *operands, int32_t inputs, int32_t outputs,
                                  ferry_error *error) {
    FERRY_TRY(expect_tensors(operands, inputs, outputs, outputs, error));
    FERRY_TRY(expect_floats(operands, error));
    FERRY_TRY(expect_rank(operands->inputs[0], 4, error));
    const pooling p = pooling_of(operands->op);
    EXPECT(p.stride_h > 0 && p.stride_w > 0 && p.filter_h > 0 && p.filter_w > 0 &&
               p.filter_h <= LONGEST_SIDE && p.filter_w <= LONGEST_SIDE,
           "its options must hold strides, and a window whose sides are from 1 to %d",
           LONGEST_SIDE);
    return FERRY_OK;
}

static int64_t padding_before(size_t whole, size_t pooled, int32_t filter, int32_t stride) {
    int64_t missing = ((int64_t)pooled - 1) * stride + filter - (int64_t)whole;
    return missing > 0 ? missing / 2 : 0;
}

/* Where a pooled pixel's window starts in the whole picture. */
typedef struct window {
    size_t picture;
    int64_t top, left;
} window;

static window window_of(const pooling *p, const operand *whole, const operand *pooled,
                        size_t pixel) {
    const size_t rows = length_of(pooled, 1), columns = length_of(pooled, 2);
    return (window){pixel / columns / rows,
                    (int64_t)(pixel / columns % rows) * p->stride_h -
                        padding_before(length_of(whole, 1), rows, p->filter_h, p->stride_h),
                    (int64_t)(pixel % columns) * p->stride_w -
                        padding_before(length_of(whole, 2), columns, p->filter_w, p->stride_w)};
}

/* The channels at a place in the window; NULL in the padding. */
static float *pixel_in(const operand *whole, const pooling *p, window w, int32_t place) {
    const int64_t row = w.top + place / p->filter_w, column = w.left + place % p->filter_w;
    if (row < 0 || column < 0 || row >= whole->shape.dims[1] || column >= whole->shape.dims[2])
        return NULL;
    size_t pixel = (w.picture * length_of(whole, 1) + (size_t)row) * length_of(whole, 2);
    return (float *)whole->data + (pixel + (size_t)column) * length_of(whole, 3);
}

static int32_t pooled_length(int32_t whole, int32_t filter, int32_t stride, int32_t padding) {
    int32_t starts = padding == PADDING_SAME ? whole : whole - filter + 1;
    return starts > 0 ? (starts - 1) / stride + 1 : 0;
}

static ferry_status infer_pool(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                               ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(check_pooling(operands, 1, 2, error));
    const pooling p = pooling_of(operands->op);
    EXPECT((p.padding == PADDING_SAME || p.padding == PADDING_VALID) && p.activation >= 0 &&
               p.activation <= FERRY_ACTIVATION_RELU6,
           "its options hold an unknown padding or activation");
    ferry_shape shape = operands->inputs[0]->shape;
    shape.dims[1] = pooled_length(shape.dims[1], p.filter_h, p.stride_h, p.padding);
    shape.dims[2] = pooled_length(shape.dims[2], p.filter_w, p.stride_w, p.padding);
    operands->outputs[0]->shape = operands->outputs[1]->shape = shape;
    return FERRY_OK;
}

static ferry_status run_pool(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const pooling p = pooling_of(operands->op);
    const operand x = operand_input(operands, 0), y = operand_output(operands, 0);
    const size_t channels = length_of(&x, 3);
    for (size_t at = 0; at < y.count && !ferry_operands_cancelled(operands); at += channels) {
        float *best = (float *)y.data + at, *index = (float *)operands->output_data[1] + at;
        const window w = window_of(&p, &x, &y, at / channels);
        bool is_first = true;
        for (int32_t place = 0; place < p.filter_h * p.filter_w; place++) {
            const float *from = pixel_in(&x, &p, w, place);
            for (size_t c = 0; from && c < channels; c++)
                if (is_first || from[c] > best[c] || isnan(from[c])) {
                    best[c] = from[c];
                    index[c] = (float)place + 0.1F; /* as in MediaPipe, which truncates it */
                }
            is_first &= !from;
        }
        for (size_t c = 0; p.activation && c < channels; c++)
            best[c] = (float)activate(best[c], (ferry_activation)p.activation);
    }
    return FERRY_OK;
}

static ferry_status infer_unpool(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                                 ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(check_pooling(operands, 2, 1, error));
    const pooling p = pooling_of(operands->op);
    ferry_shape shape = operands->inputs[0]->shape;
    FERRY_TRY(expect_shape(operands->inputs[1], shape, error));
    EXPECT(shape.dims[1] <= INT32_MAX / p.filter_h && shape.dims[2] <= INT32_MAX / p.filter_w,
           "its output would be too large");
    shape.dims[1] *= p.filter_h;
    shape.dims[2] *= p.filter_w;
    operands->outputs[0]->shape = shape;
    return FERRY_OK;
}

static ferry_status run_unpool(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user;
    const pooling p = pooling_of(operands->op);
    const operand x = operand_input(operands, 0), y = operand_output(operands, 0);
    const size_t channels = length_of(&x, 3);
    const float places = (float)(p.filter_h * p.filter_w);
    if (y.count)
        memset(y.data, 0, y.count * sizeof(float));
    for (size_t at = 0; at < x.count && !ferry_operands_cancelled(operands); at += channels) {
        const float *index = (const float *)operands->input_data[1] + at;
        const window w = window_of(&p, &y, &x, at / channels);
        for (size_t c = 0; c < channels; c++) {
            bool is_place = index[c] > -1 && index[c] < places;
            float *to = is_place ? pixel_in(&y, &p, w, (int32_t)index[c]) : NULL;
            if (!to)
                return FAIL(error, FERRY_BAD_DATA,
                            "the index %g is outside its window or the output", index[c]);
            to[c] = ((const float *)x.data)[at + c];
        }
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_argmax_pool = {
    sizeof custom_argmax_pool, "MaxPoolingWithArgmax2D", .infer = infer_pool, .run = run_pool};
const ferry_custom_operator custom_unpool = {sizeof custom_unpool, "MaxUnpooling2D",
                                             .infer = infer_unpool, .run = run_unpool};
