#include "support/graphs.h"

#include <stdio.h>

enum { TEXT_BYTES = 4096 };

/* Writes the manifest of a backend that hosts the toy, and returns options that find it. */
static ferry_options with_toy(const char *name, const char *options, const char *backends) {
    char file[64], text[TEXT_BYTES];
    snprintf(file, sizeof file, "plugins/%s.ini", name);
    snprintf(text, sizeof text,
             "[backend]\nlibrary = %s\npriority = -1\n[options]\nlibrary = %s\noptions = %s\n",
             DELEGATE_BACKEND, TOY_DELEGATE, options);
    test_write_file(file, text, strlen(text));
    ferry_options result = test_options(backends);
    result.plugin_path = test_path("plugins");
    return result;
}

static void expect_placement(const ferry_options *options, const char *placement) {
    ferry_model *model = small_classifier(2);
    ferry_session *session = open_session(model, options);
    ck_assert_str_eq(placement_of(session), placement);
    expect_reference_results(model, options, 1, 1e-5);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_delegate_takes_the_nodes_that_it_chooses) {
    ferry_options options = with_toy("toy", "", "toy;cpu");
    expect_placement(&options, "toy toy toy cpu toy cpu");
}

TEST(a_delegate_may_choose_among_its_partitions) {
    ferry_options options = with_toy("toy", "partitions:first", "toy;cpu");
    expect_placement(&options, "toy toy toy cpu cpu cpu");
}

TEST(each_manifest_has_a_delegate_of_its_own) {
    with_toy("one", "partitions:first", NULL);
    ferry_options options = with_toy("two", "shift=0;results: device;", "one;two;cpu");
    expect_placement(&options, "one one one cpu two cpu");
}

TEST_LOOP(a_delegate_that_fails_early_leaves_its_nodes_to_the_next_backend, 2) {
    ferry_options options = with_toy("toy", iteration ? "fail:choose" : "fail:prepare", "toy;cpu");
    expect_placement(&options, "cpu cpu cpu cpu cpu cpu");
}

TEST_LOOP(random_graphs_give_the_same_results_with_a_delegate, 20) {
    ferry_options options = with_toy("toy", iteration % 2 ? "results:device" : "", "toy;cpu");
    ferry_model *model = random_graph((uint64_t)iteration);
    expect_reference_results(model, &options, 2, 1e-4);
    ferry_model_destroy(model);
}

TEST(a_run_that_fails_has_the_delegates_words) {
    ferry_options options = with_toy("toy", "fail:invoke", "toy;cpu");
    ferry_model *model = small_classifier(1);
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BACKEND_ERROR,
                 "told to fail in invoke");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_delegate_that_cannot_be_made_says_why) {
    static const struct {
        const char *options, *given;
        ferry_status status;
        const char *words;
    } cases[] = {
        {"colour:red", NULL, FERRY_BACKEND_ERROR, "the toy has no such option"},
        {"colour", NULL, FERRY_BAD_ARGUMENT, "is not like key:value"},
        {"", "toy.library=/nowhere/libnone.so", FERRY_BACKEND_ERROR, "cannot load the delegate"},
        {"", "toy.library=" NEEDY_DELEGATE, FERRY_BACKEND_ERROR,
         "needs the C++ of TensorFlow Lite"},
        {"", "toy.library=" DELEGATE_BACKEND, FERRY_BACKEND_ERROR, "is not an external delegate"}};
    ferry_model *model = small_classifier(1);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ferry_options options = with_toy("toy", cases[i].options, "toy");
        options.backend_options = cases[i].given;
        ferry_session *session = NULL;
        ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), cases[i].status,
                     cases[i].words);
    }
    ferry_model_destroy(model);
}

TEST(a_delegate_runs_a_model_that_was_compiled_for_its_device) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    int32_t y = ferry_builder_tensor(
        builder, &(ferry_tensor){sizeof(ferry_tensor), "y", .shape = FERRY_SHAPE(2)});
    ferry_builder_operator(builder, &(ferry_operator){.size = sizeof(ferry_operator),
                                                      .type = FERRY_OP_CUSTOM,
                                                      .custom_name = "edgetpu-custom-op",
                                                      .input_count = 1,
                                                      .inputs = &x,
                                                      .output_count = 1,
                                                      .outputs = &y});
    ferry_model *model = finish_model(builder, y);
    ferry_options options = with_toy("toy", "shift:10", "toy;cpu");
    ferry_session *session = open_session(model, &options);
    const float input[] = {-1, 2}, expected[] = {10, 12};
    ASSERT_OK(ferry_session_set_input(session, 0, input, sizeof input, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0), expected, 2, 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_delegate_runs_the_frozen_backbone_in_training) {
    ferry_model *model = small_classifier(1);
    ferry_options options[] = {with_toy("toy", "", "toy;cpu"), test_options("cpu")};
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .optimizer = FERRY_OPTIMIZER_SGD,
                       .learning_rate = 0.1F, .trainable = "last:1", .batch = 4);
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = open_training(model, &options[i], &training);
        for (uint64_t step = 0; step < 3; step++) {
            float loss = 0;
            set_random_inputs(sessions[i], step);
            set_random_targets(sessions[i], step);
            ASSERT_OK(ferry_session_train_step(sessions[i], &loss, &test_error));
        }
    }
    ck_assert_ptr_nonnull(strstr(placement_of(sessions[0]), "toy toy toy "));
    ck_assert_ptr_nonnull(strstr(placement_of(sessions[0]), " train"));
    expect_same_weights(sessions[0], sessions[1], 1e-5);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}
