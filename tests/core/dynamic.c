/* Control flow, shapes that depend on data, and custom operators. */
#include "support/graphs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static int32_t declare(ferry_builder *b, ferry_type type, ferry_shape shape) {
    return ferry_builder_tensor(
        b, &(ferry_tensor){.size = sizeof(ferry_tensor), .name = "", .type = type, .shape = shape});
}

static void add_operator(ferry_builder *b, ferry_operator op, const int32_t *inputs,
                         int32_t input_count, const int32_t *outputs, int32_t output_count) {
    op.size = sizeof op;
    op.params.size = sizeof op.params;
    op.inputs = inputs;
    op.input_count = input_count;
    op.outputs = outputs;
    op.output_count = output_count;
    ferry_builder_operator(b, &op);
}

/* while (counter != 0) { counter -= 1; (a, b) = (b, relu(a + b)); } */
static ferry_model *fibonacci(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    ferry_shape shape = FERRY_SHAPE(1, 1, 2, 2);
    int32_t in[3][3];
    for (int graph = 0; graph < 3; graph++) {
        if (graph)
            ferry_builder_add_subgraph(b, "");
        in[graph][0] = ferry_builder_input(b, "counter", FERRY_INT64, FERRY_SHAPE(1));
        in[graph][1] = ferry_builder_input(b, "a", FERRY_FLOAT32, shape);
        in[graph][2] = ferry_builder_input(b, "b", FERRY_FLOAT32, shape);
    }
    int32_t one = ferry_builder_constant(b, "", FERRY_INT64, FERRY_SHAPE(1), &(int64_t){1});
    ferry_builder_output(b, add_binary(b, FERRY_OP_SUB, in[2][0], one));
    ferry_builder_output(b, in[2][2]);
    ferry_builder_output(
        b, add_unary(b, FERRY_OP_RELU, add_binary(b, FERRY_OP_ADD, in[2][1], in[2][2])));
    ferry_builder_select_subgraph(b, 1);
    int32_t zero = ferry_builder_constant(b, "", FERRY_INT64, FERRY_SHAPE(1), &(int64_t){0});
    ferry_builder_output(b, add_binary(b, FERRY_OP_NOT_EQUAL, in[1][0], zero));
    ferry_builder_select_subgraph(b, 0);
    int32_t out[] = {declare(b, FERRY_INT64, FERRY_SHAPE(1)), declare(b, FERRY_FLOAT32, shape),
                     declare(b, FERRY_FLOAT32, shape)};
    add_operator(b, (ferry_operator){.type = FERRY_OP_WHILE, .params.subgraphs = {1, 2}}, in[0], 3,
                 out, 3);
    ferry_builder_output(b, out[1]);
    return finish_model(b, add_unary(b, FERRY_OP_NEG, out[2]));
}

static const float seeds[2][4] = {{0, 0, 2, 0}, {1, 2, 1, 0}};

static ferry_session *open_fibonacci(const char *backends, const int64_t *counter) {
    ferry_model *model = fibonacci();
    ferry_options options = test_options(backends);
    ferry_session *session = open_session(model, &options);
    ferry_model_destroy(model);
    ASSERT_OK(ferry_session_set_input(session, 0, counter, sizeof *counter, &test_error));
    for (int i = 0; i < 2; i++)
        ASSERT_OK(ferry_session_set_input(session, 1 + i, seeds[i], sizeof seeds[i], &test_error));
    return session;
}

TEST(a_loop_s_body_is_partitioned_like_any_graph) {
    int64_t counter = 10;
    float first[4];
    ferry_session *session = open_fibonacci("example;cpu", &counter);
    ck_assert_str_eq(placement_of(session), "builtin cpu cpu cpu example example");
    ASSERT_OK(ferry_session_set_output(session, 0, first, sizeof first, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_mem_eq(first, ((float[]){55, 110, 123, 0}), sizeof first);
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 1), -89);
    counter = 0;
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_mem_eq(first, seeds[0], sizeof first);
    ferry_session_destroy(session);
}

