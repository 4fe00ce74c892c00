#include "harness.h"

static int32_t call(graph *g, int32_t body, const int32_t *inputs, int32_t count, int32_t results) {
    int32_t outputs[4];
    for (int32_t i = 0; i < results; i++)
        outputs[i] = ferry_builder_tensor(g->builder, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                                      .name = "result",
                                                                      .shape = FERRY_SHAPE(1, 4)});
    ferry_builder_operator(
        g->builder, &(ferry_operator){
                        .size = sizeof(ferry_operator),
                        .type = FERRY_OP_STABLEHLO_COMPOSITE,
                        .input_count = count,
                        .output_count = results,
                        .inputs = inputs,
                        .outputs = outputs,
                        .custom_name = "odml.rms_norm",
                        .custom_options = (const uint8_t *)"abc",
                        .custom_option_bytes = 3,
                        .params = {.size = sizeof(ferry_params), .mode = 2, .subgraphs = {body}}});
    return outputs[0];
}

static int32_t begin_body(graph *g) {
    ferry_builder_add_subgraph(g->builder, "body");
    return input(g, FERRY_SHAPE(1, 4));
}

/* 0 NEG, 1 a composite that gives its input and twice an inner one's swish of it, 2 ADD, 3 ADD */
static ferry_model *nested_model(void) {
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = OP(NEG, input(g, FERRY_SHAPE(1, 4)));
    int32_t y = call(g, 1, &x, 1, 3);
    ferry_builder_output(g->builder, OP(ADD, OP(ADD, y, y + 1), y + 2));
    x = begin_body(g);
    y = call(g, 2, &x, 1, 1);
    ferry_builder_output(g->builder, x);
    ferry_builder_output(g->builder, y);
    ferry_builder_output(g->builder, y);
    x = begin_body(g);
    return finish_model(g->builder, OP(MUL, x, OP(LOGISTIC, x)));
}

static void expect_results(ferry_session *session) {
    static const float x[] = {0, 1, -1, 2}, y[] = {0, -1.5378828F, 2.4621172F, -2.4768117F};
    ASSERT_OK(ferry_session_set_input(session, 0, x, sizeof x, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0), y, 4, 1e-5);
}

TEST_LOOP(a_composite_runs_as_one_operator_of_the_file, 4) {
    static const char *const pins[] = {NULL, "1=builtin", "odml.rms_norm=builtin", "2=builtin"};
    static const char *const placements[] = {"cpu cpu cpu cpu", "cpu builtin cpu cpu",
                                             "cpu builtin cpu cpu", "cpu cpu builtin cpu"};
    ferry_model *model = nested_model();
    ferry_options options = test_options("cpu");
    options.op_backend = pins[iteration];
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(placement_of(session), placements[iteration]);
    ck_assert_str_eq(fusions_of(session), iteration % 3 ? "-" : "- SWISH -");
    expect_results(session);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_saved_model_keeps_its_composites) {
    ferry_model *model = nested_model();
    for (int i = 0; i < 2; i++) {
        const char *path = test_path(i ? "model.circle" : "model.tflite");
        ASSERT_OK(ferry_model_save(model, path, &test_error));
        ferry_model_destroy(model);
        ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
        const ferry_operator *op = ferry_model_graph(model, 0)->operators[1];
        ck_assert_str_eq(op->custom_name, "odml.rms_norm");
        ck_assert_int_eq(op->custom_option_bytes, 3);
        ck_assert_mem_eq(op->custom_options, "abc", 3);
        ck_assert_int_eq(op->params.mode, 2);
    }
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    expect_results(session);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static ferry_model *normed_model(bool as_composite) {
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = add_dense(g->builder, &g->random, input(g, FERRY_SHAPE(1, 3)), 4);
    int32_t gamma = weights(g, FERRY_SHAPE(4));
    if (as_composite) {
        ferry_builder_output(g->builder, call(g, 1, FERRY_LIST(x, gamma), 1));
        x = begin_body(g);
        gamma = input(g, FERRY_SHAPE(4));
    }
    int32_t factor = OP(RSQRT, OP(ADD, MEAN(OP(SQUARE, x), 1), number(g, 0.1F)));
    return finish_model(g->builder, OP(MUL, OP(MUL, x, factor), gamma));
}

TEST(a_composite_norm_trains_as_its_parts_do_and_is_exported_whole) {
    ferry_options options = test_options("train");
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        ferry_model *model = normed_model(i);
        sessions[i] =
            open_training(model, &options,
                          &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = "all", .batch = 5));
        ferry_model_destroy(model);
        set_random_inputs(sessions[i], 1);
        set_random_targets(sessions[i], 2);
        ASSERT_OK(ferry_session_train_step(sessions[i], NULL, &test_error));
    }
    ck_assert_int_eq(ferry_session_weight_count(sessions[1]), 3);
    expect_same_weights(sessions[0], sessions[1], 1e-6);
    const char *path = test_path("trained.tflite");
    ferry_model *exported = NULL;
    ASSERT_OK(ferry_session_export(sessions[1], path, &test_error));
    ASSERT_OK(ferry_model_open(path, NULL, &exported, &test_error));
    ck_assert_int_eq(ferry_model_graph(exported, 0)->operators[1]->type,
                     FERRY_OP_STABLEHLO_COMPOSITE);
    ferry_model_destroy(exported);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
}

/* Its shapes come from the data, so the stage ends inside it. */
TEST(a_composite_may_span_stages) {
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = input(g, FERRY_SHAPE(1, 4));
    ferry_builder_output(g->builder, OP(NEG, call(g, 1, &x, 1, 1)));
    x = begin_body(g);
    int32_t places = OP(WHERE, OP(GREATER, OP(ABS, x), number(g, 0.5F)));
    int32_t total = OP(SUM, WITH(CAST, FERRY_PARAMS(.out_type = FERRY_FLOAT32), places), INTS(0));
    ferry_model *model = finish_model(g->builder, OP(MUL, x, OP(SUM, total, INTS(0))));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    static const float given[] = {0, 1, 0, -2}, expected[] = {0, -4, 0, 8};
    ASSERT_OK(ferry_session_set_input(session, 0, given, sizeof given, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0), expected, 4, 1e-6);
    ck_assert_str_eq(placement_of(session), "cpu cpu");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(a_composite_must_fit_its_decomposition, 3) {
    static const char *const causes[] = {"runs itself", "it runs subgraph 5", "2 values meet 1"};
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = input(g, FERRY_SHAPE(1, 4));
    ferry_builder_output(g->builder,
                         call(g, (int32_t[]){0, 5, 1}[iteration], &x, 1, 1 + iteration / 2));
    ferry_builder_output(g->builder, begin_body(g));
    ferry_model *model = NULL;
    ASSERT_FAILS(ferry_builder_finish(g->builder, &model, &test_error), FERRY_BAD_MODEL,
                 causes[iteration]);
}

TEST(composites_that_double_at_each_level_meet_the_limits) {
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = input(g, FERRY_SHAPE(1, 4));
    for (int32_t level = 1; level <= 30; level++) {
        x = call(g, level, &x, 1, 1);
        ferry_builder_output(g->builder, call(g, level, &x, 1, 1));
        x = begin_body(g);
    }
    ferry_model *model = finish_model(g->builder, OP(NEG, x));
    ferry_options options = test_options("cpu");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_OVER_LIMIT,
                 "composites opened");
    ferry_model_destroy(model);
}
