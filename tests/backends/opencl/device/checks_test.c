/* A driver that reports success and computes nothing must never give a wrong answer. */
#include "backends/opencl/device/driver.h"
#include "backends/opencl/quantized.h"
#include "ferry/train.h"

static ferry_options fresh_options(const char *backends, const char *settings) {
    ferry_options options = opencl_options(backends, settings);
    options.cache_folder = test_path("cache");
    return options;
}

/* A convolution, a depthwise one, and a convolution. */
static ferry_model *three_layers(void) {
    sketch g = start_sketch(1);
    int32_t x = convolve(&g, input(&g, FERRY_SHAPE(1, 3, 3, 2)), 3, 3, 1);
    x = APPLY(&g, DEPTHWISE_CONV_2D, OF(x, weight(&g, FERRY_SHAPE(1, 3, 3, 3))), 0);
    return finish_model(g.builder, convolve(&g, x, 2, 3, 1));
}

TEST(only_the_wrong_kernels_operator_moves_and_the_verdict_is_kept) {
    ferry_model *model = three_layers();
    ferry_options options = fresh_options("opencl;cpu", "opencl.layout=planes");
    driver.spoiled_kernel = "window";
    for (int start = 0; start < 2; start++) {
        driver.spoiled_launches = 0;
        options.log = remember;
        options.log_user = test_allocate(LOG_BYTES);
        ferry_session *session = open_session(model, &options);
        const ferry_plan_report *report = session_report(session);
        for (int32_t i = 0; i < 3; i++)
            ck_assert_str_eq(report->operators[i]->backend, i == 1 ? "cpu" : "opencl");
        ck_assert_ptr_nonnull(strstr(options.log_user, "computes depthwise wrongly"));
        ck_assert_int_eq(driver.spoiled_launches > 0, start == 0);
        ferry_session_destroy(session);
    }
    expect_reference_results(model, &options, 1, 1e-4);
    ck_assert_int_eq(driver.live_objects, 0);
    ferry_model_destroy(model);
}

/* Doing nothing is the fastest way, and is also the first guess. */
TEST_LOOP(a_wrong_or_refused_way_to_launch_gives_way_to_a_right_one, 3) {
    sketch g = start_sketch(1);
    ferry_model *model =
        finish_model(g.builder, convolve(&g, input(&g, FERRY_SHAPE(1, 3, 3, 2)), 3, 3, 1));
    ferry_options options =
        fresh_options("opencl", iteration == 1 ? "opencl.layout=fours;opencl.tune=on"
                                               : "opencl.layout=fours;opencl.tune=off");
    driver.spoiled_kernel = "fours_convolution";
    driver.spoiled_status = iteration == 2 ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
    ferry_session *session = open_session(model, &options);
    expect_all_on(session, "opencl");
    ck_assert_int_gt(driver.spoiled_launches, 0);
    driver.spoiled_launches = 0;
    expect_reference_results(model, &options, 1, 1e-4);
    ck_assert_int_eq(driver.spoiled_launches, 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_dot_product_that_does_not_compile_gives_way_to_multiplications) {
    sketch g = start_sketch(1);
    int32_t x = typed_input(&g, FERRY_INT8, FERRY_SHAPE(3, 8));
    int32_t weights = integer_weights(&g, FERRY_INT8, FERRY_SHAPE(5, 8), 0);
    output(&g, scaled(&g, APPLY(&g, FULLY_CONNECTED, OF(x, weights), 0), 2));
    driver.extensions = "cl_qcom_dot_product8";
    expect_right(&g, NULL, 0);
}

TEST(attention_is_not_launched_where_local_memory_is_short) {
    sketch g = start_sketch(1);
    int32_t x = input(&g, FERRY_SHAPE(1, 5, 4));
    ferry_model *model = finish_model(
        g.builder, APPLY(&g, DOT_PRODUCT_ATTENTION, OF(x, x, x), .alpha = 1, .beta = 1));
    ferry_options options = fresh_options("opencl;cpu", NULL);
    driver.local_bytes = 8192;
    driver.spoiled_kernel = "attention";
    expect_reference_results(model, &options, 1, 1e-4);
    ck_assert_int_eq(driver.spoiled_launches, 0);
    ferry_model_destroy(model);
}

TEST(a_long_layer_is_checked_on_some_of_its_rows) {
    sketch g = start_sketch(2);
    ferry_model *model =
        finish_model(g.builder, convolve(&g, input(&g, FERRY_SHAPE(2, 21, 19, 48)), 48, 3, 2));
    for (int spoils = 0; spoils < 2; spoils++) {
        ferry_options options =
            opencl_options("opencl;cpu", "opencl.kernels=cpu;opencl.layout=planes");
        options.cache_folder = test_path(spoils ? "spoiled" : "sound");
        driver.spoiled_kernel = spoils ? "product_panel" : NULL;
        ferry_session *session = open_session(model, &options);
        expect_all_on(session, spoils ? "cpu" : "opencl");
        ferry_session_destroy(session);
    }
    ferry_model_destroy(model);
}

static void train_once(const ferry_model *model, const ferry_options *options, float result[18]) {
    static const float target[18] = {1, 2, 3};
    ferry_session *session = NULL;
    float loss = 0;
    ASSERT_OK(ferry_session_create_for_training(
        model, options, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 0.1F), &session,
        &test_error));
    set_random_inputs(session, 1);
    ASSERT_OK(
        ferry_session_set_target(session, 0, FERRY_FLOAT32, target, sizeof target, &test_error));
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    memcpy(result, ferry_session_output_data(session, 0), sizeof target);
    ferry_session_destroy(session);
}

TEST_LOOP(training_is_right_though_a_kernel_is_wrong, 4) {
    static const char *const kernels[] = {"window_backward", "loss", "apply", "check"};
    ferry_model *model = three_layers();
    ferry_options sound = test_options("train"), options = fresh_options("opencl;train", NULL);
    float expected[18], found[18];
    train_once(model, &sound, expected);
    driver.spoiled_kernel = kernels[iteration];
    train_once(model, &options, found);
    ck_assert_int_gt(driver.spoiled_launches, 0);
    ASSERT_CLOSE(found, expected, 18, 1e-4);
    driver.spoiled_launches = 0;
    train_once(model, &options, found);
    ck_assert_int_eq(driver.spoiled_launches, 0);
    ferry_model_destroy(model);
}
