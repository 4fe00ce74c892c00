/* A quantised model comes back from training quantised. */
#include "ferry/fit.h"
#include "support/graphs.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { SAMPLES = 64, SIDE = 4, CHANNELS = 4, CLASSES = 3, PIXELS = SIDE * SIDE * CHANNELS };
typedef enum scheme { INT8, UINT8, INT16, DYNAMIC, WEIGHT_ONLY, SCHEME_COUNT } scheme;

typedef struct maker {
    ferry_builder *b;
    scheme kind;
    test_random random;
} maker;

static ferry_type activation_type(scheme kind) {
    static const ferry_type types[] = {FERRY_INT8, FERRY_UINT8, FERRY_INT16};
    return kind <= INT16 ? types[kind] : FERRY_FLOAT32;
}

/* `step` and `zero` are those of int8. */
static int32_t on_grid(const maker *m, int32_t id, float step, int32_t zero) {
    step /= m->kind == INT16 ? 128 : 1;
    zero = m->kind == INT16 ? 0 : m->kind == UINT8 ? zero + 128 : zero;
    if (m->kind <= INT16)
        ferry_builder_quantize(m->b, id, (ferry_quantization){1, 0, &step, &zero});
    return id;
}

static int32_t add_layer(maker *m, ferry_operator_type type, int32_t x, ferry_shape shape) {
    const float scales[] = {0.002F, 0.003F, 0.002F, 0.001F};
    const int32_t middle[] = {128};
    uint8_t values[CLASSES * PIXELS];
    for (size_t i = 0; i < sizeof values; i++)
        values[i] = (uint8_t)(random_between(&m->random, -127, 127) + (m->kind == UINT8 ? 128 : 0));
    bool is_legacy = m->kind == UINT8;
    int32_t filter =
        ferry_builder_constant(m->b, "filter", is_legacy ? FERRY_UINT8 : FERRY_INT8, shape, values);
    ferry_builder_quantize(
        m->b, filter,
        (ferry_quantization){is_legacy ? 1 : shape.dims[0], 0, scales, is_legacy ? middle : NULL});
    if (m->kind == WEIGHT_ONLY)
        filter = add_unary(m->b, FERRY_OP_DEQUANTIZE, filter);
    return on_grid(m, add_binary(m->b, type, x, filter), 0.02F, 0);
}

static ferry_model *classifier(scheme kind) {
    maker m = {ferry_builder_create(NULL), kind, {1}};
    const ferry_shape picture = FERRY_SHAPE(1, SIDE, SIDE, CHANNELS);
    int32_t x =
        on_grid(&m, ferry_builder_input(m.b, "x", activation_type(kind), picture), 0.01F, 0);
    x = add_layer(&m, FERRY_OP_CONV_2D, x, FERRY_SHAPE(CHANNELS, 1, 1, CHANNELS));
    x = ferry_builder_apply(m.b, FERRY_OP_MAX_POOL_2D, &x, 1,
                            FERRY_PARAMS(.filter_h = 2, .filter_w = 1, .stride_h = 2));
    int32_t y = add_layer(&m, FERRY_OP_CONV_2D, x, FERRY_SHAPE(CHANNELS, 3, 3, CHANNELS));
    x = ferry_builder_apply(m.b, FERRY_OP_CONCATENATION, FERRY_LIST(x, y), FERRY_PARAMS(.axis = 3));
    x = add_reshape(m.b, x, FERRY_SHAPE(1, PIXELS));
    x = add_layer(&m, FERRY_OP_FULLY_CONNECTED, x, FERRY_SHAPE(CLASSES, PIXELS));
    x = on_grid(&m, add_unary(m.b, FERRY_OP_SOFTMAX, x), 1.0F / 256, -128);
    ferry_builder_rename(m.b, x, "scores");
    return finish_model(m.b, x);
}

typedef struct samples {
    uint8_t *inputs;
    size_t bytes;
    int32_t classes[SAMPLES];
    float one_hot[SAMPLES * CLASSES];
} samples;

