#include "support/graphs.h"

#include <math.h>
#include <stdio.h>

static ferry_session *open_classifier(int32_t file_batch, const char *backends,
                                      ferry_training training) {
    ferry_model *model = small_classifier(file_batch);
    ferry_options options = test_options(backends);
    ferry_session *session = open_training(model, &options, &training);
    ferry_model_destroy(model);
    return session;
}

static float step_on(ferry_session *session, uint64_t seed) {
    float loss = 0;
    set_random_inputs(session, seed);
    set_random_targets(session, seed);
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    return loss;
}

#define ADAM(...)                                                                                  \
    FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM, __VA_ARGS__)

TEST(a_batch_size_built_into_the_file_follows_the_session_s) {
    ferry_session *rebatched = open_classifier(1, "cpu", ADAM(.batch = 2));
    ferry_session *native = open_classifier(5, "cpu", ADAM());
    ASSERT_OK(ferry_session_set_batch(rebatched, 5, &test_error));
    ck_assert_float_eq(step_on(rebatched, 1), step_on(native, 1));
    expect_same_weights(rebatched, native, 0);
    ferry_session_destroy(rebatched);
    ferry_session_destroy(native);
}

TEST(training_lowers_the_loss_and_the_export_computes_what_the_session_does) {
    ferry_session *session = open_classifier(1, "cpu", ADAM(.learning_rate = 0.01F));
    const int32_t label = 2;
    float first = 0;
    float last = 0;
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_INT32, &label, sizeof label, &test_error));
    for (int step = 0; step < 20; step++)
        ASSERT_OK(ferry_session_train_step(session, step ? NULL : &first, &test_error));
    ASSERT_OK(ferry_session_evaluate(session, &last, &test_error));
    ck_assert_float_lt(last, first / 10);
    ck_assert_float_eq_tol(
        last, -logf(((const float *)ferry_session_output_data(session, 0))[label]), 1e-5F);

    const char *path = test_path("trained.tflite");
    ferry_model *exported = NULL;
    ferry_options options = test_options("cpu");
    ASSERT_OK(ferry_session_export(session, path, &test_error));
    ASSERT_OK(ferry_model_open(path, NULL, &exported, &test_error));
    ferry_session *reopened = open_session(exported, &options);
    set_random_inputs(reopened, 1);
    ASSERT_OK(ferry_session_run(reopened, &test_error));
    expect_same_outputs(reopened, session, 1e-5);
    ferry_session_destroy(reopened);
    ferry_model_destroy(exported);
    ferry_session_destroy(session);
}

TEST(a_frozen_start_runs_anywhere_and_its_features_can_stand_in_for_it) {
    ferry_session *whole =
        open_classifier(1, "example;cpu", ADAM(.batch = 3, .trainable = "last:1"));
    ferry_session *cached =
        open_classifier(1, "example;cpu", ADAM(.batch = 3, .trainable = "last:1"));
    ck_assert_str_eq(placement_of(whole), "example example example cpu train -");
    float features[3][60];
    float loss = 0;
    ck_assert_uint_eq(ferry_session_feature_bytes(cached), sizeof features[0]);
    set_random_inputs(cached, 1);
    ASSERT_OK(ferry_session_compute_features(cached, features, sizeof features, &test_error));
    set_random_inputs(cached, 2);
    set_random_targets(cached, 1);
    ASSERT_FAILS(ferry_session_set_features(cached, features, 4, &test_error), FERRY_BAD_DATA,
                 "720 bytes");
    ASSERT_OK(ferry_session_set_features(cached, features, sizeof features, &test_error));
    ASSERT_OK(ferry_session_train_step(cached, &loss, &test_error));
    ck_assert_float_eq(loss, step_on(whole, 1));
    expect_same_weights(cached, whole, 0);
    ferry_session_destroy(whole);
    ferry_session_destroy(cached);
}