TEST(a_profile_counts_every_turn_of_a_loop) {
    enum { TURNS = 10, RUNS = 3 };
    int64_t counter = TURNS;
    ferry_session *session = open_fibonacci("cpu", &counter);
    for (int run = 0; run < RUNS; run++) {
        ferry_session_resume_profile(session);
        ASSERT_OK(ferry_session_run(session, &test_error));
        ferry_session_profile(session, false);
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    const ferry_plan_report *report = session_report(session);
    const int times[] = {RUNS, RUNS * (TURNS + 1), RUNS * TURNS}; /* graph, condition, body */
    unsigned seen = 0;
    for (int32_t i = 0; i < report->step_count; i++) {
        ck_assert_uint_eq(report->steps[i]->timed_runs, times[report->steps[i]->subgraph]);
        seen |= 1U << report->steps[i]->subgraph;
    }
    ck_assert_uint_eq(seen, 7);
    ferry_session_destroy(session);
}

static atomic_bool finished;

static void *keep_cancelling(void *session) {
    while (!atomic_load(&finished)) {
        usleep(2000);
        ferry_session_cancel(session);
    }
    return NULL;
}

TEST(an_endless_loop_is_cancelled_from_another_thread) {
    int64_t counter = -1;
    ferry_session *session = open_fibonacci("cpu", &counter);
    pthread_t canceller;
    ck_assert_int_eq(pthread_create(&canceller, NULL, keep_cancelling, session), 0);
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_CANCELLED, "cancelled");
    atomic_store(&finished, true);
    pthread_join(canceller, NULL);
    counter = 3;
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 0), 2);
    ferry_session_destroy(session);
}

TEST(the_branches_of_an_if_may_differ_in_shape) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t flag = ferry_builder_input(b, "flag", FERRY_BOOL, FERRY_SHAPE(1));
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    int32_t chosen = declare(b, FERRY_FLOAT32, FERRY_SHAPE(2));
    add_operator(b, (ferry_operator){.type = FERRY_OP_IF, .params.subgraphs = {1, 2}},
                 FERRY_LIST(flag, x), &chosen, 1);
    ferry_builder_output(b, add_unary(b, FERRY_OP_NEG, chosen));
    for (int branch = 0; branch < 2; branch++) {
        ferry_builder_add_subgraph(b, "");
        x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
        ferry_builder_output(b, branch ? add_binary(b, FERRY_OP_CONCATENATION, x, x) : x);
    }
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    const float input[] = {1, 2};
    ASSERT_OK(ferry_session_set_input(session, 1, input, sizeof input, &test_error));
    for (int run = 0; run < 4; run++) {
        bool holds = run % 2;
        ASSERT_OK(ferry_session_set_input(session, 0, &holds, 1, &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        ck_assert_int_eq(ferry_session_output(session, 0)->shape.dims[0], holds ? 2 : 4);
        ASSERT_CLOSE(ferry_session_output_data(session, 0), ((float[]){-1, -2, -1, -2}),
                     holds ? 2 : 4, 0);
    }
    ferry_session_destroy(session);
    options.op_backend = "IF=cpu";
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_UNSUPPORTED,
                 "only builtin");
    ferry_model_destroy(model);
}

/* Keeps the values above the threshold in its options. */
static size_t filter(const ferry_operands *operands, float *kept) {
    const float *values = operands->input_data[0];
    size_t count = 0;
    for (size_t i = 0; i < ferry_tensor_elements(operands->inputs[0]); i++)
        if (values[i] > (float)operands->op->custom_options[0] && (count++, kept))
            kept[count - 1] = values[i];
    return count;
}

static ferry_status infer_filter(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                                 ferry_error *error) {
    (void)user, (void)error;
    *scratch_bytes = 0;
    operands->outputs[0]->shape = FERRY_SHAPE((int32_t)filter(operands, NULL));
    return FERRY_OK;
}

static ferry_status run_filter(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user;
    if (filter(operands, operands->output_data[0]) < 4)
        return FERRY_OK;
    snprintf(error->message, sizeof error->message, "too many");
    return FERRY_BAD_DATA;
}

