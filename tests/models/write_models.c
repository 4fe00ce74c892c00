/* Writes small models into a folder, for the tests of Java, onert's API and LiteRT's class. */
#include <ferry/ferry.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static int32_t declare(ferry_builder *b, const char *name, ferry_type type, ferry_shape shape) {
    return ferry_builder_tensor(
        b,
        &(ferry_tensor){.size = sizeof(ferry_tensor), .name = name, .type = type, .shape = shape});
}

static void append(ferry_builder *b, ferry_operator op, const int32_t *inputs, int32_t input_count,
                   int32_t output) {
    op.size = sizeof op;
    op.params.size = sizeof op.params;
    op.inputs = inputs;
    op.input_count = input_count;
    op.outputs = &output;
    op.output_count = output != FERRY_NO_TENSOR;
    ferry_builder_operator(b, &op);
}

static int32_t apply(ferry_builder *b, ferry_operator_type type, int32_t left, int32_t right) {
    return ferry_builder_apply(b, type, (int32_t[]){left, right}, right < 0 ? 1 : 2, NULL);
}

static void give(ferry_builder *b, int32_t tensor, const char *name) {
    ferry_builder_rename(b, tensor, name);
    ferry_builder_output(b, tensor);
}

static int32_t random_weights(ferry_builder *b, ferry_shape shape) {
    static unsigned short state[3] = {1, 2, 3};
    float values[256];
    for (size_t i = 0; i < ferry_shape_elements(&shape); i++)
        values[i] = (float)erand48(state) - 0.5F;
    return ferry_builder_constant(b, "weights", FERRY_FLOAT32, shape, values);
}

static int32_t layer(ferry_builder *b, ferry_operator_type type, int32_t x, ferry_shape shape,
                     ferry_activation activation) {
    int32_t filter = random_weights(b, shape), bias = random_weights(b, FERRY_SHAPE(shape.dims[0]));
    return ferry_builder_apply(b, type, FERRY_LIST(x, filter, bias),
                               FERRY_PARAMS(.activation = activation));
}

static int32_t dense(ferry_builder *b, int32_t x, int32_t units, int32_t inputs) {
    return layer(b, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(units, inputs), FERRY_ACTIVATION_NONE);
}

/* Each row (a, b, c) gives (a + 2b + 3c + 10, -a + 20). The input's name ends in an emoji. */
static void linear(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "x\xF0\x9F\x9A\xA2", FERRY_FLOAT32, FERRY_SHAPE(-1, 3));
    int32_t filter = ferry_builder_constant(b, "filter", FERRY_FLOAT32, FERRY_SHAPE(2, 3),
                                            (float[]){1, 2, 3, -1, 0, 0});
    int32_t bias =
        ferry_builder_constant(b, "bias", FERRY_FLOAT32, FERRY_SHAPE(2), (float[]){10, 20});
    give(b, ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias), NULL),
         "y");
    ferry_builder_signature(b, "serving_default");
}

static int32_t features(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "picture", FERRY_FLOAT32, FERRY_SHAPE(1, 4, 3, 2));
    x = layer(b, FERRY_OP_CONV_2D, x, FERRY_SHAPE(3, 3, 3, 2), FERRY_ACTIVATION_RELU);
    x = apply(b, FERRY_OP_RESHAPE, x, ferry_builder_integers(b, FERRY_LIST(-1, 36)));
    return layer(b, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(5, 36), FERRY_ACTIVATION_RELU);
}

static void classifier(ferry_builder *b) {
    give(b, apply(b, FERRY_OP_SOFTMAX, dense(b, features(b), 3, 5), -1), "classes");
}

/* Stores SGD at a rate of 1/64, the summed squared error, a batch of 4, and operators 3 and 4. */
static void with_settings(ferry_builder *b) {
    static const struct {
        uint32_t root;
        char identifier[4];
        uint16_t vtable[14], options_vtable[4];
        int32_t to_vtable;
        uint8_t options_type, loss, reduction, unused;
        uint32_t to_options, batch, to_operators;
        int32_t to_options_vtable;
        float rate;
        int32_t operator_count, operators[2];
    } flatbuffer = {44,
                    {'C', 'T', 'R', '0'},
                    {26, 20, 0, 0, 4, 8, 5, 0, 0, 0, 12, 6, 16},
                    {6, 8, 4},
                    36,
                    1,
                    2,
                    1,
                    0,
                    12,
                    4,
                    12,
                    28,
                    1.0F / 64,
                    2,
                    {3, 4}};
    classifier(b);
    ferry_builder_metadata(b, "CIRCLE_TRAINING", &flatbuffer, sizeof flatbuffer);
}

static void no_bias(ferry_builder *b) {
    int32_t x = features(b);
    int32_t filter = random_weights(b, FERRY_SHAPE(3, 5));
    give(b,
         ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, FERRY_NO_TENSOR),
                             NULL),
         "logits");
}

static void two_heads(ferry_builder *b) {
    int32_t x = features(b);
    give(b, dense(b, x, 3, 5), "first");
    give(b, dense(b, x, 2, 5), "second");
}

