#include "support/graphs.h"

#include <jansson.h>

static ferry_model *negation(ferry_shape shape) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    int32_t y = add_unary(b, FERRY_OP_NEG, x);
    ferry_builder_rename(b, y, "y");
    ferry_builder_output(b, y);
    ferry_builder_output(b, y);
    return finish_model(b, x);
}

TEST_LOOP(outputs_arrive_in_the_app_s_buffers_even_when_repeated_or_an_input, 2) {
    ferry_model *model = negation(FERRY_SHAPE(3));
    ferry_options options = test_options("cpu");
    options.check_backends = iteration;
    ferry_session *session = open_session(model, &options);
    ferry_model_destroy(model);
    float input[] = {1, 2, 3};
    float outputs[3][3] = {0};
    ck_assert_ptr_null(ferry_session_output_data(session, 0));
    ASSERT_OK(ferry_session_set_input(session, 0, input, sizeof input, &test_error));
    for (int i = 0; i < 3; i++)
        ASSERT_OK(ferry_session_set_output(session, i, outputs[i], sizeof outputs[i], &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    for (int i = 0; i < 3; i++)
        ASSERT_CLOSE(outputs[i], i < 2 ? ((float[]){-1, -2, -3}) : input, 3, 0);
    ck_assert_ptr_eq(ferry_session_output_data(session, 0), outputs[0]);

    for (int i = 0; i < 3; i++)
        ASSERT_OK(ferry_session_set_output(session, i, NULL, 0, &test_error));
    input[0] = 5;
    ASSERT_OK(ferry_session_run(session, &test_error));
    input[0] = 6;
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 1), -5);
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 2), 5);
    ck_assert_float_eq(outputs[0][0], -1);
    ferry_session_destroy(session);
}

