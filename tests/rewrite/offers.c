/* Who gets a fused operator, and who its parts. */
#include "harness.h"

/* 0 TANH, 1 LOGISTIC, 2 MUL */
static ferry_model *swish_model(void) {
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = OP(TANH, input(g, FERRY_SHAPE(1, 4, 4, 8)));
    return finish_model(g->builder, OP(MUL, x, OP(LOGISTIC, x)));
}

static const struct {
    const char *backends, *pins, *placement, *fusions;
} offers[] = {
    {"cpu;builtin", NULL, "cpu cpu cpu", "- SWISH"},
    {"builtin;cpu", NULL, "builtin builtin builtin", "-"},
    {"cpu;builtin", "1=builtin", "cpu builtin cpu", "-"},
    {"cpu;builtin", "MUL=cpu", "cpu cpu cpu", "- SWISH"},
    {"builtin;cpu", "MUL=cpu", "builtin builtin cpu", "-"},
    {"builtin", "1-2=cpu", "builtin cpu cpu", "- SWISH"},
};

TEST_LOOP(no_part_leaves_its_place_for_a_fused_operator, sizeof offers / sizeof *offers) {
    ferry_model *model = swish_model();
    ferry_options options = test_options(offers[iteration].backends);
    options.op_backend = offers[iteration].pins;
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(placement_of(session), offers[iteration].placement);
    ck_assert_str_eq(fusions_of(session), offers[iteration].fusions);
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_fused_step_lists_the_files_operators) {
    ferry_model *model = swish_model();
    ferry_options options = test_options("cpu;builtin");
    ferry_session *session = open_session(model, &options);
    const ferry_plan_report *report = session_report(session);
    ck_assert_int_eq(report->steps[0]->operator_count, 3);
    ck_assert_int_eq(report->operators[1]->op->type, FERRY_OP_LOGISTIC);
    ck_assert_int_eq(report->operators[1]->candidate_count, 2);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* A dilated convolution, a swish and a norm. A factor of 1 in each keeps its parts `apart`. */
static ferry_model *trainable_model(int seed, bool apart) {
    graph storage = begin_graph(seed), *g = &storage;
    int32_t channels = seed % 2 ? 3 : 16, top = seed % 3 * 2;
    int32_t x = input(g, FERRY_SHAPE(2, 9, 8, channels));
    x = OP(CONV_2D, x, weights(g, FERRY_SHAPE(channels, 1, 1, channels)));
    x = OP(SPACE_TO_BATCH_ND, x, INTS(2, 2), PAIRS(top, 5 - top, 2, 2));
    x = apart ? OP(MUL, x, number(g, 1)) : x;
    x = WITH(CONV_2D, FERRY_PARAMS(.padding = FERRY_PADDING_VALID), x,
             weights(g, FERRY_SHAPE(5, 3, 3, channels)));
    x = OP(BATCH_TO_SPACE_ND, x, INTS(2, 2), PAIRS(0, 1, 0, 0));
    x = OP(MUL, x, OP(LOGISTIC, apart ? OP(MUL, x, number(g, 1)) : x));
    int32_t squares = MEAN(OP(SQUARE, apart ? OP(MUL, x, number(g, 1)) : x), 3);
    return finish_model(g->builder, OP(MUL, x, OP(RSQRT, OP(ADD, squares, number(g, 0.1F)))));
}

TEST_LOOP(fused_operators_train_as_their_parts_do, 6) {
    ferry_options options = test_options("train");
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        ferry_model *model = trainable_model(iteration, i);
        sessions[i] = open_training(model, &options,
                                    &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = "all"));
        ferry_model_destroy(model);
        set_random_inputs(sessions[i], 1);
        set_random_targets(sessions[i], 2);
        ASSERT_OK(ferry_session_train_step(sessions[i], NULL, &test_error));
    }
    ck_assert_str_eq(fusions_of(sessions[0]), "- CONV_2D SWISH RMS_NORM");
    ck_assert_str_eq(fusions_of(sessions[1]), "-");
    expect_same_weights(sessions[0], sessions[1], 1e-5);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
}

/* cpu has no kernel for a quantised layer with a tanh, and hands it back in the other order. */
TEST(a_reordered_layer_can_use_the_reference_kernel) {
    graph storage = begin_graph(0), *g = &storage;
    int32_t x = ferry_builder_input(g->builder, "x", FERRY_INT8, FERRY_SHAPE(1, 3, 3, 2));
    int32_t filter =
        ferry_builder_constant(g->builder, "filter", FERRY_INT8, FERRY_SHAPE(1, 2, 2, 2),
                               (int8_t[]){9, -4, 7, 1, -8, 3, 5, 2});
    ferry_quantization steps = {1, 0, &(float){0.02F}, &(int32_t){0}};
    ferry_builder_quantize(g->builder, x, steps);
    ferry_builder_quantize(g->builder, filter, steps);
    ferry_model *model = finish_model(
        g->builder, WITH(TRANSPOSE_CONV, FERRY_PARAMS(.activation = FERRY_ACTIVATION_TANH),
                         INTS(1, 3, 3, 1), filter, x));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(session_report(session)->operators[0]->kernel, "reference");
    expect_reference_results(model, &options, 1, 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