static void make_samples(scheme kind, samples *made) {
    test_random random = {2};
    made->bytes = PIXELS * ferry_type_bits(activation_type(kind)) / 8;
    made->inputs = test_allocate(SAMPLES * made->bytes);
    for (int32_t i = 0; i < SAMPLES * CLASSES; i++)
        made->one_hot[i] = i % CLASSES == i / CLASSES % CLASSES ? 1.0F : 0.0F;
    for (int32_t i = 0; i < SAMPLES * PIXELS; i++) {
        made->classes[i / PIXELS] = i / PIXELS % CLASSES;
        int32_t step =
            random_between(&random, -40, 40) + 80 * (i % CHANNELS == i / PIXELS % CLASSES);
        if (kind == INT16)
            ((int16_t *)made->inputs)[i] = (int16_t)(step * 128);
        else if (kind > INT16)
            ((float *)made->inputs)[i] = (float)step / 100;
        else
            made->inputs[i] = (uint8_t)(step + (kind == UINT8 ? 128 : 0));
    }
}

static ferry_status stop_after_an_epoch(void *user, const ferry_fit_report *report,
                                        ferry_error *error) {
    (void)user, (void)error;
    return report->stage == FERRY_FIT_EPOCH ? FERRY_CANCELLED : FERRY_OK;
}

static ferry_status fit(ferry_session *session, const samples *data, ferry_fit how,
                        ferry_fit_report *end) {
    ferry_column input = {data->inputs, data->bytes};
    ferry_column target = {data->classes, sizeof(int32_t), FERRY_INT32};
    if (ferry_session_loss(session, 0)->loss == FERRY_LOSS_MSE)
        target = (ferry_column){data->one_hot, CLASSES * sizeof(float), FERRY_FLOAT32};
    ferry_dataset set = FERRY_DATASET(.count = SAMPLES, .input_count = 1, .target_count = 1,
                                      .inputs = &input, .targets = &target);
    how.data = &set;
    how.batch = 16;
    return ferry_session_fit(session, &how, end, &test_error);
}

/* Takes the model. */
static ferry_session *train_model(ferry_model *model, ferry_training training) {
    ferry_options options = test_options("cpu");
    ferry_session *session = open_training(model, &options, &training);
    ferry_model_destroy(model);
    return session;
}

static ferry_session *open_classifier(scheme kind, const char *trainable, int32_t rank) {
    return train_model(classifier(kind),
                       FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM,
                                      .learning_rate = 0.03F, .trainable = trainable,
                                      .lora_rank = rank));
}

static ferry_model *exported(ferry_session *session, bool in_float) {
    ferry_model *model = NULL;
    const char *path = test_path("out.tflite");
    ASSERT_OK(
        (in_float ? ferry_session_export_float : ferry_session_export)(session, path, &test_error));
    ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
    return model;
}

static ferry_type output_type(ferry_model *model) {
    const ferry_graph *graph = ferry_model_graph(model, 0);
    ferry_type type = graph->tensors[graph->outputs[0]]->type;
    ck_assert_str_eq(graph->tensors[graph->outputs[0]]->name, "scores");
    ferry_model_destroy(model);
    return type;
}

static double real_output(const ferry_session *session, int32_t index) {
    const ferry_tensor *output = ferry_session_output(session, 0);
    const void *data = ferry_session_output_data(session, 0);
    if (output->type == FERRY_FLOAT32)
        return ((const float *)data)[index];
    int32_t stored = output->type == FERRY_INT16  ? ((const int16_t *)data)[index]
                     : output->type == FERRY_INT8 ? ((const int8_t *)data)[index]
                                                  : ((const uint8_t *)data)[index];
    return output->quantization.scales[0] * (double)(stored - output->quantization.zero_points[0]);
}