/* Through the app's own buffer, or through the session's. */
TEST_LOOP(a_result_can_be_fed_back_where_it_lies, 2) {
    enum { COUNT = 1000 };
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t axis = ferry_builder_integers(b, FERRY_LIST(0));
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_REVERSE_V2, FERRY_LIST(x, axis), NULL));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    float state[COUNT];
    for (int i = 0; i < COUNT; i++)
        state[i] = (float)i;
    if (iteration)
        ASSERT_OK(ferry_session_set_output(session, 0, state, sizeof state, &test_error));
    const float *latest = state;
    for (int run = 0; run < 4; run++) {
        if (run == 0 || !iteration)
            ASSERT_OK(ferry_session_set_input(session, 0, latest, sizeof state, &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        latest = ferry_session_output_data(session, 0);
        for (int i = 0; i < COUNT; i++)
            ck_assert_float_eq(latest[i], run % 2 ? i : COUNT - 1 - i);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(misuse_gets_a_message_and_leaves_the_session_usable) {
    ferry_model *model = negation(FERRY_SHAPE(-1, 3));
    ferry_options options = test_options("cpu");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(NULL, &options, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "NULL");
    ASSERT_FAILS(ferry_session_run(NULL, &test_error), FERRY_BAD_ARGUMENT, "NULL");
    session = open_session(model, &options);
    float data[7] = {0};
    float small[2];
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_ARGUMENT,
                 "input 0 (\"x\") has not been set");
    ASSERT_FAILS(ferry_session_set_input(session, 1, data, 12, &test_error), FERRY_BAD_ARGUMENT,
                 "no input 1");
    ASSERT_FAILS(ferry_session_set_input(session, 0, data, 8, &test_error), FERRY_BAD_DATA,
                 "12 bytes, not 8");
    ASSERT_FAILS(ferry_session_set_input(session, 0, (char *)data + 1, 12, &test_error),
                 FERRY_BAD_ARGUMENT, "aligned");
    ASSERT_FAILS(ferry_session_resize_input(session, 0, FERRY_SHAPE(2, 3, 1), &test_error),
                 FERRY_BAD_DATA, "[-1, 3]");
    ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_BAD_ARGUMENT,
                 "does not train");
    ASSERT_OK(ferry_session_set_input(session, 0, data, 12, &test_error));
    ASSERT_OK(ferry_session_set_output(session, 0, small, sizeof small, &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_DATA, "needs 12 bytes");
    ASSERT_OK(ferry_session_set_output(session, 0, NULL, 0, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(2, 3), &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_ARGUMENT, "has not been set");
    ck_assert(ferry_session_find_output(session, "y") == 0 &&
              ferry_session_find_input(session, "y") == -1);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(inputs_are_resized_to_more_shapes_than_are_cached_and_to_nothing) {
    ferry_model *model = negation(FERRY_SHAPE(-1));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    float input[20];
    for (int32_t round = 0; round < 40; round++) {
        int32_t length = round * 7 % 20;
        for (int32_t i = 0; i < length; i++)
            input[i] = (float)(round + i);
        ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(length), &test_error));
        ASSERT_OK(ferry_session_set_input(session, 0, input, (size_t)length * sizeof(float),
                                          &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        ck_assert_int_eq(ferry_session_output(session, 0)->shape.dims[0], length);
        const float *output = ferry_session_output_data(session, 0);
        ck_assert(length == 0 || output[length - 1] == -input[length - 1]);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_signature_picks_its_subgraph) {
    ferry_builder *b = ferry_builder_create(NULL);
    for (int i = 0; i < 2; i++) {
        if (i)
            ferry_builder_add_subgraph(b, "second");
        int32_t x = ferry_builder_input(b, i ? "q" : "p", FERRY_FLOAT32, FERRY_SHAPE(1));
        ferry_builder_output(b, add_unary(b, i ? FERRY_OP_SQUARE : FERRY_OP_NEG, x));
        ferry_builder_signature(b, i ? "square" : "negate");
    }
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    ferry_options options = test_options("cpu");
    options.signature = "square";
    ferry_session *session = open_session(model, &options);
    float three = 3;
    ASSERT_OK(ferry_session_set_input(session, ferry_session_find_input(session, "q"), &three,
                                      sizeof three, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 0), 9);
    ferry_session_destroy(session);
    options.signature = "cube";
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "it has \"negate\", \"square\"");
    ferry_model_destroy(model);
}

TEST(constants_and_shape_arithmetic_are_folded) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 2));
    int32_t halves =
        ferry_builder_constant(b, "h", FERRY_FLOAT16, FERRY_SHAPE(2), (uint16_t[]){0x3C00, 0xC000});
    int32_t sum = add_binary(b, FERRY_OP_ADD, x, add_unary(b, FERRY_OP_DEQUANTIZE, halves));
    int32_t shape = add_unary(b, FERRY_OP_SHAPE, sum);
    add_unary(b, FERRY_OP_TANH, x);
    ferry_builder_output(b, sum);
    ferry_model *model = finish_model(b, shape);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(placement_of(session), "- cpu - -");
    float input[] = {10, 20, 30, 40};
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(2, 2), &test_error));
    ASSERT_OK(ferry_session_set_input(session, 0, input, sizeof input, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_mem_eq(ferry_session_output_data(session, 0), ((float[]){11, 18, 31, 38}),
                     sizeof input);
    ck_assert_mem_eq(ferry_session_output_data(session, 1), ((int32_t[]){2, 2}), 8);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_profile_times_every_step_and_a_trace_is_whole_after_each_run) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("example;cpu");
    options.trace_file = test_path("trace.json");
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    for (int run = 0; run < 4; run++) {
        if (run < 2)
            ferry_session_profile(session, true);
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    const ferry_plan_report *report = session_report(session);
    for (int32_t i = 0; i < report->step_count; i++)
        ck_assert_uint_eq(report->steps[i]->timed_runs, 3);
    json_t *trace = json_load_file(options.trace_file, 0, NULL);
    int32_t spans = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(trace, "traceEvents")); i++)
        spans += json_object_get(json_array_get(json_object_get(trace, "traceEvents"), i), "dur") !=
                 NULL;
    ck_assert_int_eq(spans, 4 * report->step_count);
    json_decref(trace);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
