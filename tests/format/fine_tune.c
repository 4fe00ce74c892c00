#include "format/files.h"
#include "graph/elements.h"

enum { INPUTS = 8, FEATURES = 32, CLASSES = 3, BATCH = 16, STEPS = 300, HELD_OUT = 300 };

static int32_t int8_layer(ferry_builder *b, test_random *random, int32_t x, int32_t inputs,
                          int32_t outputs, ferry_activation activation) {
    int8_t values[INPUTS * FEATURES];
    for (int32_t i = 0; i < inputs * outputs; i++)
        values[i] = (int8_t)random_between(random, -127, 127);
    int32_t filter =
        ferry_builder_constant(b, "filter", FERRY_INT8, FERRY_SHAPE(outputs, inputs), values);
    ferry_builder_quantize(b, filter, (ferry_quantization){1, 0, &(float){1.0F / 256}});
    return ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter),
                               FERRY_PARAMS(.activation = activation));
}

static ferry_model *int8_classifier(test_random *random) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_INT8, FERRY_SHAPE(1, INPUTS));
    ferry_builder_quantize(b, x, (ferry_quantization){1, 0, &(float){1.0F / 32}});
    x = int8_layer(b, random, x, INPUTS, FEATURES, FERRY_ACTIVATION_RELU);
    return reopened(
        finish_model(b, int8_layer(b, random, x, FEATURES, CLASSES, FERRY_ACTIVATION_NONE)), false);
}

/* Noise, with the class's own input raised. */
static int32_t draw_sample(test_random *random, int8_t *sample) {
    int32_t label = random_between(random, 0, CLASSES - 1);
    for (int32_t i = 0; i < INPUTS; i++)
        sample[i] = (int8_t)(random_between(random, -24, 24) + (i == label ? 64 : 0));
    return label;
}

static int count_right(const ferry_model *model) {
    test_random random = {99};
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    int8_t sample[INPUTS];
    int right = 0;
    for (int i = 0; i < HELD_OUT; i++) {
        int32_t label = draw_sample(&random, sample);
        ASSERT_OK(ferry_session_set_input(session, 0, sample, sizeof sample, &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        ferry_type type = ferry_session_output(session, 0)->type;
        const void *scores = ferry_session_output_data(session, 0);
        size_t best = 0;
        for (size_t k = 1; k < CLASSES; k++)
            best = element_number(type, scores, k) > element_number(type, scores, best) ? k : best;
        right += best == (size_t)label;
    }
    ferry_session_destroy(session);
    return right;
}

TEST_LOOP(fine_tuning_an_int8_models_head_raises_the_exports_accuracy, 2) {
    test_random random = {5};
    ferry_model *model = int8_classifier(&random);
    ck_assert_int_lt(count_right(model), HELD_OUT * 2 / 3);

    ferry_options options = test_options("cpu");
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .learning_rate = 0.1F, .batch = BATCH,
                       .trainable = "last:1", .classes = iteration * CLASSES);
    ferry_session *session = NULL;
    ASSERT_OK(ferry_session_create_for_training(model, &options, &training, &session, &test_error));
    int8_t samples[BATCH][INPUTS];
    int32_t labels[BATCH];
    for (int step = 0; step < STEPS; step++) {
        float loss = 0;
        for (int i = 0; i < BATCH; i++)
            labels[i] = draw_sample(&random, samples[i]);
        ASSERT_OK(ferry_session_set_input(session, 0, samples, sizeof samples, &test_error));
        ASSERT_OK(
            ferry_session_set_target(session, 0, FERRY_INT32, labels, sizeof labels, &test_error));
        ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    }
    ASSERT_OK(ferry_session_export(session, test_path("tuned.tflite"), &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);

    model = open_bytes(file_bytes(test_path("tuned.tflite")));
    const ferry_graph *graph = model->graphs[0];
    ck_assert_int_eq(graph->tensors[graph->operators[0]->inputs[1]]->type, FERRY_INT8);
    ck_assert_int_gt(count_right(model), HELD_OUT * 95 / 100);
    ferry_model_destroy(model);
}
