/* Builds the untrained models that the training benchmark uses beside the demo's CNN: an MLP,
 * networks shaped like MLPerf Tiny's ResNet-8 and visual-wake-words MobileNet, and an LSTM.
 *
 *     train_models FOLDER
 */
#include <ferry/ferry.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct network {
    ferry_builder *builder;
    unsigned short random_state[3];
    int weights;
} network;

static int32_t add_weights(network *net, ferry_shape shape, float magnitude) {
    size_t count = ferry_shape_elements(&shape);
    float *values = malloc(count * sizeof *values);
    if (!values)
        return FERRY_NO_TENSOR;
    for (size_t i = 0; i < count; i++)
        values[i] = magnitude * (float)(2 * erand48(net->random_state) - 1);
    char name[32];
    snprintf(name, sizeof name, "weights%d", net->weights++);
    int32_t tensor = ferry_builder_constant(net->builder, name, FERRY_FLOAT32, shape, values);
    free(values);
    return tensor;
}

static int32_t channels_of(const network *net, int32_t x) {
    const ferry_tensor *tensor = ferry_builder_get(net->builder, x);
    return tensor ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

static int32_t add_layer(network *net, ferry_operator_type type, int32_t x, ferry_shape shape,
                         int32_t stride, bool relu) {
    int32_t outputs = shape.dims[type == FERRY_OP_DEPTHWISE_CONV_2D ? 3 : 0];
    float fan_in = (float)ferry_shape_elements(&shape) / (float)outputs;
    int32_t filter = add_weights(net, shape, sqrtf((relu ? 6.0F : 1.0F) / fan_in));
    int32_t bias = add_weights(net, FERRY_SHAPE(outputs), 0.1F);
    return ferry_builder_apply(
        net->builder, type, FERRY_LIST(x, filter, bias),
        FERRY_PARAMS(.stride_h = stride, .stride_w = stride, .depth_multiplier = 1,
                     .activation = relu ? FERRY_ACTIVATION_RELU : FERRY_ACTIVATION_NONE));
}

static int32_t dense(network *net, int32_t x, int32_t outputs, bool relu) {
    return add_layer(net, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(outputs, channels_of(net, x)), 1,
                     relu);
}

static int32_t convolve(network *net, int32_t x, int32_t outputs, int32_t side, int32_t stride,
                        bool relu) {
    return add_layer(net, FERRY_OP_CONV_2D, x,
                     FERRY_SHAPE(outputs, side, side, channels_of(net, x)), stride, relu);
}

static int32_t average(network *net, int32_t x, int32_t side) {
    x = ferry_builder_apply(net->builder, FERRY_OP_AVERAGE_POOL_2D, FERRY_LIST(x),
                            FERRY_PARAMS(.padding = FERRY_PADDING_VALID, .filter_h = side,
                                         .filter_w = side, .stride_h = side, .stride_w = side));
    int32_t flat = ferry_builder_integers(net->builder, FERRY_LIST(-1, channels_of(net, x)));
    return ferry_builder_apply(net->builder, FERRY_OP_RESHAPE, FERRY_LIST(x, flat), NULL);
}

static int32_t mlp(network *net) {
    int32_t x = ferry_builder_input(net->builder, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 784));
    x = dense(net, x, 256, true);
    return dense(net, dense(net, x, 128, true), 10, false);
}

static int32_t resnet8(network *net) {
    int32_t x = ferry_builder_input(net->builder, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 32, 32, 3));
    x = convolve(net, x, 16, 3, 1, true);
    for (int32_t channels = 16; channels <= 64; channels *= 2) {
        int32_t stride = channels == 16 ? 1 : 2;
        int32_t y = convolve(net, x, channels, 3, stride, true);
        y = convolve(net, y, channels, 3, 1, false);
        if (stride > 1)
            x = convolve(net, x, channels, 1, stride, false);
        x = ferry_builder_apply(net->builder, FERRY_OP_ADD, FERRY_LIST(x, y),
                                FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU));
    }
    return dense(net, average(net, x, 8), 10, false);
}

static int32_t mobilenet(network *net) {
    static const int32_t widths[] = {16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256};
    int32_t x = ferry_builder_input(net->builder, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 96, 96, 3));
    x = convolve(net, x, 8, 3, 2, true);
    for (size_t block = 0; block < sizeof widths / sizeof *widths; block++) {
        int32_t channels = channels_of(net, x);
        x = add_layer(net, FERRY_OP_DEPTHWISE_CONV_2D, x, FERRY_SHAPE(1, 3, 3, channels),
                      block > 0 && widths[block] > channels ? 2 : 1, true);
        x = convolve(net, x, widths[block], 1, 1, true);
    }
    return dense(net, average(net, x, 3), 2, false);
}

enum { STEPS = 80, FEATURES = 64, UNITS = 128 };
enum { COUNTER, OUTPUT, CELL, SEQUENCE, CARRIED };

