/* State that stays on the device between runs. */
#include "backends/opencl/device/driver.h"
#include "backends/opencl/harness.h"

enum { HEADS = 2, WIDTH = 8, TOKEN = HEADS * WIDTH, POSITION = 5 };

/* The work items and the bytes that writing one token takes. */
static driver_state cost_of_a_token(int32_t length, bool reshapes) {
    sketch g = start_sketch(1);
    const ferry_shape whole = FERRY_SHAPE(1, HEADS, length, WIDTH);
    const ferry_shape shape = reshapes ? FERRY_SHAPE(HEADS * length, WIDTH) : whole;
    int32_t cache = input(&g, shape), token = input(&g, FERRY_SHAPE(1, HEADS, 1, WIDTH));
    int32_t start = ferry_builder_input(g.builder, "start", FERRY_INT32, FERRY_SHAPE(4));
    if (reshapes)
        cache = APPLY(&g, RESHAPE, OF(cache, INTEGERS(&g, 1, HEADS, length, WIDTH)));
    cache = APPLY(&g, DYNAMIC_UPDATE_SLICE, OF(cache, token, start));
    if (reshapes)
        cache = APPLY(&g, RESHAPE, OF(cache, INTEGERS(&g, HEADS * length, WIDTH)));
    ferry_model *model = finish_model(g.builder, cache);

    ferry_options options = opencl_options("cpu;opencl", NULL);
    options.check_backends = false;
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    options.context = context;
    ferry_session *session = open_session(model, &options);
    ferry_tensor_buffer *buffer = NULL;
    ASSERT_OK(
        ferry_tensor_buffer_create(context, "opencl", FERRY_FLOAT32, shape, &buffer, &test_error));
    ASSERT_OK(ferry_session_bind_input(session, 0, buffer, &test_error));
    ASSERT_OK(ferry_session_bind_output(session, 0, buffer, &test_error));
    float values[TOKEN];
    const int32_t position[] = {0, 0, POSITION, 0};
    random_floats(&g.random, values, TOKEN, -1, 1);
    ASSERT_OK(ferry_session_set_input(session, 1, values, sizeof values, &test_error));
    ASSERT_OK(ferry_session_set_input(session, 2, position, sizeof position, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_all_on(session, "opencl");
    driver.work_items = driver.moved_bytes = 0;
    ASSERT_OK(ferry_session_run(session, &test_error));
    driver_state cost = driver;

    size_t count = (size_t)length * TOKEN, bytes = count * sizeof(float);
    float *got = test_allocate(bytes), *expected = test_allocate(bytes);
    for (size_t head = 0; head < HEADS; head++)
        memcpy(expected + (head * (size_t)length + POSITION) * WIDTH, values + head * WIDTH,
               WIDTH * sizeof(float));
    ASSERT_OK(ferry_tensor_buffer_read(buffer, got, bytes, &test_error));
    ASSERT_CLOSE(got, expected, count, 0);
    ferry_tensor_buffer_destroy(buffer);
    ferry_session_destroy(session);
    ferry_context_destroy(context);
    ferry_model_destroy(model);
    ck_assert_int_eq(driver.live_objects, 0);
    return cost;
}

TEST_LOOP(a_token_costs_the_same_at_any_length_of_the_cache, 2) {
    driver_state small = cost_of_a_token(512, iteration), large = cost_of_a_token(4096, iteration);
    ck_assert_uint_gt(small.work_items, 0);
    ck_assert_uint_eq(large.work_items, small.work_items);
    ck_assert_uint_eq(small.moved_bytes, TOKEN * sizeof(float) + 4 * sizeof(int32_t));
    ck_assert_uint_eq(large.moved_bytes, small.moved_bytes);
}

TEST_LOOP(a_variable_stays_on_the_device_until_it_is_reset, 2) {
    enum { UNITS = 6, DEPTH = 3 };
    sketch g = start_sketch(2);
    int32_t x = input(&g, FERRY_SHAPE(1, DEPTH));
    int32_t state = ferry_builder_tensor(g.builder, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                                    .name = "state",
                                                                    .shape = FERRY_SHAPE(1, UNITS),
                                                                    .is_variable = true});
    int32_t fed = weight(&g, FERRY_SHAPE(UNITS, DEPTH));
    int32_t recalled = weight(&g, FERRY_SHAPE(UNITS, UNITS));
    int32_t y = APPLY(&g, RNN, OF(x, fed, recalled, weight(&g, FERRY_SHAPE(UNITS)), state),
                      .activation = iteration ? FERRY_ACTIVATION_TANH : FERRY_ACTIVATION_RELU);
    ferry_model *model = finish_model(g.builder, y);
    ferry_options options = opencl_options("opencl", NULL), plain = test_options("builtin");
    options.check_backends = false;
    ferry_session *sessions[] = {open_session(model, &options), open_session(model, &plain)};
    for (uint64_t run = 0; run < 6; run++) {
        driver.moved_bytes = 0;
        for (int i = 0; i < 2; i++) {
            if (run == 3)
                ASSERT_OK(ferry_session_reset_state(sessions[i], &test_error));
            set_random_inputs(sessions[i], run);
            ASSERT_OK(ferry_session_run(sessions[i], &test_error));
        }
        expect_same_outputs(sessions[0], sessions[1], 1e-5);
        ck_assert_uint_eq(driver.moved_bytes,
                          (DEPTH + UNITS + (run == 3 ? UNITS : 0)) * sizeof(float));
    }
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
    ck_assert_int_eq(driver.live_objects, 0);
}