static void expect_same_answers(ferry_session *trained, const ferry_model *model,
                                const samples *data, double tolerance) {
    ferry_options options = test_options("builtin");
    ferry_session *both[] = {trained, open_session(model, &options)};
    for (size_t sample = 0; sample < 6; sample++) {
        for (int i = 0; i < 2; i++) {
            ASSERT_OK(ferry_session_set_input(both[i], 0, data->inputs + sample * data->bytes,
                                              data->bytes, &test_error));
            ASSERT_OK(ferry_session_run(both[i], &test_error));
        }
        for (int32_t i = 0; i < CLASSES; i++)
            ck_assert_double_eq_tol(real_output(both[1], i), real_output(trained, i), tolerance);
    }
    ferry_session_destroy(both[1]);
}

TEST_LOOP(an_export_has_the_types_of_the_file_and_the_answers_of_the_training, SCHEME_COUNT * 3) {
    const scheme kind = (scheme)(iteration % SCHEME_COUNT);
    const int way = iteration / SCHEME_COUNT;
    samples data;
    make_samples(kind, &data);
    ferry_session *session = open_classifier(kind, way == 1 ? "last:2" : NULL, way == 2 ? 2 : 0);
    ferry_fit_report end = {sizeof end};
    ASSERT_OK(fit(session, &data, FERRY_FIT(.epochs = 4), &end));
    bool keeps_file = way == 2 && kind > INT16;
    ck_assert_uint_eq(end.compared_samples, keeps_file ? 0 : SAMPLES);
    ck_assert(keeps_file || end.as_quantized.accuracy > 0.95);

    ferry_model *model = exported(session, false);
    const ferry_graph *graph = ferry_model_graph(model, 0);
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        ck_assert_int_eq(graph->tensors[op->outputs[0]]->type, activation_type(kind));
        if (!keeps_file && (op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_FULLY_CONNECTED)) {
            const ferry_tensor *filter = graph->tensors[op->inputs[1]];
            ck_assert(kind == WEIGHT_ONLY ? !filter->data : ferry_type_bits(filter->type) == 8);
        }
    }
    expect_same_answers(session, model, &data, 0.03);
    ck_assert_int_eq(output_type(model), activation_type(kind));
    ck_assert_int_eq(output_type(exported(session, true)), FERRY_FLOAT32);
    ferry_session_destroy(session);
}

static int32_t add_flat_input(const maker *m) {
    return on_grid(m,
                   ferry_builder_input(m->b, "x", activation_type(m->kind), FERRY_SHAPE(1, PIXELS)),
                   0.01F, 0);
}

static ferry_model *finish_scores(const maker *m, int32_t id) {
    ferry_builder_rename(m->b, id, "scores");
    return finish_model(m->b, id);
}

/* The model has two classes, with a frozen shift for each, and a softmax that mse drops. */
TEST_LOOP(a_new_head_is_quantised_with_what_follows_it, 2 * (INT16 + 1)) {
    maker m = {ferry_builder_create(NULL), (scheme)(iteration / 2), {1}};
    samples data;
    make_samples(m.kind, &data);
    int32_t x = add_layer(&m, FERRY_OP_FULLY_CONNECTED, add_flat_input(&m), FERRY_SHAPE(2, PIXELS));
    const int32_t shift = ferry_builder_constant(m.b, "shift", activation_type(m.kind),
                                                 FERRY_SHAPE(2), (int16_t[]){300, 20});
    x = on_grid(&m, add_binary(m.b, FERRY_OP_ADD, x, on_grid(&m, shift, 0.01F, 0)), 0.02F, 0);
    x = on_grid(&m, add_unary(m.b, FERRY_OP_SOFTMAX, x), 1.0F / 256, -128);
    ferry_session *session =
        train_model(finish_scores(&m, x),
                    FERRY_TRAINING(.loss = iteration % 2 ? FERRY_LOSS_MSE : FERRY_LOSS_CCE,
                                   .classes = CLASSES));
    ASSERT_OK(fit(session, &data, FERRY_FIT(.epochs = 8), NULL));
    ferry_model *model = exported(session, false);
    expect_same_answers(session, model, &data, 0.02);
    ck_assert_int_eq(output_type(model), activation_type(m.kind));
    ferry_session_destroy(session);
}