TEST(features_cover_the_loss_of_an_output_that_is_wholly_frozen) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x =
        add_dense(b, &random, ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4)), 5);
    ferry_builder_output(b, add_unary(b, FERRY_OP_SOFTMAX, add_dense(b, &random, x, 3)));
    ferry_model *model = finish_model(b, add_dense(b, &random, x, 2));
    ferry_options options = test_options("cpu");
    ferry_session *whole = open_training(model, &options, &ADAM(.trainable = "last:1"));
    ferry_session *cached = open_training(model, &options, &ADAM(.trainable = "last:1"));
    size_t bytes = ferry_session_feature_bytes(cached);
    void *features = test_allocate(bytes);
    float loss = 0;
    set_random_inputs(cached, 1);
    ASSERT_OK(ferry_session_compute_features(cached, features, bytes, &test_error));
    set_random_inputs(cached, 2);
    ASSERT_OK(ferry_session_run(cached, &test_error));
    set_random_targets(cached, 1);
    ASSERT_OK(ferry_session_set_features(cached, features, bytes, &test_error));
    ASSERT_OK(ferry_session_train_step(cached, &loss, &test_error));
    ck_assert_float_eq(loss, step_on(whole, 1));
    ferry_session_destroy(whole);
    ferry_session_destroy(cached);
    ferry_model_destroy(model);
}

TEST(a_bad_batch_changes_no_weight) {
    ferry_session *session = open_classifier(1, "cpu", ADAM());
    ferry_session *untouched = open_classifier(1, "cpu", ADAM());
    int32_t labels[] = {4, 0};
    float picture[90] = {0};
    ASSERT_OK(ferry_session_set_input(session, 0, picture, sizeof picture, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_BAD_ARGUMENT,
                 "no output has a target");
    ASSERT_OK(
        ferry_session_set_target(session, 0, FERRY_INT32, labels, sizeof labels, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_BAD_DATA,
                 "4 bytes, not 8");
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_INT32, labels, 4, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_BAD_DATA, "4");
    const float undefined[] = {NAN, 0, 0, 0};
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, undefined, sizeof undefined,
                                       &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_NOT_FINITE,
                 "the target");
    ck_assert_float_eq(step_on(session, 1), step_on(untouched, 1));
    expect_same_weights(session, untouched, 0);
    ferry_session_destroy(session);
    ferry_session_destroy(untouched);
}

TEST(an_operator_without_a_backward_kernel_is_named_only_if_it_is_on_the_path) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4));
    x = add_unary(b, FERRY_OP_FLOOR, add_dense(b, &random, x, 4));
    ferry_model *model = finish_model(b, add_dense(b, &random, x, 2));
    ferry_options options = test_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE);
    ferry_session *session = NULL;
    ASSERT_FAILS(
        ferry_session_create_for_training(model, &options, &training, &session, &test_error),
        FERRY_UNSUPPORTED, "operator 1 (FLOOR");
    training.trainable = "last:1";
    ferry_session_destroy(open_training(model, &options, &training));
    training.momentum = 2;
    ASSERT_FAILS(
        ferry_session_create_for_training(model, &options, &training, &session, &test_error),
        FERRY_BAD_ARGUMENT, "momentum");
    ferry_model_destroy(model);
}

