#include "layers.h"

#include "cpu/isas.h"

#include <math.h>
#include <stdio.h>

net net_begin(int seed) {
    return (net){.builder = ferry_builder_create(NULL), .random = {(uint64_t)seed}};
}

int32_t net_pick(net *n, int32_t low, int32_t high) {
    return random_between(&n->random, low, high);
}

int32_t net_input(net *n, ferry_shape shape) {
    return ferry_builder_input(n->builder, "", FERRY_FLOAT32, shape);
}

int32_t net_weights(net *n, ferry_shape shape, float magnitude) {
    return n->changing ? net_input(n, shape)
                       : random_constant(n->builder, &n->random, "", shape, magnitude);
}

ferry_shape net_shape(const net *n, int32_t tensor) {
    const ferry_tensor *found = ferry_builder_get(n->builder, tensor);
    if (!found)
        finish_model(n->builder, FERRY_NO_TENSOR);
    return found ? found->shape : FERRY_SCALAR;
}

int32_t net_channels(const net *n, int32_t tensor) {
    ferry_shape shape = net_shape(n, tensor);
    return shape.rank ? shape.dims[shape.rank - 1] : 1;
}

int32_t net_apply(net *n, ferry_operator_type type, const int32_t *inputs, int32_t count) {
    return ferry_builder_apply(n->builder, type, inputs, count, NULL);
}

static int32_t slide(net *n, ferry_operator_type type, int32_t x, int32_t filter, int32_t channels,
                     int32_t stride, ferry_activation activation) {
    int32_t bias = net_weights(n, FERRY_SHAPE(channels), 1);
    return ferry_builder_apply(
        n->builder, type, FERRY_LIST(x, filter, bias),
        FERRY_PARAMS(.stride_h = stride, .stride_w = stride, .activation = activation));
}

int32_t net_conv(net *n, int32_t x, int32_t channels, int32_t side, int32_t stride,
                 ferry_activation activation) {
    int32_t depth = net_channels(n, x);
    int32_t filter = net_weights(n, FERRY_SHAPE(channels, side, side, depth),
                                 2 / sqrtf((float)(side * side * depth)));
    return slide(n, FERRY_OP_CONV_2D, x, filter, channels, stride, activation);
}

int32_t net_depthwise(net *n, int32_t x, int32_t side, int32_t stride,
                      ferry_activation activation) {
    int32_t channels = net_channels(n, x);
    int32_t filter = net_weights(n, FERRY_SHAPE(1, side, side, channels), 2 / (float)side);
    return slide(n, FERRY_OP_DEPTHWISE_CONV_2D, x, filter, channels, stride, activation);
}

static void expect_way(const ferry_model *model, const ferry_session *reference, const char *way,
                       int32_t threads, const char *kernel) {
    ferry_options options = test_options("cpu");
    options.backend_options = way;
    options.threads = threads;
    ferry_session *session = open_session(model, &options);
    /* The first run leaves wrong values wherever the second might fail to write. */
    for (uint64_t seed = 0; seed < 2; seed++) {
        set_random_inputs(session, seed);
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    expect_same_outputs(session, reference, 5e-5);
    const ferry_plan_report *report = kernel ? session_report(session) : NULL;
    for (int32_t i = 0, steps = 0; report && i < report->step_count; i++) {
        const char *name = report->steps[i]->kernel;
        if (strcmp(report->steps[i]->backend, "cpu") == 0 && strcmp(name, "pack_filter") != 0)
            ck_assert_msg(strncmp(name, kernel, strlen(kernel)) == 0 && ++steps == 1,
                          "with %s, step %d is %s", way, i, name);
    }
    ferry_session_destroy(session);
}

void net_expect(net *n, int32_t output, const char *kernel) {
    ferry_model *model = finish_model(n->builder, output);
    ferry_options plain = test_options("builtin");
    ferry_session *reference = open_session(model, &plain);
    set_random_inputs(reference, 1);
    ASSERT_OK(ferry_session_run(reference, &test_error));
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!runs_own_floats(isa))
            continue;
        char way[64];
        snprintf(way, sizeof way, "cpu.provider=ferry;cpu.isa=%s", isa->name);
        expect_way(model, reference, way, 1, kernel);
        expect_way(model, reference, way, net_pick(n, 2, 3), NULL);
    }
    /* The libraries are slow to load, so each sees a share of the cases. */
    int32_t turn = net_pick(n, 0, 5);
    if (turn == 0 && TEST_ONEDNN)
        expect_way(model, reference, "cpu.provider=onednn", net_pick(n, 1, 3), NULL);
    if (turn == 1 && TEST_OPENBLAS)
        expect_way(model, reference, "cpu.provider=openblas", net_pick(n, 1, 3), NULL);
    ferry_session_destroy(reference);
    ferry_model_destroy(model);
}