TEST(updates_of_under_half_a_step_reach_the_export) {
    maker m = {ferry_builder_create(NULL), WEIGHT_ONLY, {1}};
    int32_t x =
        add_layer(&m, FERRY_OP_FULLY_CONNECTED, add_flat_input(&m), FERRY_SHAPE(CLASSES, PIXELS));
    ferry_session *session =
        train_model(finish_scores(&m, x), FERRY_TRAINING(.loss = FERRY_LOSS_MSE));
    float weights[CLASSES * PIXELS], ones[PIXELS];
    for (int i = 0; i < CLASSES * PIXELS; i++) {
        weights[i] = i % PIXELS ? 0.01F * ((float)(i % 7) + 0.3F) : -1.27F;
        ones[i % PIXELS] = 1;
    }
    ASSERT_OK(ferry_session_write_weight(session, 0, weights, sizeof weights, &test_error));
    ferry_model *model = exported(session, false);
    const samples *data = &(samples){test_allocate(6 * sizeof ones), sizeof ones};
    for (size_t i = 0; i < 6; i++)
        memcpy(data->inputs + i * sizeof ones, ones, sizeof ones);
    expect_same_answers(session, model, data, 0.0051);
    ferry_model_destroy(model);
    ferry_session_destroy(session);
}

TEST(a_frozen_bias_does_not_overflow_when_its_input_gets_a_finer_scale) {
    maker m = {ferry_builder_create(NULL), INT8, {1}};
    samples data;
    make_samples(INT8, &data);
    const float coarse = 1, tiny = 0x1p-30F;
    int32_t x =
        add_layer(&m, FERRY_OP_FULLY_CONNECTED, add_flat_input(&m), FERRY_SHAPE(CLASSES, PIXELS));
    const int32_t inputs[] = {
        on_grid(&m, x, coarse, 0),
        on_grid(&m,
                ferry_builder_constant(m.b, "dead", FERRY_INT8, FERRY_SHAPE(CLASSES, CLASSES),
                                       (int8_t[CLASSES * CLASSES]){1}),
                tiny, 0),
        on_grid(&m,
                ferry_builder_constant(m.b, "bias", FERRY_INT32, FERRY_SHAPE(CLASSES),
                                       (int32_t[]){1 << 30, -(1 << 30), 0}),
                coarse * tiny, 0)};
    x = on_grid(&m, ferry_builder_apply(m.b, FERRY_OP_FULLY_CONNECTED, inputs, 3, NULL), 0.01F, 0);
    ferry_session *session = train_model(
        finish_scores(&m, x), FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .trainable = "operators:0"));
    ASSERT_OK(fit(session, &data, FERRY_FIT(), NULL));
    ferry_model *model = exported(session, false);
    expect_same_answers(session, model, &data, 0.02);
    ferry_model_destroy(model);
    ferry_session_destroy(session);
}

TEST(an_export_holds_each_weight_once) {
    samples data;
    make_samples(INT8, &data);
    ferry_model *built = classifier(INT8), *file = NULL;
    ASSERT_OK(ferry_model_save(built, test_path("in.tflite"), &test_error));
    ASSERT_OK(ferry_model_open(test_path("in.tflite"), NULL, &file, &test_error));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_training(file, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    ASSERT_OK(fit(session, &data, FERRY_FIT(), NULL));
    ferry_model *trained = exported(session, false);
    const ferry_graph *graph = ferry_model_graph(trained, 0);
    size_t weights = 0;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->data && graph->tensors[id]->type != FERRY_INT32)
            weights += ferry_tensor_bytes(graph->tensors[id]);
    ck_assert_uint_eq(weights, 10 * CHANNELS * CHANNELS + CLASSES * PIXELS);
    ferry_session_destroy(session);
    ferry_model_destroy(trained);
    ferry_model_destroy(file);
    ferry_model_destroy(built);
}

static size_t file_size(const char *name) {
    struct stat file;
    ck_assert_int_eq(stat(test_path(name), &file), 0);
    return (size_t)file.st_size;
}

