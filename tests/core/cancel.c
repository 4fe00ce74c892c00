/* Tiny models that ask one operator for hours of work. Each test ends only if it is cut short. */
#include "support/graphs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { SIDE = 2048 };

static int32_t add_ones(ferry_builder *b, ferry_shape shape) {
    return add_binary(b, FERRY_OP_FILL, ferry_builder_integers(b, shape.dims, shape.rank),
                      ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SCALAR, &(float){1}));
}

static int32_t add_pool(ferry_builder *b, ferry_operator_type type, int32_t x, int32_t window) {
    return ferry_builder_apply(b, type, FERRY_LIST(x),
                               FERRY_PARAMS(.filter_h = window, .filter_w = window));
}

static int32_t max_pool(ferry_builder *b, int32_t x) {
    return add_pool(b, FERRY_OP_MAX_POOL_2D, x, SIDE);
}

static int32_t average_pool(ferry_builder *b, int32_t x) {
    return add_pool(b, FERRY_OP_AVERAGE_POOL_2D, x, SIDE);
}

static int32_t convolution(ferry_builder *b, int32_t x) {
    return ferry_builder_apply(b, FERRY_OP_CONV_2D,
                               FERRY_LIST(x, add_ones(b, FERRY_SHAPE(1, 512, 512, 1))), NULL);
}

static int32_t depthwise(ferry_builder *b, int32_t x) {
    return ferry_builder_apply(b, FERRY_OP_DEPTHWISE_CONV_2D,
                               FERRY_LIST(x, add_ones(b, FERRY_SHAPE(1, 512, 512, 1))), NULL);
}

static int32_t local_norm(ferry_builder *b, int32_t x) {
    return ferry_builder_apply(b, FERRY_OP_LOCAL_RESPONSE_NORMALIZATION,
                               FERRY_LIST(add_reshape(b, x, FERRY_SHAPE(1, 1, 1, SIDE * SIDE))),
                               FERRY_PARAMS(.radius = SIDE * SIDE, .bias = 1, .beta = 1));
}

static int32_t (*const endless[])(ferry_builder *, int32_t) = {max_pool, average_pool, convolution,
                                                               depthwise, local_norm};
enum { KINDS = sizeof endless / sizeof *endless };

static atomic_bool finished;

/* The pause lets the run get into its operator. */
static void *keep_cancelling(void *session) {
    while (!finished) {
        usleep(50000);
        ferry_session_cancel(session);
    }
    return NULL;
}

static void expect_cancelled(ferry_session *session, bool trains) {
    pthread_t canceller;
    finished = false;
    ck_assert_int_eq(pthread_create(&canceller, NULL, keep_cancelling, session), 0);
    ASSERT_FAILS(trains ? ferry_session_train_step(session, NULL, &test_error)
                        : ferry_session_run(session, &test_error),
                 FERRY_CANCELLED, "cancelled");
    finished = true;
    pthread_join(canceller, NULL);
}

static ferry_options plain_options(const char *backends) {
    ferry_options options = test_options(backends);
    options.check_backends = false;
    options.threads = 2;
    return options;
}

TEST_LOOP(a_long_operator_is_cancelled_from_inside, 4 * KINDS) {
    const char *const backends[] = {"cpu", "builtin", "example;cpu",
                                    strchr(all_backends(), ';') + 1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, SIDE, SIDE, 1));
    ferry_model *model = finish_model(b, endless[iteration / 4](b, x));
    ferry_options options = plain_options(backends[iteration % 4]);
    ferry_session *session = open_session(model, &options);
    size_t bytes = ferry_tensor_bytes(ferry_session_input(session, 0));
    ASSERT_OK(ferry_session_set_input(session, 0, test_allocate(bytes), bytes, &test_error));
    expect_cancelled(session, false);
    ck_assert_ptr_null(ferry_session_output_data(session, 0));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_step_that_is_cancelled_inside_an_operator_changes_no_weight_and_the_next_is_right) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, -1, -1, 1));
    ferry_model *model = finish_model(b, average_pool(b, add_conv(b, &random, x, 1, 1)));
    ferry_options options = plain_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .batch = 1);
    ferry_session *sessions[] = {open_training(model, &options, &training),
                                 open_training(model, &options, &training)};
    ASSERT_OK(
        ferry_session_resize_input(sessions[0], 0, FERRY_SHAPE(1, SIDE, SIDE, 1), &test_error));
    ASSERT_OK(ferry_session_prepare(sessions[0], &test_error));
    set_random_inputs(sessions[0], 1);
    set_random_targets(sessions[0], 1);
    expect_cancelled(sessions[0], true);
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(ferry_session_resize_input(sessions[i], 0, FERRY_SHAPE(1, 4, 4, 1), &test_error));
        ASSERT_OK(ferry_session_prepare(sessions[i], &test_error));
        set_random_inputs(sessions[i], 2);
        set_random_targets(sessions[i], 2);
        ASSERT_OK(ferry_session_train_step(sessions[i], NULL, &test_error));
    }
    expect_same_weights(sessions[0], sessions[1], 0);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

static int32_t count_folded(const ferry_model *model, ferry_operator_type type) {
    ferry_options options = plain_options("cpu");
    ferry_session *session = open_session(model, &options);
    const ferry_plan_report *report = session_report(session);
    int32_t folded = 0;
    for (int32_t i = 0; i < report->operator_count; i++)
        folded += !report->operators[i]->backend &&
                  ferry_model_graph(model, 0)->operators[i]->type == type;
    ferry_session_destroy(session);
    return folded;
}

TEST_LOOP(an_operator_on_constants_is_folded_only_if_that_is_quick, 2) {
    bool is_quick = iteration;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t ones = add_ones(b, FERRY_SHAPE(1, 1024, 1024, 1));
    ferry_model *model =
        finish_model(b, add_pool(b, FERRY_OP_MAX_POOL_2D, ones, is_quick ? 2 : 1024));
    ck_assert_int_eq(count_folded(model, FERRY_OP_MAX_POOL_2D), is_quick);
    ferry_model_destroy(model);
}

/* Each reads a million values and writes one, so no bound on memory stops them. */
TEST(many_quick_operators_together_are_not_all_folded) {
    enum { SUMS = 1000 };
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t ones = add_ones(b, FERRY_SHAPE(1 << 20));
    int32_t axes = ferry_builder_integers(b, FERRY_LIST(0));
    for (int i = 0; i < SUMS; i++)
        ferry_builder_output(b, add_binary(b, FERRY_OP_SUM, ones, axes));
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    int32_t folded = count_folded(model, FERRY_OP_SUM);
    ck_assert(folded > 0 && folded < SUMS / 10);
    ferry_model_destroy(model);
}