static int32_t add_custom(ferry_builder *b, const char *name, int32_t input) {
    int32_t output = declare(b, FERRY_FLOAT32, FERRY_SHAPE(1));
    add_operator(b,
                 (ferry_operator){.type = FERRY_OP_CUSTOM,
                                  .custom_name = name,
                                  .custom_options = (const uint8_t[]){5},
                                  .custom_option_bytes = 1},
                 &input, 1, &output, 1);
    return output;
}

TEST(an_app_s_custom_operator_decides_its_output_s_shape_from_data) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(4));
    int32_t early = add_unary(b, FERRY_OP_NEG, x);
    int32_t kept = add_unary(b, FERRY_OP_SQUARE, add_custom(b, "Filter", x));
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_CONCATENATION, kept, early));
    ferry_custom_operator definition = {sizeof definition, "Filter",  NULL, 1,
                                        infer_filter,      run_filter};
    ferry_options options = test_options("cpu");
    options.custom_operators = (const ferry_custom_operator *[]){&definition, NULL};
    ferry_session *session = open_session(model, &options);
    float input[] = {6, 1, 7, 2};
    ASSERT_OK(ferry_session_set_input(session, 0, input, sizeof input, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_mem_eq(ferry_session_output_data(session, 0), ((float[]){36, 49, -6, -1, -7, -2}),
                     24);
    input[0] = input[2] = 3;
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_int_eq(ferry_session_output(session, 0)->shape.dims[0], 4);
    ck_assert_mem_eq(ferry_session_output_data(session, 0), ((float[]){-3, -1, -3, -2}), 16);
    memcpy(input, (float[]){9, 9, 9, 9}, sizeof input);
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_DATA,
                 "operator 1 (Filter): too many");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* With `asked` as a constant, or else as the second input. The image is read again afterwards. */
static ferry_model *upsampler(ferry_padding padding, bool is_first, const int32_t *asked) {
    ferry_builder *b = ferry_builder_create(NULL);
    test_random random = {1};
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4, 4, 3));
    int32_t shape = asked ? ferry_builder_integers(b, asked, 4)
                          : ferry_builder_input(b, "shape", FERRY_INT32, FERRY_SHAPE(4));
    int32_t image = is_first ? x : add_unary(b, FERRY_OP_NEG, x);
    int32_t filter = random_constant(b, &random, "filter", FERRY_SHAPE(5, 3, 3, 3), 1);
    int32_t y = declare(b, FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, 5));
    add_operator(b,
                 (ferry_operator){.type = FERRY_OP_TRANSPOSE_CONV,
                                  .params = {.padding = padding, .stride_h = 2, .stride_w = 2}},
                 FERRY_LIST(shape, filter, image), &y, 1);
    ferry_builder_output(b, add_unary(b, FERRY_OP_SQUARE, image));
    return finish_model(b, is_first ? y : add_unary(b, FERRY_OP_RELU, y));
}

