/* Choosing a device, keeping to its limits, the caches, and what happens when the driver fails. */
#include "backends/opencl/device/driver.h"
#include "backends/opencl/harness.h"
#include "ferry/train.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static ferry_model *small_model(void) {
    sketch g = start_sketch(1);
    return finish_model(g.builder, convolve(&g, input(&g, FERRY_SHAPE(1, 3, 3, 2)), 3, 3, 1));
}

/* Runs the small model, which must end up on `backend`, and returns the warnings. */
static const char *expect_runs_on(ferry_options options, const char *backend) {
    options.log = remember;
    options.log_user = test_allocate(LOG_BYTES);
    ferry_model *model = small_model();
    ferry_session *session = open_session(model, &options);
    expect_all_on(session, backend);
    ferry_session_destroy(session);
    expect_reference_results(model, &options, 1, 1e-4);
    ferry_model_destroy(model);
    return options.log_user;
}

static void expect_fallback(ferry_options options, const char *cause) {
    const char *warnings = expect_runs_on(options, "cpu");
    ck_assert_msg(strstr(warnings, cause), "\"%s\" does not say \"%s\"", warnings, cause);
}

static ferry_options with_empty_cache(const char *settings) {
    ferry_options options = opencl_options("opencl;cpu", settings);
    options.cache_folder = test_path("cache");
    return options;
}

TEST(without_a_platform_the_next_backend_runs) {
    driver.has_no_platform = true;
    expect_fallback(opencl_options("opencl;cpu", NULL), "no OpenCL platform");
}

TEST(after_a_kernel_fails_to_build_the_next_backend_runs) {
    driver.spoils_source = true;
    expect_fallback(with_empty_cache(NULL), "spoiled on purpose");
    ck_assert_int_eq(driver.live_objects, 0);
}

TEST(a_device_that_is_not_there_lists_those_that_are) {
    expect_fallback(opencl_options("opencl;cpu", "opencl.device=abacus"), "the devices are 0: ");
}

TEST(a_tensor_past_the_devices_limit_runs_elsewhere) {
    driver.max_block_bytes = 64;
    expect_runs_on(opencl_options("opencl;cpu", NULL), "cpu");
}

TEST(an_arena_past_the_largest_block_is_split) {
    sketch g = start_sketch(1);
    int32_t x = input(&g, FERRY_SHAPE(1, 20, 20, 2)), layers[5];
    for (int i = 0; i < 5; i++)
        x = layers[i] = convolve(&g, x, 2, 3, 1);
    for (int i = 0; i < 4; i++)
        x = APPLY(&g, ADD, OF(convolve(&g, x, 2, 3, 1), layers[i]), 0);
    output(&g, x);
    driver.max_block_bytes = 10000; /* room for two of the six that live at once */
    expect_right(&g, NULL, 1e-4);
    ck_assert_int_eq(driver.live_objects, 0);
}

TEST(unnamed_it_is_used_only_on_a_gpu) {
    setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors", 0);
    driver.type = CL_DEVICE_TYPE_CPU;
    expect_runs_on(opencl_options(NULL, NULL), "cpu");
    driver.type = CL_DEVICE_TYPE_GPU;
    expect_runs_on(opencl_options(NULL, "opencl.tune=off"), "opencl");
}

TEST(work_groups_keep_to_the_devices_limit) {
    driver.max_group = 20;
    expect_runs_on(opencl_options("opencl", "opencl.kernels=gpu"), "opencl");
    ck_assert_uint_eq(driver.largest_group, 16);
}

TEST(a_warm_cache_compiles_nothing_and_a_damaged_one_is_rebuilt) {
    ferry_options options = with_empty_cache(NULL);
    expect_runs_on(options, "opencl");
    long programs = driver.sources_built;
    ck_assert_int_gt(programs, 0);
    expect_runs_on(options, "opencl");
    ck_assert_int_eq(driver.sources_built, programs);

    glob_t files;
    ck_assert_int_eq(glob(test_path("cache/opencl-*"), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r+b");
        ck_assert(file && !fseek(file, 20, SEEK_SET) && fputs("damage", file) >= 0 &&
                  !fclose(file));
    }
    globfree(&files);
    expect_runs_on(options, "opencl");
    ck_assert_int_eq(driver.sources_built, 2 * programs);
}

TEST(tuning_is_measured_once) {
    sketch g = start_sketch(1);
    driver.max_group = 4;
    ferry_model *model =
        finish_model(g.builder, convolve(&g, input(&g, FERRY_SHAPE(1, 3, 3, 2)), 3, 1, 1));
    ferry_options options = with_empty_cache("opencl.kernels=gpu;opencl.tune=on");
    long waits[2];
    for (int i = 0; i < 2; i++) {
        driver.finishes = 0;
        expect_reference_results(model, &options, 1, 1e-4);
        waits[i] = driver.finishes;
    }
    ck_assert_int_gt(waits[0], waits[1] + 10);
    ferry_model_destroy(model);
}

TEST_LOOP(a_run_makes_no_buffer_and_maps_only_shared_memory, 2) {
    ferry_model *model = small_model();
    ferry_options options =
        opencl_options("opencl", iteration ? "opencl.memory=copy" : "opencl.memory=map");
    expect_reference_results(model, &options, 1, 1e-4);
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    for (int run = 0; run < 2; run++) {
        driver.buffers_made = driver.maps = 0;
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    ck_assert_int_eq(driver.buffers_made, 0);
    ck_assert_int_eq(driver.maps, iteration ? 0 : 2);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static ferry_status open_and_use(const ferry_model *model, const ferry_options *options,
                                 bool trains, ferry_session **session, float *result) {
    static const float target[27];
    FERRY_TRY(trains ? ferry_session_create_for_training(model, options,
                                                         &FERRY_TRAINING(.loss = FERRY_LOSS_MSE),
                                                         session, &test_error)
                     : ferry_session_create(model, options, session, &test_error));
    set_random_inputs(*session, 1);
    if (trains) {
        FERRY_TRY(ferry_session_set_target(*session, 0, FERRY_FLOAT32, target, sizeof target,
                                           &test_error));
        FERRY_TRY(ferry_session_train_step(*session, result, &test_error));
    }
    FERRY_TRY(ferry_session_run(*session, &test_error));
    memcpy(result, ferry_session_output_data(*session, 0), sizeof target);
    return FERRY_OK;
}

TEST_LOOP(each_failing_call_gives_an_error_or_the_right_result_and_leaks_nothing, 2) {
    ferry_model *model = small_model();
    ferry_options options =
        opencl_options("opencl;cpu", iteration ? "opencl.memory=copy" : "opencl.memory=map");
    options.check_backends = false;
    float expected[27], got[27];
    int errors = 0;
    for (long nth = 0; nth <= driver.calls; nth++) {
        ferry_session *session = NULL;
        driver.calls = 0;
        driver.failing_call = nth;
        test_error.message[0] = '\0';
        ferry_status status =
            open_and_use(model, &options, iteration, &session, nth ? got : expected);
        ferry_session_destroy(session);
        ck_assert_msg(driver.live_objects == 0, "call %ld leaks an object", nth);
        if (status != FERRY_OK)
            ck_assert_msg(nth && strstr(test_error.message, "OpenCL"), "%s", test_error.message);
        else if (nth)
            ASSERT_CLOSE(got, expected, 27, 1e-4);
        errors += status != FERRY_OK;
        driver.calls +=
            driver.calls == nth; /* the failing call was the last, but more may follow */
    }
    ck_assert_int_gt(errors, 10);
    ferry_model_destroy(model);
}
