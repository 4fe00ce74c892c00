/* MediaPipe's TransformTensorBilinear, in version 2, and Resampler. Both read a picture between its
 * pixels: the first where a matrix takes each pixel's centre, the second at listed points. */
#include "builtin/custom/custom.h"
#include "ferry/graph.h"

#include <string.h>

/* What lies around the picture is zero. */
static void sample(const operand *pictures, size_t picture, float x, float y, float *to) {
    const size_t height = length_of(pictures, 1), width = length_of(pictures, 2);
    const size_t channels = length_of(pictures, 3);
    memset(to, 0, channels * sizeof *to);
    for (int corner = 0; corner < 4; corner++) {
        const double column = floor((double)x) + (corner & 1);
        const double row = floor((double)y) + (corner >> 1);
        if (!(column >= 0 && row >= 0 && column < (double)width && row < (double)height))
            continue;
        const float weight = (float)((1 - fabs(x - column)) * (1 - fabs(y - row)));
        const float *from = (const float *)pictures->data +
                            ((picture * height + (size_t)row) * width + (size_t)column) * channels;
        for (size_t c = 0; c < channels; c++)
            to[c] += weight * from[c];
    }
}

static ferry_status infer_transform(void *user, const ferry_operands *operands,
                                    size_t *scratch_bytes, ferry_error *error) {
    (void)user, (void)scratch_bytes;
    const ferry_operator *op = operands->op;
    FERRY_TRY(expect_arity(operands, 2, 1, 1, error));
    FERRY_TRY(expect_floats(operands, error));
    FERRY_TRY(expect_rank(operands->inputs[0], 4, error));
    FERRY_TRY(expect_option(op, "output_height", 1, INT32_MAX, error));
    FERRY_TRY(expect_option(op, "output_width", 1, INT32_MAX, error));
    ferry_shape shape = operands->inputs[0]->shape;
    shape.dims[1] = (int32_t)attribute_number(op, "output_height", 0);
    shape.dims[2] = (int32_t)attribute_number(op, "output_width", 0);
    operands->outputs[0]->shape = shape;
    return expect_shape(operands->inputs[1], FERRY_SHAPE(shape.dims[0], 4, 4), error);
}

static ferry_status run_transform(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const operand from = operand_input(operands, 0), to = operand_output(operands, 0);
    const size_t rows = length_of(&to, 1), columns = length_of(&to, 2);
    const size_t channels = length_of(&to, 3);
    const float bottom = (float)from.shape.dims[1] - 1, right = (float)from.shape.dims[2] - 1;
    for (size_t i = 0; i * channels < to.count && !ferry_operands_cancelled(operands); i++) {
        const size_t picture = i / columns / rows, row = i / columns % rows;
        const float *m = (const float *)operands->input_data[1] + picture * 16;
        const float u = (float)(i % columns) + 0.5F, v = (float)row + 0.5F;
        const float x = m[0] * u + m[1] * v + m[3] - 0.5F, y = m[4] * u + m[5] * v + m[7] - 0.5F;
        /* Past the outermost centres it gives zero at once, where Resampler fades out. */
        const bool is_inside = x >= 0 && y >= 0 && x <= right && y <= bottom;
        sample(&from, picture, is_inside ? x : NAN, y, (float *)to.data + i * channels);
    }
    return FERRY_OK;
}

static ferry_status infer_resampler(void *user, const ferry_operands *operands,
                                    size_t *scratch_bytes, ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(expect_tensors(operands, 2, 1, 1, error));
    FERRY_TRY(expect_floats(operands, error));
    FERRY_TRY(expect_rank(operands->inputs[0], 4, error));
    ferry_shape shape = operands->outputs[0]->shape = operands->inputs[0]->shape;
    shape.dims[3] = 2;
    return expect_shape(operands->inputs[1], shape, error);
}

static ferry_status run_resampler(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const operand from = operand_input(operands, 0);
    const size_t area = length_of(&from, 1) * length_of(&from, 2), channels = length_of(&from, 3);
    const float *points = operands->input_data[1];
    for (size_t i = 0; i * channels < from.count && !ferry_operands_cancelled(operands); i++)
        sample(&from, i / area, points[2 * i], points[2 * i + 1],
               (float *)operands->output_data[0] + i * channels);
    return FERRY_OK;
}

const ferry_custom_operator custom_transform_tensor = {
    sizeof custom_transform_tensor, "TransformTensorBilinear", .infer = infer_transform,
    .run = run_transform};
const ferry_custom_operator custom_resampler = {sizeof custom_resampler, "Resampler",
                                                .infer = infer_resampler, .run = run_resampler};