TEST(an_output_without_a_backward_path_matters_only_if_it_has_a_target) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x =
        add_dense(b, &random, ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4)), 2);
    ferry_builder_output(b, add_unary(b, FERRY_OP_FLOOR, x));
    ferry_model *model = finish_model(b, x);
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE));
    const float target[] = {3, -3};
    float losses[2];
    set_random_inputs(session, 1);
    ASSERT_OK(
        ferry_session_set_target(session, 1, FERRY_FLOAT32, target, sizeof target, &test_error));
    for (int step = 0; step < 2; step++)
        ASSERT_OK(ferry_session_train_step(session, &losses[step], &test_error));
    ck_assert_float_lt(losses[1], losses[0]);
    ASSERT_OK(
        ferry_session_set_target(session, 0, FERRY_FLOAT32, target, sizeof target, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_UNSUPPORTED,
                 "operator 1 (FLOOR");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_resumed_run_equals_an_unbroken_one_bit_for_bit) {
    ferry_session *unbroken = open_classifier(2, "cpu", ADAM());
    ferry_session *resumed = open_classifier(2, "cpu", ADAM());
    const char *path = test_path("run.checkpoint");
    ferry_progress progress = {.epoch = 3, .sample = 40, .seed = 9};
    step_on(unbroken, 1);
    step_on(unbroken, 2);
    ASSERT_OK(ferry_session_save_checkpoint(unbroken, path, &progress, &test_error));
    progress = (ferry_progress){0};
    ASSERT_OK(ferry_session_load_checkpoint(resumed, path, &progress, &test_error));
    ck_assert(progress.step == 2 && progress.epoch == 3 && progress.sample == 40 &&
              progress.seed == 9);
    ck_assert_float_eq(step_on(resumed, 3), step_on(unbroken, 3));
    expect_same_weights(resumed, unbroken, 0);
    ferry_session_destroy(unbroken);
    ferry_session_destroy(resumed);
}

static void expect_refusal(ferry_session *session, const char *path, const char *words) {
    ASSERT_FAILS(ferry_session_load_checkpoint(session, path, NULL, &test_error), FERRY_BAD_DATA,
                 words);
    ferry_session_destroy(session);
}

TEST(a_foreign_or_damaged_checkpoint_is_refused_with_the_cause) {
    ferry_session *session = open_classifier(1, "cpu", ADAM());
    const char *path = test_path("run.checkpoint");
    ASSERT_OK(ferry_session_save_checkpoint(session, path, NULL, &test_error));
    expect_refusal(open_classifier(2, "cpu", ADAM()), path, "another model");
    expect_refusal(open_classifier(1, "cpu", ADAM(.trainable = "last:1")), path, "other weights");
    expect_refusal(open_classifier(1, "cpu", FERRY_TRAINING(.loss = FERRY_LOSS_CCE)), path,
                   "is Adam, not SGD");
    expect_refusal(open_classifier(1, "cpu", ADAM()), test_write_file("text", "hello, world", 12),
                   "not a Ferry checkpoint");
    FILE *file = fopen(path, "r+");
    ck_assert(file && fseek(file, 500, SEEK_SET) == 0 && fputs("oops", file) >= 0 &&
              fclose(file) == 0);
    expect_refusal(session, path, "damaged");
}

TEST_LOOP(a_constant_that_holds_no_numbers_is_not_taken_for_weights, 2) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    const ferry_string texts[4] = {{"a", 1}, {"b", 1}, {"c", 1}, {"d", 1}};
    int32_t odd = iteration ? ferry_builder_constant(b, "", FERRY_STRING, FERRY_SHAPE(2, 2), texts)
                            : ferry_builder_constant(b, "", FERRY_RESOURCE, FERRY_SHAPE(2, 2),
                                                     (int32_t[4]){0});
    int32_t w = ferry_builder_tensor(
        b, &(ferry_tensor){.size = sizeof(ferry_tensor), .name = "w", .shape = {2, {2, 2}}});
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_DEQUANTIZE,
                                                .input_count = 1,
                                                .output_count = 1,
                                                .inputs = &odd,
                                                .outputs = &w});
    test_random random = {1};
    x = add_dense(b, &random, add_binary(b, FERRY_OP_FULLY_CONNECTED, x, w), 2);
    ferry_model *model = finish_model(b, x);
    ferry_options options = test_options("cpu");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create_for_training(model, &options, &ADAM(), &session, &test_error),
                 FERRY_UNSUPPORTED, iteration ? "DEQUANTIZE" : "resource");
    ferry_model_destroy(model);
}
