/* The app's own context, queue and buffers. */
#include "backends/opencl/device/driver.h"
#include "backends/opencl/harness.h"
#include "ferry/devices.h"

enum { COUNT = 3 * 3 * 4, OFFSET = 4096 };

#define SHAPE FERRY_SHAPE(1, 3, 3, 4)

typedef struct app {
    cl_context context;
    cl_command_queue queue;
    cl_mem memory; /* the input, and the output at OFFSET */
    ferry_context *ferry;
} app;

static app open_app(bool shares) {
    cl_platform_id platform = NULL;
    cl_device_id id = NULL;
    ck_assert(!clGetPlatformIDs(1, &platform, NULL) &&
              !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL));
    app made = {clCreateContext(NULL, 1, &id, NULL, NULL, NULL)};
    made.queue = clCreateCommandQueue(made.context, id, 0, NULL);
    made.memory =
        clCreateBuffer(made.context, CL_MEM_READ_WRITE, OFFSET + COUNT * sizeof(float), NULL, NULL);
    ferry_options options = opencl_options("opencl", "opencl.layout=fours");
    const ferry_backend_object objects[] = {{"opencl.queue", made.queue}, {0}};
    options.backend_objects = shares ? objects : NULL;
    options.check_backends = false;
    ASSERT_OK(ferry_context_create(&options, &made.ferry, &test_error));
    return made;
}

static void close_app(app *self) {
    ferry_context_destroy(self->ferry);
    clReleaseMemObject(self->memory);
    clReleaseCommandQueue(self->queue);
    clReleaseContext(self->context);
    ck_assert_int_eq(driver.live_objects, 0);
}

static ferry_status import(const app *self, size_t offset, ferry_tensor_buffer **buffer) {
    ferry_handle handle =
        FERRY_HANDLE(.kind = FERRY_HANDLE_NATIVE, .object = self->memory, .offset = offset);
    return ferry_tensor_buffer_import(self->ferry, "opencl", FERRY_FLOAT32, SHAPE, &handle, buffer,
                                      &test_error);
}

TEST(a_convolution_reads_and_writes_the_apps_buffer_without_a_copy) {
    sketch g = start_sketch(1);
    ferry_model *model = finish_model(g.builder, convolve(&g, input(&g, SHAPE), 4, 3, 1));
    ferry_options plain = test_options("builtin");
    ferry_session *reference = open_session(model, &plain);
    float values[COUNT], found[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(i % 7) - 3;
    ASSERT_OK(ferry_session_set_input(reference, 0, values, sizeof values, &test_error));
    ASSERT_OK(ferry_session_run(reference, &test_error));

    app own = open_app(true);
    ferry_options options = FERRY_OPTIONS(.context = own.ferry);
    ferry_session *session = open_session(model, &options);
    ferry_tensor_buffer *buffers[2];
    for (size_t i = 0; i < 2; i++)
        ASSERT_OK(import(&own, i * OFFSET, &buffers[i]));
    ASSERT_OK(ferry_session_bind_input(session, 0, buffers[0], &test_error));
    ASSERT_OK(ferry_session_bind_output(session, 0, buffers[1], &test_error));
    for (int run = 0; run < 2; run++) {
        clEnqueueWriteBuffer(own.queue, own.memory, CL_FALSE, 0, sizeof values, values, 0, NULL,
                             NULL);
        driver.moved_bytes = 0;
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    ck_assert_uint_eq(driver.moved_bytes, 0);
    clEnqueueReadBuffer(own.queue, own.memory, CL_TRUE, OFFSET, sizeof found, found, 0, NULL, NULL);
    ASSERT_CLOSE(found, (const float *)ferry_session_output_data(reference, 0), COUNT, 1e-4);

    ferry_session_destroy(session);
    ferry_session_destroy(reference);
    for (int i = 0; i < 2; i++)
        ferry_tensor_buffer_destroy(buffers[i]);
    ferry_model_destroy(model);
    close_app(&own);
}

/* A plan writes only one of two outputs that are the same tensor, and the host copies the other. */
TEST(a_write_to_the_apps_buffer_has_ended_when_the_call_returns) {
    sketch g = start_sketch(1);
    int32_t y = APPLY(&g, ABS, OF(input(&g, SHAPE)), 0);
    output(&g, y);
    ferry_model *model = finish_model(g.builder, y);
    app own = open_app(true);
    ferry_options options = FERRY_OPTIONS(.context = own.ferry);
    ferry_session *session = open_session(model, &options);
    ferry_tensor_buffer *buffer = NULL;
    ASSERT_OK(import(&own, OFFSET, &buffer));
    const float values[COUNT] = {0};
    ASSERT_OK(ferry_tensor_buffer_write(buffer, values, sizeof values, &test_error));
    ck_assert_int_eq(driver.pending_writes, 0);
    ASSERT_OK(ferry_session_bind_output(session, 1, buffer, &test_error));
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_int_eq(driver.pending_writes, 0);
    ferry_session_destroy(session);
    ferry_tensor_buffer_destroy(buffer);
    ferry_model_destroy(model);
    close_app(&own);
}

TEST_LOOP(a_buffer_that_does_not_suit_is_refused, 3) {
    static const char *const causes[] = {"another OpenCL context", "a multiple of",
                                         "the tensor needs"};
    static const size_t offsets[] = {0, 4, OFFSET + 4};
    app own = open_app(iteration > 0);
    ferry_tensor_buffer *buffer = NULL;
    ck_assert_int_eq(import(&own, offsets[iteration], &buffer), FERRY_BAD_ARGUMENT);
    ck_assert_msg(strstr(test_error.message, causes[iteration]), "%s", test_error.message);
    close_app(&own);
}
