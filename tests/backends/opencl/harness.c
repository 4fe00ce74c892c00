#include "backends/opencl/harness.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77 };

static bool has_device(void) {
    cl_platform_id platforms[16];
    cl_uint count = 0, devices = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint i = 0; i < count && i < 16 && !devices; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 0, NULL, &devices);
    return devices;
}

/* A child asks, since a driver's threads would not survive the fork before each test. */
__attribute__((constructor)) static void skip_without_device(void) {
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(has_device() ? 0 : SKIPPED);
    if (waitpid(child, &status, 0) == child && WEXITSTATUS(status) == SKIPPED) {
        puts("skipped: there is no OpenCL device");
        exit(SKIPPED);
    }
}

sketch start_sketch(uint64_t seed) {
    return (sketch){ferry_builder_create(NULL), {seed}};
}

int32_t pick(sketch *g, int32_t low, int32_t high) {
    return random_between(&g->random, low, high);
}

int32_t input(sketch *g, ferry_shape shape) {
    return ferry_builder_input(g->builder, "x", FERRY_FLOAT32, shape);
}

int32_t weight(sketch *g, ferry_shape shape) {
    return random_constant(g->builder, &g->random, "weight", shape, 0.5F);
}

int32_t margins(sketch *g, int32_t rank, const int32_t *pairs) {
    return ferry_builder_constant(g->builder, "margins", FERRY_INT32, FERRY_SHAPE(rank, 2), pairs);
}

ferry_shape shape_of(const sketch *g, int32_t tensor) {
    const ferry_tensor *found = ferry_builder_get(g->builder, tensor);
    if (!found)
        finish_model(g->builder, FERRY_NO_TENSOR); /* fails with the builder's message */
    return found ? found->shape : FERRY_SCALAR;
}

void output(sketch *g, int32_t tensor) {
    ferry_builder_output(g->builder, tensor);
}

int32_t convolve(sketch *g, int32_t image, int32_t channels, int32_t side, int32_t stride) {
    int32_t filter = weight(g, FERRY_SHAPE(channels, side, side, shape_of(g, image).dims[3]));
    int32_t bias = weight(g, FERRY_SHAPE(channels));
    return APPLY(g, CONV_2D, OF(image, filter, bias), .stride_h = stride, .stride_w = stride);
}

static int32_t spread_length(const ferry_params *params, int32_t length, int32_t taps,
                             int32_t stride) {
    return params->padding == FERRY_PADDING_SAME ? length * stride : (length - 1) * stride + taps;
}

int32_t random_window(sketch *g, ferry_operator_type type, int32_t image) {
    ferry_shape shape = shape_of(g, image);
    ferry_params params = {.size = sizeof params};
    params.stride_h = pick(g, 1, 3);
    params.stride_w = pick(g, 1, 3);
    params.activation = pick(g, 0, 4);
    int32_t height = pick(g, 1, 4), width = pick(g, 0, 1) ? height : pick(g, 1, 4);
    if (type == FERRY_OP_CONV_2D || type == FERRY_OP_DEPTHWISE_CONV_2D) {
        params.dilation_h = pick(g, 1, 2);
        params.dilation_w = pick(g, 1, 3);
    }
    bool fits = 2 * height <= shape.dims[1] && 3 * width <= shape.dims[2];
    params.padding = fits ? pick(g, 0, 1) : FERRY_PADDING_SAME;

    int32_t depth = shape.dims[3], inputs[4] = {image}, count = 3;
    int32_t groups = type == FERRY_OP_CONV_2D && depth % 2 == 0 ? pick(g, 1, 2) : 1;
    int32_t channels = groups * pick(g, 1, 9);
    if (type == FERRY_OP_MAX_POOL_2D || type == FERRY_OP_AVERAGE_POOL_2D) {
        params.filter_h = height;
        params.filter_w = width;
        return ferry_builder_apply(g->builder, type, inputs, 1, &params);
    }
    if (type == FERRY_OP_DEPTHWISE_CONV_2D) {
        channels = depth * pick(g, 1, 2);
        inputs[1] = weight(g, FERRY_SHAPE(1, height, width, channels));
    } else {
        inputs[1] = weight(g, FERRY_SHAPE(channels, height, width, depth / groups));
    }
    if (type == FERRY_OP_TRANSPOSE_CONV) {
        int32_t rows = spread_length(&params, shape.dims[1], height, params.stride_h);
        int32_t columns = spread_length(&params, shape.dims[2], width, params.stride_w);
        inputs[0] = INTEGERS(g, shape.dims[0], rows, columns, channels);
        inputs[2] = image;
        count = 4;
    }
    inputs[count - 1] = weight(g, FERRY_SHAPE(channels));
    return ferry_builder_apply(g->builder, type, inputs, count, &params);
}

ferry_options opencl_options(const char *backends, const char *settings) {
    enum { ROOM = 512 };
    const char *common = getenv("FERRY_TEST_OPENCL");
    char *joined = test_allocate(ROOM);
    snprintf(joined, ROOM, "%s;%s", common ? common : "", settings ? settings : "");
    ferry_options options = test_options(backends);
    options.backend_options = joined;
    return options;
}

void remember(void *user, ferry_log_level level, const char *message) {
    (void)level;
    strncat(user, message, LOG_BYTES - 1 - strlen(user));
}

void expect_all_on(ferry_session *session, const char *backend) {
    const ferry_plan_report *report = session_report(session);
    ck_assert_int_gt(report->operator_count, 0);
    for (int32_t i = 0; i < report->operator_count; i++) {
        const ferry_operator_report *each = report->operators[i];
        ck_assert_msg(!each->backend || strcmp(each->backend, backend) == 0, "%s runs on %s: %s",
                      ferry_operator_name(each->op->type), each->backend, each->reason);
    }
}

void expect_right(sketch *g, const char *settings, double tolerance) {
    ferry_model *model = finish_model(g->builder, FERRY_NO_TENSOR);
    ferry_options options[] = {opencl_options("opencl", settings), test_options("builtin")};
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = open_session(model, &options[i]);
        set_random_inputs(sessions[i], 1);
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    expect_same_outputs(sessions[0], sessions[1], tolerance);
    expect_all_on(sessions[0], "opencl");
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}
