/* Times convolutions on the opencl backend and in CLBlast, on the same device, turn by turn.
 *
 *     opencl_clblast [ROUNDS]
 *
 * Both sides have their tensors on the device, and are timed from enqueueing to the end of a wait.
 * CLBlast gets the fastest of its ways: GEMM for a pointwise layer, and otherwise CONVGEMM or
 * IM2COL and GEMM. Ferry's result is checked against CLBlast's. */
#define CL_TARGET_OPENCL_VERSION 120

#include "clock.h"

#include <clblast_c.h>
#include <ferry/inspect.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct layer {
    int32_t side, inputs, outputs, taps;
} layer;

/* From MobileNetV2 and ResNet-50. */
static const layer layers[] = {
    {112, 16, 96, 1}, {56, 144, 24, 1},  {14, 96, 576, 1},   {7, 960, 320, 1},
    {56, 64, 256, 1}, {28, 512, 128, 1}, {14, 256, 1024, 1}, {7, 2048, 512, 1},
    {56, 64, 64, 3},  {28, 128, 128, 3}, {14, 256, 256, 3},  {7, 512, 512, 3},
};

typedef struct peer {
    cl_context context;
    cl_command_queue queue;
    cl_mem image, filter, columns, result;
} peer;

static ferry_error error;

static void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "opencl_clblast: %s failed. %s\n", what, error.message);
    exit(1);
}

static float *random_floats(size_t count) {
    float *values = malloc(count * sizeof *values);
    require(values, "malloc");
    for (size_t i = 0; i < count; i++)
        values[i] = (float)drand48() - 0.5F;
    return values;
}

/* Ferry describes its device by name first. */
static void open_same_device(void *user, const ferry_backend_report *report) {
    peer *self = user;
    cl_platform_id platforms[16];
    cl_uint platform_count = 0;
    if (strcmp(report->name, "opencl") != 0 || clGetPlatformIDs(16, platforms, &platform_count))
        return;
    printf("%s\n\n", report->detail);
    for (cl_uint i = 0; i < platform_count && i < 16; i++) {
        cl_device_id ids[16];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 16, ids, &count);
        for (cl_uint k = 0; k < count && k < 16 && !self->queue; k++) {
            char name[256] = "?";
            clGetDeviceInfo(ids[k], CL_DEVICE_NAME, sizeof name, name, NULL);
            if (strncmp(report->detail, name, strlen(name)) != 0)
                continue;
            self->context = clCreateContext(NULL, 1, &ids[k], NULL, NULL, NULL);
            self->queue = clCreateCommandQueue(self->context, ids[k], 0, NULL);
        }
    }
}

/* Uploads `blocks` matrices, each transposed: from channels last to channels first. */
static cl_mem upload(const peer *self, const float *values, size_t blocks, size_t rows,
                     size_t columns) {
    size_t count = blocks * rows * columns;
    float *moved = random_floats(count);
    for (size_t i = 0; values && i < count; i++)
        moved[i - i % (rows * columns) + i % columns * rows + i / columns % rows] = values[i];
    cl_mem memory =
        clCreateBuffer(self->context, CL_MEM_COPY_HOST_PTR, count * sizeof *moved, moved, NULL);
    require(memory, "clCreateBuffer");
    free(moved);
    return memory;
}

static double time_peer(peer *self, layer shape, bool in_one_call) {
    size_t side = shape.side, taps = shape.taps, pad = taps / 2, pixels = side * side;
    size_t depth = taps * taps * shape.inputs;
    CLBlastKernelMode mode = CLBlastKernelModeCrossCorrelation;
    CLBlastStatusCode status = CLBlastSuccess;
    double start = now_seconds();
    if (in_one_call)
        status = CLBlastSconvgemm(mode, shape.inputs, side, side, taps, taps, pad, pad, 1, 1, 1, 1,
                                  shape.outputs, 1, self->image, 0, self->filter, 0, self->result,
                                  0, &self->queue, NULL);
    if (!in_one_call && taps > 1)
        status = CLBlastSim2col(mode, shape.inputs, side, side, taps, taps, pad, pad, 1, 1, 1, 1,
                                self->image, 0, self->columns, 0, &self->queue, NULL);
    if (!in_one_call && status == CLBlastSuccess)
        status = CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo,
                              shape.outputs, pixels, depth, 1, self->filter, 0, depth,
                              taps > 1 ? self->columns : self->image, 0, pixels, 0, self->result, 0,
                              pixels, &self->queue, NULL);
    require(status == CLBlastSuccess && clFinish(self->queue) == CL_SUCCESS, "CLBlast");
    return (now_seconds() - start) * 1e3;
}