TEST(blockwise_weights_take_the_place_of_the_old_ones) {
    enum { ROWS = 256, BLOCK = 32 };
    static uint8_t values[ROWS * PIXELS / 2];
    static uint16_t scales[ROWS * PIXELS / BLOCK];
    for (size_t i = 0; i < sizeof values; i++) {
        values[i] = (uint8_t)(0x70 + i % 8);
        scales[2 * i / BLOCK] = 0x2000; /* 1/128 */
    }
    maker m = {ferry_builder_create(NULL), WEIGHT_ONLY};
    const int32_t x = add_flat_input(&m);
    const ferry_blocks blocks = {sizeof blocks, FERRY_SHAPE(1, BLOCK), FERRY_FLOAT16,
                                 .scales = scales};
    const int32_t filter =
        ferry_builder_tensor(m.b, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                  .name = "filter",
                                                  .type = FERRY_INT4,
                                                  .shape = FERRY_SHAPE(ROWS, PIXELS),
                                                  .data = values,
                                                  .blocks = &blocks});
    ferry_model *model = finish_scores(&m, add_binary(m.b, FERRY_OP_FULLY_CONNECTED, x, filter));
    ASSERT_OK(ferry_model_save(model, test_path("in.tflite"), &test_error));
    ferry_model_destroy(model);
    ASSERT_OK(ferry_model_open(test_path("in.tflite"), NULL, &model, &test_error));
    ferry_session *session = train_model(model, FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    samples data;
    make_samples(WEIGHT_ONLY, &data);
    ASSERT_OK(fit(session, &data, FERRY_FIT(), NULL));
    model = exported(session, false);
    expect_same_answers(session, model, &data, 0.03);
    ck_assert_uint_lt(file_size("out.tflite"), file_size("in.tflite") + sizeof values / 2);
    ferry_model_destroy(model);
    ferry_session_destroy(session);
}

TEST(tensors_share_their_zero_points_of_zero_in_a_file) {
    enum { TENSORS = 4, COUNT = 1024 };
    static const int8_t values[COUNT];
    float scales[COUNT];
    random_floats(&(test_random){1}, scales, COUNT, 1, 2);
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    for (int i = 0; i < TENSORS; i++) {
        int32_t term = ferry_builder_constant(b, "term", FERRY_INT8, FERRY_SHAPE(COUNT), values);
        ferry_builder_quantize(b, term, (ferry_quantization){COUNT, 0, scales});
        x = add_binary(b, FERRY_OP_ADD, x, add_unary(b, FERRY_OP_DEQUANTIZE, term));
    }
    ferry_model *model = finish_model(b, x);
    ASSERT_OK(ferry_model_save(model, test_path("m.tflite"), &test_error));
    ck_assert_uint_lt(file_size("m.tflite"),
                      COUNT * (TENSORS * (1 + sizeof(float)) + 2 * sizeof(int64_t)));
    ferry_model_destroy(model);
}

TEST(ranges_serve_only_the_weights_that_they_were_found_for) {
    samples data;
    make_samples(INT8, &data);
    ferry_session *session = open_classifier(INT8, NULL, 0);
    ck_assert_int_eq(output_type(exported(session, false)), FERRY_FLOAT32);
    ASSERT_FAILS(fit(session, &data, FERRY_FIT(.epochs = 3, .report = stop_after_an_epoch), NULL),
                 FERRY_CANCELLED, "stopped");
    ck_assert_int_eq(output_type(exported(session, false)), FERRY_INT8);
    ASSERT_OK(fit(session, &data, FERRY_FIT(.skips_calibration = true), NULL));
    ck_assert_int_eq(output_type(exported(session, false)), FERRY_FLOAT32);
    ASSERT_OK(fit(session, &data, FERRY_FIT(.epochs = FERRY_NO_EPOCHS), NULL));
    ck_assert_int_eq(output_type(exported(session, false)), FERRY_INT8);
    ferry_session_destroy(session);
}