static void pictures(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "picture", FERRY_FLOAT32, FERRY_SHAPE(1, 4, 3, 2));
    give(b, layer(b, FERRY_OP_CONV_2D, x, FERRY_SHAPE(5, 3, 3, 2), FERRY_ACTIVATION_NONE), "map");
}

/* Doubles an int8 value that has the scale 0.5 and the zero point 3. */
static void quantised(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "x", FERRY_INT8, FERRY_SHAPE(1, 4));
    ferry_builder_quantize(b, x, (ferry_quantization){1, 0, &(float){0.5F}, &(int32_t){3}});
    give(b, apply(b, FERRY_OP_ADD, x, x), "y");
}

static void strings(ferry_builder *b) {
    int32_t words = ferry_builder_input(b, "words", FERRY_STRING, FERRY_SHAPE(-1));
    int32_t places = ferry_builder_input(b, "places", FERRY_INT32, FERRY_SHAPE(2));
    give(b, apply(b, FERRY_OP_GATHER, words, places), "picked");
}

/* The length of its output depends on the data. */
static void nonzero(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "x", FERRY_BOOL, FERRY_SHAPE(4));
    int32_t places = declare(b, "places", FERRY_INT64, FERRY_SHAPE(1, 1));
    append(b, (ferry_operator){.type = FERRY_OP_WHERE}, &x, 1, places);
    ferry_builder_output(b, places);
}

/* Hours of work. */
static void endless(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2048, 2048, 1));
    give(b,
         ferry_builder_apply(b, FERRY_OP_MAX_POOL_2D, &x, 1,
                             FERRY_PARAMS(.filter_h = 2048, .filter_w = 2048)),
         "y");
}

static void custom(ferry_builder *b) {
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3));
    int32_t y = declare(b, "y", FERRY_FLOAT32, FERRY_SHAPE(1, 3));
    append(b,
           (ferry_operator){.type = FERRY_OP_CUSTOM,
                            .custom_name = "Scale",
                            .custom_options = (const uint8_t[]){7},
                            .custom_option_bytes = 1},
           &x, 1, y);
    ferry_builder_output(b, y);
}

static int32_t variable(ferry_builder *b) {
    int32_t handle = declare(b, "handle", FERRY_RESOURCE, FERRY_SCALAR);
    append(b, (ferry_operator){.type = FERRY_OP_VAR_HANDLE, .custom_name = "total"}, NULL, 0,
           handle);
    return handle;
}

/* The signature "add" adds x to a total that starts at 10, and "scale" gives x times the total. */
static void counter(ferry_builder *b) {
    for (int scales = 0; scales < 2; scales++) {
        append(b, (ferry_operator){.type = FERRY_OP_CALL_ONCE, .params.subgraphs = {2}}, NULL, 0,
               -1);
        int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
        int32_t handle = variable(b), total = declare(b, "old", FERRY_FLOAT32, FERRY_SHAPE(1));
        append(b, (ferry_operator){.type = FERRY_OP_READ_VARIABLE}, &handle, 1, total);
        int32_t y = apply(b, scales ? FERRY_OP_MUL : FERRY_OP_ADD, total, x);
        if (!scales)
            append(b, (ferry_operator){.type = FERRY_OP_ASSIGN_VARIABLE}, FERRY_LIST(handle, y),
                   -1);
        give(b, y, "y");
        ferry_builder_signature(b, scales ? "scale" : "add");
        ferry_builder_add_subgraph(b, scales ? "start" : "scale");
    }
    int32_t ten = ferry_builder_constant(b, "ten", FERRY_FLOAT32, FERRY_SHAPE(1), &(float){10});
    int32_t handle = variable(b);
    append(b, (ferry_operator){.type = FERRY_OP_ASSIGN_VARIABLE}, FERRY_LIST(handle, ten), -1);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*build)(ferry_builder *);
    } models[] = {{"linear.tflite", linear},         {"classifier.tflite", classifier},
                  {"classifier.circle", classifier}, {"two_heads.circle", two_heads},
                  {"pictures.tflite", pictures},     {"quantised.tflite", quantised},
                  {"strings.tflite", strings},       {"nonzero.tflite", nonzero},
                  {"endless.tflite", endless},       {"custom.tflite", custom},
                  {"no_bias.circle", no_bias},       {"with_settings.circle", with_settings},
                  {"counter.tflite", counter}};
    for (size_t i = 0; argc == 2 && i < sizeof models / sizeof *models; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", argv[1], models[i].name);
        ferry_builder *b = ferry_builder_create(NULL);
        ferry_model *model = NULL;
        ferry_error error;
        models[i].build(b);
        bool failed =
            ferry_builder_finish(b, &model, &error) || ferry_model_save(model, path, &error);
        ferry_model_destroy(model);
        if (failed) {
            fprintf(stderr, "%s: %s\n", path, error.message);
            return 1;
        }
    }
    return argc == 2 ? 0 : 2;
}
