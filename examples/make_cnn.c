/* Builds a small untrained CNN for 28x28 grey pictures in ten classes, and saves it.
 *
 *     make_cnn cnn.tflite
 */
#include <ferry/ferry.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 28, CLASSES = 10 };

/* Uniform values of the given magnitude, the same in every run. */
static int32_t add_weights(ferry_builder *builder, const char *layer, const char *role,
                           ferry_shape shape, float magnitude) {
    static unsigned short random_state[3] = {1, 2, 3};
    size_t count = ferry_shape_elements(&shape);
    float *values = malloc(count * sizeof *values);
    if (!values)
        return FERRY_NO_TENSOR;
    for (size_t i = 0; i < count; i++)
        values[i] = magnitude * (float)(2 * erand48(random_state) - 1);
    char name[64];
    snprintf(name, sizeof name, "%s/%s", layer, role);
    int32_t tensor = ferry_builder_constant(builder, name, FERRY_FLOAT32, shape, values);
    free(values);
    return tensor;
}

/* The filter's first axis counts the outputs, and the rest the inputs of each. */
static int32_t add_layer(ferry_builder *builder, ferry_operator_type type, const char *name,
                         int32_t x, ferry_shape filter_shape, ferry_activation activation) {
    int32_t outputs = filter_shape.dims[0];
    float fan_in = (float)ferry_shape_elements(&filter_shape) / (float)outputs;
    int32_t filter = add_weights(builder, name, "filter", filter_shape, sqrtf(3 / fan_in));
    int32_t bias = add_weights(builder, name, "bias", FERRY_SHAPE(outputs), 0);
    return ferry_builder_apply(builder, type, FERRY_LIST(x, filter, bias),
                               FERRY_PARAMS(.activation = activation));
}

static int32_t halve(ferry_builder *builder, int32_t x) {
    return ferry_builder_apply(
        builder, FERRY_OP_MAX_POOL_2D, FERRY_LIST(x),
        FERRY_PARAMS(.filter_h = 2, .filter_w = 2, .stride_h = 2, .stride_w = 2));
}

static ferry_status build_cnn(ferry_model **model, ferry_error *error) {
    const ferry_activation relu = FERRY_ACTIVATION_RELU;
    const int32_t features = (SIDE / 4) * (SIDE / 4) * 32;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "picture", FERRY_FLOAT32, FERRY_SHAPE(-1, SIDE, SIDE, 1));
    x = halve(b, add_layer(b, FERRY_OP_CONV_2D, "conv1", x, FERRY_SHAPE(16, 3, 3, 1), relu));
    x = halve(b, add_layer(b, FERRY_OP_CONV_2D, "conv2", x, FERRY_SHAPE(32, 3, 3, 16), relu));
    int32_t flat = ferry_builder_integers(b, FERRY_LIST(-1, features));
    x = ferry_builder_apply(b, FERRY_OP_RESHAPE, FERRY_LIST(x, flat), NULL);
    x = add_layer(b, FERRY_OP_FULLY_CONNECTED, "hidden", x, FERRY_SHAPE(128, features), relu);
    x = add_layer(b, FERRY_OP_FULLY_CONNECTED, "head", x, FERRY_SHAPE(CLASSES, 128),
                  FERRY_ACTIVATION_NONE);
    x = ferry_builder_apply(b, FERRY_OP_SOFTMAX, FERRY_LIST(x), NULL);
    ferry_builder_rename(b, x, "probabilities");
    ferry_builder_output(b, x);
    ferry_builder_signature(b, "serving_default");
    return ferry_builder_finish(b, model, error);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: make_cnn FILE.tflite\n", stderr);
        return 2;
    }
    ferry_model *model;
    ferry_error error;
    bool saved = build_cnn(&model, &error) == FERRY_OK &&
                 ferry_model_save(model, argv[1], &error) == FERRY_OK;
    if (!saved)
        fprintf(stderr, "make_cnn: %s\n", error.message);
    ferry_model_destroy(model);
    return saved ? 0 : 1;
}