TEST_LOOP(a_transposed_convolution_is_placed_once_its_shape_is_known, 12) {
    static const char *const backends[] = {"cpu", "builtin", "opencl;cpu"};
    const bool is_first = iteration & 1, is_same = iteration & 2;
    const ferry_padding padding = is_same ? FERRY_PADDING_SAME : FERRY_PADDING_VALID;
    SKIP_UNLESS(iteration < 8 || has_opencl(), "there is no OpenCL device");
    ferry_model *model = upsampler(padding, is_first, NULL);
    ferry_options options = test_options(backends[iteration / 4]), plain = test_options("builtin");
    options.op_backend = iteration < 4 ? "TRANSPOSE_CONV=cpu" : NULL;
    ferry_session *session = open_session(model, &options);
    for (int32_t turn = 0; turn < 5; turn++) {
        const int32_t asked[] = {1, 7 + turn % 2, 8 - turn / 2 % 2, 5};
        ferry_model *fixed = upsampler(padding, is_first, asked);
        ferry_session *expected = open_session(fixed, &plain);
        set_random_inputs(expected, (uint64_t)turn), set_random_inputs(session, (uint64_t)turn);
        ASSERT_OK(ferry_session_set_input(session, 1, asked, sizeof asked, &test_error));
        ASSERT_OK(ferry_session_run(expected, &test_error));
        ASSERT_OK(ferry_session_run(session, &test_error));
        expect_same_outputs(session, expected, 1e-5);
        ferry_session_destroy(expected);
        ferry_model_destroy(fixed);
    }
    const ferry_plan_report *report = session_report(session);
    ck_assert_int_eq(report->operator_count, is_first ? 2 : 4);
    if (iteration < 4)
        ck_assert_str_eq(report->operators[!is_first]->kernel, "output_shape+conv_transposed");
    ASSERT_OK(ferry_session_set_input(session, 1, (int32_t[]){1, 8, 8, 6}, 16, &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_DATA, "has 6 channels");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(builtin_runs_a_late_transposed_convolution_that_no_backend_takes, 2) {
    ferry_builder *b = ferry_builder_create(NULL);
    test_random random = {1};
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4, 4, 3));
    int32_t shape = ferry_builder_input(b, "shape", FERRY_INT32, FERRY_SHAPE(4));
    int32_t filter = random_constant(b, &random, "filter", FERRY_SHAPE(5, 3, 3, 3), 1);
    int32_t y = declare(b, FERRY_FLOAT32, FERRY_SHAPE(1, 8, 8, 5));
    add_operator(
        b,
        (ferry_operator){.type = FERRY_OP_TRANSPOSE_CONV,
                         .params = {.padding = FERRY_PADDING_SAME, .stride_h = 2, .stride_w = 2}},
        FERRY_LIST(shape, filter, x), &y, 1);
    ferry_model *model = finish_model(b, y);
    ferry_options options = test_options("example"), plain = test_options("cpu");
    options.op_backend = iteration ? "all=example" : NULL;
    ferry_session *sessions[] = {open_session(model, &options), open_session(model, &plain)};
    for (int i = 0; i < 2; i++) {
        set_random_inputs(sessions[i], 1);
        ASSERT_OK(
            ferry_session_set_input(sessions[i], 1, (int32_t[]){1, 7, 8, 5}, 16, &test_error));
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    expect_same_outputs(sessions[0], sessions[1], 1e-5);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

TEST(all_unsupported_operators_are_listed_at_once) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
    x = add_custom(b, "Mystery", add_custom(b, "FlexErf", add_custom(b, "Mystery", x)));
    int32_t y = declare(b, FERRY_FLOAT32, FERRY_SHAPE(1));
    add_operator(b, (ferry_operator){.type = (ferry_operator_type)127}, &x, 1, &y, 1);
    ferry_model *model = finish_model(b, y);
    ferry_options options = test_options("cpu");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_UNSUPPORTED,
                 "custom \"Mystery\" (operator 0 and 1 more), custom \"FlexErf\" (operator 1), "
                 "PLACEHOLDER_FOR_GREATER_OP_CODES (operator 3)");
    ck_assert_ptr_nonnull(strstr(test_error.message, "without SELECT_TF_OPS"));
    ferry_model_destroy(model);
}

/* Each step adds its input to the state. */
TEST_LOOP(recurrent_state_follows_the_batch_axis_and_not_the_time_axis, 2) {
    bool time_major = iteration;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, -1, 1));
    int32_t one = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SHAPE(1, 1), &(float){1});
    int32_t zero = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SHAPE(1), &(float){0});
    int32_t state =
        ferry_builder_tensor(b, &(ferry_tensor){sizeof(ferry_tensor), "", .type = FERRY_FLOAT32,
                                                .shape = FERRY_SHAPE(1, 1), .is_variable = true});
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN,
                                            FERRY_LIST(x, one, one, zero, state),
                                            FERRY_PARAMS(.time_major = time_major)));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    const float input[] = {1, 2, 3, 4, 5, 6};
    const float sums[2][6] = {{1, 3, 3, 7, 5, 11}, {1, 2, 4, 6, 9, 12}};
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(3, 2, 1), &test_error));
    ASSERT_OK(ferry_session_set_input(session, 0, input, sizeof input, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_mem_eq(ferry_session_output_data(session, 0), sums[time_major], sizeof input);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
