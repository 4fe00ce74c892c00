/* Ignored labels, and the loss of a large output layer in chunks. */
#include "ferry/decoder.h"
#include "ferry/fit.h"
#include "support/decoders.h"

#include <math.h>

enum { FEATURES = 4, IGNORED = -100 };

/* Two layers, with operators on each logit behind the second. `takes_turns` hides that the samples
 * stay apart.
 */
static ferry_model *wide_classifier(int32_t rows, int32_t classes, bool takes_turns) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, rows, FEATURES));
    if (takes_turns)
        x = ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE,
                                FERRY_LIST(x, x, ferry_builder_integers(b, FERRY_LIST(0, 0, 0))),
                                NULL);
    x = add_dense(b, &random, add_reshape(b, x, FERRY_SHAPE(rows, FEATURES)), FEATURES);
    int32_t scale =
        ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, 1), &(float){3});
    x = add_unary(b, FERRY_OP_RELU,
                  add_binary(b, FERRY_OP_MUL, add_dense(b, &random, x, classes), scale));
    return finish_model(b, add_reshape(b, x, FERRY_SHAPE(1, rows, classes)));
}

static int32_t *random_labels(test_random *random, size_t count, int32_t classes, bool ignores) {
    int32_t *labels = test_allocate(count * sizeof *labels);
    for (size_t i = 0; i < count; i++)
        labels[i] = ignores && random_between(random, 0, 2) == 0
                        ? IGNORED
                        : random_between(random, 0, classes - 1);
    return labels;
}

static float step_on(ferry_session *session, const float *inputs, const int32_t *labels,
                     size_t rows) {
    float loss = 0;
    ASSERT_OK(
        ferry_session_set_input(session, 0, inputs, rows * FEATURES * sizeof *inputs, &test_error));
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_INT32, labels, rows * sizeof *labels,
                                       &test_error));
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    return loss;
}

static size_t arena_bytes(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    size_t bytes = 0;
    for (int32_t i = 0; i < report->memory_count; i++)
        bytes += report->memory[i]->arena_bytes;
    return bytes;
}

/* The reference is a batch of only the rows that count, which is small enough to be whole. */
TEST_LOOP(a_loss_in_chunks_or_with_ignored_rows_is_that_of_the_rows_that_count, 6) {
    bool is_large = iteration < 3, ignores = iteration != 0, takes_turns = iteration == 5;
    int32_t classes = is_large ? 33000 : 5, rows = is_large ? 65 : 3, batch = is_large ? 3 : 4;
    size_t count = (size_t)rows * (size_t)batch, kept = 0;
    test_random random = {(uint64_t)iteration};
    float *inputs = test_allocate(count * FEATURES * sizeof *inputs);
    random_floats(&random, inputs, count * FEATURES, -1, 1);
    int32_t *labels = random_labels(&random, count, classes, ignores);

    ferry_model *model = wide_classifier(rows, classes, takes_turns);
    ferry_options options = test_options("train");
    options.op_backend = iteration == 2 ? "RELU=example" : NULL;
    options.backends = iteration == 2 ? "train;example" : options.backends;
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .learning_rate = 1, .batch = batch,
                       .ignores_label = ignores, .ignored_label = IGNORED);
    ferry_session *session = open_training(model, &options, &training);
    float loss = step_on(session, inputs, labels, count);
    if (is_large) /* a few chunks of 64 rows, and more for the permutes between backends */
        ck_assert_uint_lt(arena_bytes(session) / (size_t)classes / sizeof(float),
                          iteration == 2 ? 400 : 200);

    float *one_hot = test_allocate(count * (size_t)classes * sizeof *one_hot), expected = 0;
    for (size_t i = 0; i < count; i++) {
        if (labels[i] == IGNORED)
            continue;
        memmove(inputs + kept * FEATURES, inputs + i * FEATURES, FEATURES * sizeof *inputs);
        one_hot[kept++ * (size_t)classes + (size_t)labels[i]] = 1;
    }
    ferry_model *plain = wide_classifier((int32_t)kept, classes, false);
    options = test_options("train");
    ferry_session *whole =
        open_training(plain, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .learning_rate = 1));
    ASSERT_OK(
        ferry_session_set_input(whole, 0, inputs, kept * FEATURES * sizeof *inputs, &test_error));
    ASSERT_OK(ferry_session_set_target(whole, 0, FERRY_FLOAT32, one_hot,
                                       kept * (size_t)classes * sizeof *one_hot, &test_error));
    ASSERT_OK(ferry_session_train_step(whole, &expected, &test_error));
    ASSERT_CLOSE(&loss, &expected, 1, 1e-5);
    expect_same_weights(session, whole, 1e-4);
    ferry_session_destroy(session);
    ferry_session_destroy(whole);
    ferry_model_destroy(model);
    ferry_model_destroy(plain);
}

