/* FusedBatchNormV3. In training it takes the batch's own mean and variance instead of its inputs'.
 * Any outputs after the first get the mean and the variance, in turn. */
#include "builtin/custom/custom.h"

#include <string.h>

enum { SCALE = 1, OFFSET, MEAN, VARIANCE, INPUT_COUNT };

static bool is_training(const ferry_operator *op) {
    return attribute_number(op, "is_training", 0) != 0;
}

static int32_t channel_axis(const ferry_operator *op) {
    return strcmp(attribute_text(op, "data_format", "NHWC"), "NCHW") == 0 ? 1 : 3;
}

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user, (void)scratch_bytes;
    const ferry_operator *op = operands->op;
    FERRY_TRY(expect_arity(operands, INPUT_COUNT, 1, 6, error));
    const ferry_shape *shape = &operands->inputs[0]->shape;
    const char *format = attribute_text(op, "data_format", "NHWC");
    EXPECT(channel_axis(op) == 1 || strcmp(format, "NHWC") == 0, "the format \"%.20s\" is unknown",
           format);
    EXPECT(shape->rank == 4, "the input has the shape %s, but must have rank 4",
           shape_text(shape).text);
    int32_t channels = shape->dims[channel_axis(op)];
    for (int32_t i = SCALE; i < (is_training(op) ? MEAN : INPUT_COUNT); i++)
        EXPECT(ferry_tensor_elements(operands->inputs[i]) == (size_t)channels,
               "input %d must have a value for each of the %d channels", i, channels);
    for (int32_t i = 0; i < op->output_count; i++)
        operands->outputs[i]->shape = i ? (ferry_shape){1, {channels}} : *shape;
    return expect_floats(operands, error);
}

/* A channel's elements lie in runs of `run_length`, one in every `period`. */
typedef struct channel {
    size_t first, count, run_length, period;
} channel;

static size_t element_of(channel c, size_t i) {
    return c.first + i / c.run_length * c.period + i % c.run_length;
}

static void measure(const float *x, channel c, double *mean, double *variance) {
    *mean = *variance = 0;
    for (size_t i = 0; i < c.count; i++)
        *mean += x[element_of(c, i)] / (double)c.count;
    for (size_t i = 0; i < c.count; i++)
        *variance += pow(x[element_of(c, i)] - *mean, 2) / (double)c.count;
}

static double parameter(const ferry_operands *operands, int32_t position, size_t index) {
    return ((const float *)operands->input_data[position])[index];
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const ferry_operator *op = operands->op;
    const ferry_shape *shape = &operands->inputs[0]->shape;
    const float *x = operands->input_data[0];
    float *y = operands->output_data[0];
    bool training = is_training(op);
    double epsilon = attribute_number(op, "epsilon", 1e-4);
    size_t channels = (size_t)shape->dims[channel_axis(op)];
    size_t inner = shape_span(shape, channel_axis(op) + 1, shape->rank);
    for (size_t index = 0; index < channels && !ferry_operands_cancelled(operands); index++) {
        channel c = {index * inner, ferry_shape_elements(shape) / channels, inner,
                     channels * inner};
        double mean = training ? 0 : parameter(operands, MEAN, index);
        double variance = training ? 0 : parameter(operands, VARIANCE, index);
        if (training)
            measure(x, c, &mean, &variance);
        double factor = parameter(operands, SCALE, index) / sqrt(variance + epsilon);
        for (size_t i = 0; i < c.count; i++)
            y[element_of(c, i)] =
                (float)((x[element_of(c, i)] - mean) * factor + parameter(operands, OFFSET, index));
        double unbiased =
            training && c.count > 1 ? variance * (double)c.count / (double)(c.count - 1) : variance;
        for (int32_t i = 1; i < op->output_count; i++)
            ((float *)operands->output_data[i])[index] = (float)(i % 2    ? mean
                                                                 : i == 2 ? unbiased
                                                                          : variance);
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_batch_norm = {sizeof custom_batch_norm, "FusedBatchNormV3",
                                                 .infer = infer, .run = run};