#define APPLY(type, ...) ferry_builder_apply(b, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), NULL)

static ferry_tensor carried(int32_t position) {
    ferry_shape shape =
        position == SEQUENCE ? FERRY_SHAPE(STEPS, 1, FEATURES) : FERRY_SHAPE(1, UNITS);
    return position == COUNTER ? (ferry_tensor){sizeof(ferry_tensor), "counter", FERRY_INT32}
                               : (ferry_tensor){sizeof(ferry_tensor), "state", .shape = shape};
}

static void add_loop_part(ferry_builder *b, const char *name) {
    ferry_builder_add_subgraph(b, name);
    for (int32_t i = 0; i < CARRIED; i++)
        ferry_builder_input(b, carried(i).name, carried(i).type, carried(i).shape);
}

static int32_t integer(ferry_builder *b, int32_t value) {
    return ferry_builder_constant(b, "", FERRY_INT32, FERRY_SCALAR, &value);
}

static void add_lstm_cell(network *net) {
    ferry_builder *b = net->builder;
    int32_t fed = APPLY(FULLY_CONNECTED, APPLY(GATHER, SEQUENCE, COUNTER),
                        add_weights(net, FERRY_SHAPE(4 * UNITS, FEATURES), 0.1F));
    int32_t recalled =
        APPLY(FULLY_CONNECTED, OUTPUT, add_weights(net, FERRY_SHAPE(4 * UNITS, UNITS), 0.1F));
    int32_t sum =
        APPLY(ADD, APPLY(ADD, fed, recalled), add_weights(net, FERRY_SHAPE(4 * UNITS), 0.1F));
    int32_t gates = ferry_builder_apply(b, FERRY_OP_SPLIT, FERRY_LIST(integer(b, 1), sum),
                                        FERRY_PARAMS(.count = 4));
    int32_t kept = APPLY(MUL, APPLY(LOGISTIC, gates + 1), CELL);
    int32_t cell = APPLY(ADD, kept, APPLY(MUL, APPLY(LOGISTIC, gates), APPLY(TANH, gates + 2)));
    ferry_builder_output(b, APPLY(ADD, COUNTER, integer(b, 1)));
    ferry_builder_output(b, APPLY(MUL, APPLY(LOGISTIC, gates + 3), APPLY(TANH, cell)));
    ferry_builder_output(b, cell);
    ferry_builder_output(b, SEQUENCE);
}

/* A loop over one sample, as Keras 3 converts LSTM(128). */
static int32_t lstm(network *net) {
    static const float zeros[UNITS];
    ferry_builder *b = net->builder;
    add_loop_part(b, "condition");
    ferry_builder_output(b, APPLY(LESS, COUNTER, integer(b, STEPS)));
    add_loop_part(b, "body");
    add_lstm_cell(net);
    ferry_builder_select_subgraph(b, 0);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, STEPS, FEATURES));
    int32_t state = ferry_builder_constant(b, "zeros", FERRY_FLOAT32, FERRY_SHAPE(1, UNITS), zeros);
    int32_t inputs[CARRIED] = {
        integer(b, 0), state, state,
        APPLY(RESHAPE, x, ferry_builder_integers(b, FERRY_LIST(STEPS, 1, FEATURES)))};
    int32_t outputs[CARRIED];
    for (int32_t i = 0; i < CARRIED; i++) {
        ferry_tensor like = carried(i);
        outputs[i] = ferry_builder_tensor(b, &like);
    }
    ferry_builder_operator(b, &(ferry_operator){sizeof(ferry_operator), FERRY_OP_WHILE,
                                                .input_count = CARRIED, .output_count = CARRIED,
                                                .inputs = inputs, .outputs = outputs,
                                                .params.subgraphs = {1, 2}});
    return dense(net, outputs[OUTPUT], 10, false);
}

static bool save(const char *folder, const char *name, int32_t (*build)(network *net)) {
    network net = {ferry_builder_create(NULL), {1, 2, 3}};
    int32_t logits = build(&net);
    ferry_builder_output(
        net.builder, ferry_builder_apply(net.builder, FERRY_OP_SOFTMAX, FERRY_LIST(logits), NULL));
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.tflite", folder, name);
    ferry_model *model;
    ferry_error error;
    bool saved = ferry_builder_finish(net.builder, &model, &error) == FERRY_OK &&
                 ferry_model_save(model, path, &error) == FERRY_OK;
    if (!saved)
        fprintf(stderr, "train_models: %s\n", error.message);
    ferry_model_destroy(model);
    return saved;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: train_models FOLDER\n", stderr);
        return 2;
    }
    return !(save(argv[1], "mlp", mlp) && save(argv[1], "resnet8", resnet8) &&
             save(argv[1], "mobilenet", mobilenet) && save(argv[1], "lstm", lstm));
}