static ferry_session *open_layer(layer shape, const float *filter) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32,
                                    FERRY_SHAPE(1, shape.side, shape.side, shape.inputs));
    int32_t w = ferry_builder_constant(
        b, "w", FERRY_FLOAT32, FERRY_SHAPE(shape.outputs, shape.taps, shape.taps, shape.inputs),
        filter);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_CONV_2D, FERRY_LIST(x, w), NULL));
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    require(ferry_builder_finish(b, &model, &error) == FERRY_OK &&
                ferry_session_create(model, &FERRY_OPTIONS(.op_backend = "0=opencl", .threads = 1),
                                     &session, &error) == FERRY_OK,
            "preparing a layer");
    ferry_model_destroy(model);
    return session;
}

static void compare_results(const peer *self, const float *got, size_t pixels, size_t channels) {
    size_t count = pixels * channels;
    float *expected = random_floats(count);
    require(!clEnqueueReadBuffer(self->queue, self->result, CL_TRUE, 0, count * sizeof *expected,
                                 expected, 0, NULL, NULL),
            "clEnqueueReadBuffer");
    for (size_t i = 0; i < count; i++)
        require(fabsf(got[i] - expected[i % channels * pixels + i / channels]) < 1e-3F,
                "comparing the results");
    free(expected);
}

static double device_time(ferry_session *session) {
    const ferry_plan_report *report = NULL;
    require(ferry_session_report(session, &report, &error) == FERRY_OK, "reporting");
    double total = 0;
    for (int32_t i = 0; i < report->step_count; i++)
        total += strcmp(report->steps[i]->backend, "opencl") == 0 ? report->steps[i]->min_ms : 0;
    return total;
}

/* Prints a row of the table, and returns how many times as fast Ferry is. */
static double compare_layer(peer *self, layer shape, long rounds) {
    size_t pixels = (size_t)shape.side * shape.side, window = (size_t)shape.taps * shape.taps;
    float *image = random_floats(pixels * shape.inputs);
    float *filter = random_floats(shape.outputs * window * shape.inputs);
    self->image = upload(self, image, 1, pixels, shape.inputs);
    self->filter = upload(self, filter, shape.outputs, window, shape.inputs);
    self->columns = upload(self, NULL, window, pixels, shape.inputs);
    self->result = upload(self, NULL, 1, pixels, shape.outputs);
    ferry_session *session = open_layer(shape, filter);
    require(
        !ferry_session_set_input(session, 0, image, pixels * shape.inputs * sizeof *image, &error),
        "setting the input");
    ferry_session_profile(session, true);
    double theirs = INFINITY;
    for (long round = 0; round < rounds; round++) {
        require(ferry_session_run(session, &error) == FERRY_OK, "running");
        theirs = fmin(theirs, time_peer(self, shape, false));
        if (shape.taps > 1)
            theirs = fmin(theirs, time_peer(self, shape, true));
    }
    compare_results(self, ferry_session_output_data(session, 0), pixels, shape.outputs);
    double ours = device_time(session);
    printf("| %d×%d | %d×%d | %d → %d | %.3f | %.3f | %.1f |\n", shape.taps, shape.taps, shape.side,
           shape.side, shape.inputs, shape.outputs, ours, theirs, theirs / ours);
    ferry_session_destroy(session);
    clReleaseMemObject(self->image);
    clReleaseMemObject(self->filter);
    clReleaseMemObject(self->columns);
    clReleaseMemObject(self->result);
    free(image);
    free(filter);
    return theirs / ours;
}

int main(int argc, char **argv) {
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 10;
    if (argc > 2 || rounds < 2) {
        fputs("usage: opencl_clblast [ROUNDS], with at least 2\n", stderr);
        return 2;
    }
    peer self = {0};
    require(!ferry_list_backends(NULL, open_same_device, &self, &error) && self.queue,
            "opening the OpenCL device");
    puts("| filter | image | channels | Ferry, ms | CLBlast, ms | ratio "
         "|\n|---|---|---|--:|--:|--:|");
    size_t count = sizeof layers / sizeof *layers;
    double logarithms = 0;
    for (size_t i = 0; i < count; i++)
        logarithms += log(compare_layer(&self, layers[i], rounds));
    printf("\ngeometric mean of the ratios: %.1f\n", exp(logarithms / (double)count));
    return 0;
}