TEST(a_batch_whose_rows_are_all_ignored_changes_nothing) {
    ferry_model *model = wide_classifier(2, 5, false);
    ferry_options options = test_options("train");
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .ignores_label = true, .ignored_label = 4);
    ferry_session *session = open_training(model, &options, &training);
    ferry_session *fresh = open_training(model, &options, &training);
    ck_assert(step_on(session, (float[2 * FEATURES]){1, 2}, (int32_t[]){4, 4}, 2) == 0);
    expect_same_weights(session, fresh, 0);
    ferry_session_destroy(session);
    ferry_session_destroy(fresh);
    ferry_model_destroy(model);
}

TEST(validation_weighs_each_batch_by_the_rows_that_count) {
    enum { SAMPLES = 5, ROWS = 3 };
    test_random random = {7};
    float inputs[SAMPLES * ROWS * FEATURES];
    random_floats(&random, inputs, SAMPLES * ROWS * FEATURES, -1, 1);
    const ferry_column input = {inputs, sizeof inputs / SAMPLES};
    const ferry_column target = {random_labels(&random, SAMPLES * ROWS, 5, true),
                                 ROWS * sizeof(int32_t), FERRY_INT32};
    const ferry_dataset data = FERRY_DATASET(.count = SAMPLES, .input_count = 1, .target_count = 1,
                                             .inputs = &input, .targets = &target);
    ferry_model *model = wide_classifier(ROWS, 5, false);
    ferry_options options = test_options("train");
    ferry_session *session = open_training(
        model, &options,
        &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .ignores_label = true, .ignored_label = IGNORED));
    ferry_fit_report whole = {sizeof whole}, parts = {sizeof parts};
    ferry_fit fit = FERRY_FIT(.data = &data, .validation = &data, .epochs = FERRY_NO_EPOCHS);
    ASSERT_OK(ferry_session_fit(session, &fit, &whole, &test_error));
    fit.batch = 2;
    fit.loss_only = true;
    ASSERT_OK(ferry_session_fit(session, &fit, &parts, &test_error));
    ck_assert_double_eq_tol(parts.validation_loss, whole.validation_loss, 1e-6);
    ck_assert(isnan(parts.validation_accuracy) && whole.validation_accuracy >= 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_decoder_trains_alike_with_fewer_activations_and_has_no_adapter_on_its_output) {
    enum { TOKENS = 24, BATCH = 2 };
    const decoder_form form = {8, 16, 2, 2, 4, 8, .window = 5};
    ferry_model *model = random_decoder(form, 1), *wide = NULL;
    ASSERT_OK(ferry_decoder_widen(model, &FERRY_WIDENING(.tokens = TOKENS, .whole = true), &wide,
                                  &test_error));
    test_random random = {1};
    int32_t *tokens = random_labels(&random, BATCH * TOKENS + 1, form.vocabulary, false);
    int32_t positions[BATCH * TOKENS];
    for (int32_t i = 0; i < BATCH * TOKENS; i++)
        positions[i] = i % TOKENS;
    ferry_options options = test_options("train");
    options.signature = "decode";
    ferry_session *sessions[2];
    for (uint64_t lean = 0; lean < 2; lean++) {
        ferry_session *session = sessions[lean] = open_training(
            wide, &options,
            &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .batch = BATCH, .learning_rate = 0.1F,
                            .lora_rank = 2, .activation_bytes = lean));
        ASSERT_OK(ferry_session_set_input(session, 0, tokens, sizeof positions, &test_error));
        ASSERT_OK(ferry_session_set_input(session, 1, positions, sizeof positions, &test_error));
        ASSERT_OK(ferry_session_set_target(session, 0, FERRY_INT32, tokens + 1, sizeof positions,
                                           &test_error));
        float losses[3];
        for (int32_t i = 0; i < 3; i++)
            ASSERT_OK(ferry_session_train_step(session, &losses[i], &test_error));
        ck_assert(losses[2] < losses[0]);
    }
    ck_assert_int_eq(ferry_session_weight_count(sessions[0]), 2 * 6 * 2);
    ck_assert_uint_lt(arena_bytes(sessions[1]), arena_bytes(sessions[0]));
    expect_same_weights(sessions[1], sessions[0], 1e-5);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(wide);
    ferry_model_destroy(model);
}
