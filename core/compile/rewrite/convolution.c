/* Convolutions that a converter has taken apart: the padding before one, and the moves between
 * space and batch that stand for a dilation. */
#include "compile/rewrite/rule.h"

#include "graph/elements.h"

static int32_t add_convolution(rewriting *self, const ferry_operator *conv, int32_t image,
                               ferry_params params, ferry_shape margins) {
    params.padding = FERRY_PADDING_EXPLICIT;
    params.dims = margins;
    self->named = conv;
    return rewrite_add(self, conv->type,
                       FERRY_LIST(image, conv->inputs[1], ferry_operator_input(conv, 2)), &params);
}

/* Its input is rounded to a grid that depends on which pixels come together. */
static bool is_dynamic_range(const rewriting *self, const ferry_operator *conv) {
    return rewrite_is_float(self, conv->inputs[0]) && !rewrite_is_float(self, conv->inputs[1]);
}

static const ferry_operator *zero_padding(const rewriting *self, int32_t padded) {
    const ferry_operator *pad = rewrite_source(self, padded);
    if (!pad || (pad->type != FERRY_OP_PAD && pad->type != FERRY_OP_PADV2))
        return NULL;
    int32_t filler = ferry_operator_input(pad, 2);
    float number = 0;
    bool is_zero = filler < 0 || (rewrite_scalar(self, filler, &number) && number == 0);
    return is_zero && rewrite_same_encoding(self, pad->inputs[0], padded) ? pad : NULL;
}

/* A sequence is an image of one line, which runs along `axis`. */
static ferry_shape as_image(const ferry_shape *shape, int32_t axis) {
    if (shape->rank == 4)
        return *shape;
    const int32_t *dims = shape->dims;
    return FERRY_SHAPE(dims[0], axis == 1 ? dims[1] : 1, axis == 2 ? dims[1] : 1, dims[2]);
}

static bool is_same_image(const rewriting *self, int32_t moved, int32_t image, int32_t axis) {
    ferry_shape seen = as_image(rewrite_shape(self, moved), axis);
    return ferry_shape_equal(&seen, rewrite_shape(self, image)) &&
           rewrite_same_encoding(self, moved, image);
}

/* The axis along which a sequence would run in the convolution's input. */
static int32_t line_axis(const rewriting *self, const ferry_operator *conv) {
    return rewrite_shape(self, conv->inputs[0])->dims[1] == 1 ? 2 : 1;
}

bool rewrite_padding(rewriting *self) {
    const ferry_operator *conv = self->root;
    int32_t padded = rewrite_base(self, conv->inputs[0]);
    const ferry_operator *pad = zero_padding(self, padded);
    const int32_t *filter = rewrite_shape(self, conv->inputs[1])->dims;
    int32_t rank = rewrite_shape(self, padded)->rank;
    int32_t line = line_axis(self, conv);
    if (!pad || rank < 3 || rank > 4 || !is_same_image(self, padded, conv->inputs[0], line) ||
        (is_dynamic_range(self, conv) && filter[1] == 1 && filter[2] == 1))
        return false;
    const ferry_geometry *outer = &pad->geometry;
    const ferry_geometry *inner = &conv->geometry;
    if (outer->before[0] || outer->after[0] || outer->before[rank - 1] || outer->after[rank - 1])
        return false;
    ferry_shape margins =
        FERRY_SHAPE(inner->before[1], inner->after[1], inner->before[2], inner->after[2]);
    for (int32_t axis = 1; axis < rank - 1; axis++) {
        ptrdiff_t own = rank == 4 ? axis : line;
        margins.dims[2 * own - 2] += outer->before[axis];
        margins.dims[2 * own - 1] += outer->after[axis];
    }
    int32_t source = pad->inputs[0];
    int32_t image = rewrite_reshape(self, source, as_image(rewrite_shape(self, source), line));
    add_convolution(self, conv, image, conv->params, margins);
    return true;
}

static int64_t block_length(const rewriting *self, const ferry_operator *move, int32_t axis) {
    const ferry_tensor *block = rewrite_tensor(self, move->inputs[1]);
    return element_integer(block->type, block->data, (size_t)axis - 1);
}

static bool is_plain_convolution(const rewriting *self, const ferry_operator *conv) {
    if (!conv || (conv->type != FERRY_OP_CONV_2D && conv->type != FERRY_OP_DEPTHWISE_CONV_2D))
        return false;
    const ferry_params *params = &conv->params;
    return params->padding == FERRY_PADDING_VALID && params->stride_h == 1 &&
           params->stride_w == 1 && params->dilation_h == 1 && params->dilation_w == 1 &&
           !is_dynamic_range(self, conv);
}

bool rewrite_dilation(rewriting *self) {
    const ferry_operator *gather = self->root;
    const ferry_operator *conv = rewrite_source(self, rewrite_base(self, gather->inputs[0]));
    if (!is_plain_convolution(self, conv))
        return false;
    const ferry_operator *spread =
        rewrite_made_by(self, rewrite_base(self, conv->inputs[0]), FERRY_OP_SPACE_TO_BATCH_ND);
    const ferry_shape *result = rewrite_shape(self, gather->outputs[0]);
    if (!spread || rewrite_shape(self, spread->inputs[0])->rank != result->rank)
        return false;
    int32_t source = spread->inputs[0];
    int32_t line = line_axis(self, conv);
    if (!is_same_image(self, spread->outputs[0], conv->inputs[0], line) ||
        !is_same_image(self, gather->inputs[0], conv->outputs[0], line) ||
        !rewrite_same_encoding(self, source, spread->outputs[0]) ||
        !rewrite_same_encoding(self, gather->inputs[0], gather->outputs[0]))
        return false;
    ferry_params params = conv->params;
    ferry_shape margins = {4, {0}};
    for (int32_t axis = 1; axis < result->rank - 1; axis++) {
        int32_t own = result->rank == 4 ? axis : line;
        int64_t dilation = block_length(self, spread, axis);
        int64_t reach = (rewrite_shape(self, conv->inputs[1])->dims[own] - 1) * dilation;
        int64_t before = (int64_t)spread->geometry.before[axis] - gather->geometry.before[axis];
        int64_t after =
            result->dims[axis] + reach - rewrite_shape(self, source)->dims[axis] - before;
        if (dilation != block_length(self, gather, axis) || before < 0 || after < 0 ||
            after > INT32_MAX)
            return false;
        *(own == 1 ? &params.dilation_h : &params.dilation_w) = (int32_t)dilation;
        margins.dims[2 * (ptrdiff_t)own - 2] = (int32_t)before;
        margins.dims[2 * (ptrdiff_t)own - 1] = (int32_t)after;
    }
    int32_t image = rewrite_reshape(self, source, as_image(rewrite_shape(self, source), line));
    add_convolution(self, conv, image, params, margins);
    return true;
}
