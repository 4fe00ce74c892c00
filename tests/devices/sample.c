/* The pretend NPU of the examples, as an app would use it. */
#include "harness.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIDE = 8, DEPTH = 32, IMAGE_BYTES = sizeof(float) * SIDE * SIDE * DEPTH };

/* Operators 0 and 1 are the branches. */
static ferry_model *two_convolutions(void) {
    test_random random = {5};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, SIDE, SIDE, DEPTH));
    int32_t left = add_conv(b, &random, x, DEPTH, 3);
    int32_t right = add_conv(b, &random, x, DEPTH, 3);
    return finish_model(b, add_binary(b, FERRY_OP_ADD, left, right));
}

TEST(a_second_manifest_puts_both_of_the_samples_devices_in_one_session) {
    static const char manifest[] =
        "[backend]\nname = second\npriority = -1\nlibrary = " FERRY_BUILD_FOLDER
        "/examples/plugins.d/libferry_backend_pretend.so\n[options]\ndevice = 1\n";
    test_write_file("plugins.d/second.ini", manifest, sizeof manifest - 1);
    ferry_options options = test_options("pretend;second;cpu");
    char *path = test_allocate(4096);
    snprintf(path, 4096, "%s:%s", options.plugin_path, test_path("plugins.d"));
    options.plugin_path = path;
    options.op_backend = "0=pretend;1=second;2=cpu";
    options.check_backends = false;
    ferry_model *model = two_convolutions();
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_model_destroy(model);
}

/* The second time its job would take an hour, and is cancelled. */
TEST_LOOP(the_sample_works_in_a_dma_buf_between_fences, 2) {
    ferry_options options = test_options("pretend");
    options.check_backends = false;
    options.backend_options = iteration ? "pretend.delay=3600000" : NULL;
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    ferry_model *model = two_convolutions();
    ferry_session *session = open_session(model, &FERRY_OPTIONS(.context = context));
    int memory = memfd_create("frames", 0), gate = eventfd(0, 0), fence = -1;
    ck_assert_int_eq(ftruncate(memory, (off_t)2 * IMAGE_BYTES), 0);
    for (size_t i = 0; i < 2; i++) {
        ferry_handle handle = FERRY_HANDLE(.kind = FERRY_HANDLE_DMA_BUF, .descriptor = memory,
                                           .offset = i * IMAGE_BYTES);
        ferry_tensor_buffer *buffer = NULL;
        ASSERT_OK(ferry_tensor_buffer_import(context, "pretend", FERRY_FLOAT32,
                                             FERRY_SHAPE(1, SIDE, SIDE, DEPTH), &handle, &buffer,
                                             &test_error));
        ck_assert_pstr_eq(ferry_tensor_buffer_backend(buffer), "pretend");
        ASSERT_OK((i ? ferry_session_bind_output : ferry_session_bind_input)(session, 0, buffer,
                                                                             &test_error));
        ferry_tensor_buffer_destroy(buffer);
    }
    ASSERT_OK(
        ferry_session_start(session, &FERRY_START(.fence_count = 1, .fences = &gate), &test_error));
    ASSERT_OK(ferry_session_fence(session, &fence, &test_error));
    float *x = test_allocate(IMAGE_BYTES), *y = test_allocate(IMAGE_BYTES);
    random_floats(&(test_random){1}, x, IMAGE_BYTES / sizeof *x, -1, 1);
    ck_assert_int_eq(pwrite(memory, x, IMAGE_BYTES, 0), IMAGE_BYTES);
    ck_assert(!is_signalled(fence));
    eventfd_write(gate, 1);
    if (iteration)
        ferry_session_cancel(session);
    await_signal(fence);
    ck_assert_int_eq(pread(memory, y, IMAGE_BYTES, IMAGE_BYTES), IMAGE_BYTES);
    ck_assert_int_eq(ferry_session_wait(session, NULL), iteration ? FERRY_CANCELLED : FERRY_OK);
    ck_assert_int_eq(session_report(session)->permute_count, 0);

    options = test_options("builtin");
    ferry_session *plain = open_session(model, &options);
    ASSERT_OK(ferry_session_set_input(plain, 0, x, IMAGE_BYTES, &test_error));
    ASSERT_OK(ferry_session_run(plain, &test_error));
    if (!iteration)
        ASSERT_CLOSE(y, ferry_session_output_data(plain, 0), IMAGE_BYTES / sizeof *y, 1e-5);
    close(memory), close(gate), close(fence);
    ferry_session_destroy(plain);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    ferry_context_destroy(context);
}
