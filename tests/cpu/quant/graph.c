#include "graph.h"

#include "cpu/isas.h"

#include <math.h>
#include <stdio.h>

graph graph_begin(int seed, scheme kind) {
    return (graph){ferry_builder_create(NULL), {(uint64_t)seed * 7919 + 1}, kind};
}

int32_t pick(graph *g, int32_t low, int32_t high) {
    return random_between(&g->random, low, high);
}

ferry_shape shape_of(const graph *g, int32_t tensor) {
    return ferry_builder_get(g->builder, tensor)->shape;
}

float scale_of(const graph *g, int32_t tensor) {
    return ferry_builder_get(g->builder, tensor)->quantization.scales[0];
}

void set_grid(graph *g, int32_t tensor, float scale, int32_t zero) {
    ferry_builder_quantize(g->builder, tensor, (ferry_quantization){1, 0, &scale, &zero});
}

static ferry_type activation_type(scheme kind) {
    return kind >= DYNAMIC_INT8   ? FERRY_FLOAT32
           : kind == INT16_BY_8   ? FERRY_INT16
           : kind == LEGACY_UINT8 ? FERRY_UINT8
                                  : FERRY_INT8;
}

int32_t spanning(graph *g, int32_t tensor, float magnitude) {
    ck_assert_int_ge(tensor, 0);
    float reach = magnitude * (float)pick(g, 700, 1400) / 1000;
    int32_t zero = pick(g, 0, 3) ? pick(g, -60, 60) : INT8_MIN;
    if (g->scheme == INT16_BY_8)
        set_grid(g, tensor, reach / INT16_MAX, 0);
    else if (g->scheme < DYNAMIC_INT8)
        set_grid(g, tensor, reach / INT8_MAX, zero + (g->scheme == LEGACY_UINT8 ? 128 : 0));
    return tensor;
}

int32_t graph_input(graph *g, ferry_shape shape) {
    return spanning(g, ferry_builder_input(g->builder, "x", activation_type(g->scheme), shape), 1);
}

int32_t graph_weights(graph *g, ferry_shape shape, int32_t channel_axis) {
    ferry_type type = g->scheme == DYNAMIC_INT4   ? FERRY_INT4
                      : g->scheme == LEGACY_UINT8 ? FERRY_UINT8
                                                  : FERRY_INT8;
    size_t bytes = ferry_shape_elements(&shape);
    uint8_t *values = test_allocate(bytes);
    for (size_t i = 0; i < bytes; i++)
        values[i] = (uint8_t)random_bits(&g->random);
    bool changing = g->changing && type != FERRY_INT4;
    int32_t tensor = changing ? ferry_builder_input(g->builder, "w", type, shape)
                              : ferry_builder_constant(g->builder, "w", type, shape, values);
    bool one_scale = changing || g->scheme == INT8_PER_TENSOR || g->scheme == LEGACY_UINT8 ||
                     (g->scheme >= DYNAMIC_INT8 && pick(g, 0, 1));
    int32_t count = one_scale ? 1 : shape.dims[channel_axis];
    float *scales = test_allocate((size_t)count * sizeof *scales);
    int32_t *zeros = test_allocate((size_t)count * sizeof *zeros);
    float step = type == FERRY_INT4 ? 1.0F / 8 : 1.0F / 128;
    random_floats(&g->random, scales, (size_t)count, step / 2, step);
    zeros[0] = type == FERRY_UINT8 ? pick(g, 110, 146) : 0;
    ferry_builder_quantize(g->builder, tensor,
                           (ferry_quantization){count, channel_axis, scales, zeros});
    return tensor;
}

static int32_t graph_bias(graph *g, int32_t count) {
    if (pick(g, 0, 4) == 0)
        return FERRY_NO_TENSOR;
    if (g->scheme >= DYNAMIC_INT8)
        return random_constant(g->builder, &g->random, "b", FERRY_SHAPE(count), 1);
    bool wide = g->scheme == INT16_BY_8 && pick(g, 0, 2);
    void *values = test_allocate((size_t)count * sizeof(int64_t));
    for (int32_t i = 0; i < count; i++) {
        if (wide)
            ((int64_t *)values)[i] = pick(g, -2000000, 2000000);
        else
            ((int32_t *)values)[i] = pick(g, -8000, 8000);
    }
    return ferry_builder_constant(g->builder, "b", wide ? FERRY_INT64 : FERRY_INT32,
                                  FERRY_SHAPE(count), values);
}

int32_t graph_layer(graph *g, ferry_operator_type type, int32_t x, int32_t weights, int32_t depth,
                    const ferry_params *params) {
    int32_t channels = shape_of(g, weights).dims[type == FERRY_OP_DEPTHWISE_CONV_2D ? 3 : 0];
    int32_t inputs[4] = {x, weights}, count = 2;
    if (type == FERRY_OP_TRANSPOSE_CONV) {
        ferry_shape from = shape_of(g, x), filter = shape_of(g, weights);
        int32_t dims[4] = {from.dims[0], 0, 0, channels};
        for (int axis = 1; axis < 3; axis++) {
            int32_t stride = axis == 1 ? params->stride_h : params->stride_w;
            dims[axis] = (from.dims[axis] - 1) * stride + pick(g, 0, stride - 1) +
                         (params->padding == FERRY_PADDING_SAME ? 1 : filter.dims[axis]);
        }
        inputs[0] = ferry_builder_integers(g->builder, dims, 4);
        inputs[count++] = x;
    }
    if (type != FERRY_OP_BATCH_MATMUL)
        inputs[count++] = graph_bias(g, channels);
    /* Now and then the output's steps are finer than the sum's, and nearly all results saturate. */
    float magnitude = g->scheme != INT16_BY_8 && pick(g, 0, 15) == 0 ? 0.002F : sqrtf((float)depth);
    return spanning(g, ferry_builder_apply(g->builder, type, inputs, count, params), magnitude);
}

ferry_session *run_with(const ferry_model *model, const char *backend_options, int32_t threads) {
    ferry_options options = test_options("cpu");
    options.backend_options = backend_options;
    options.threads = threads;
    ferry_session *session = open_session(model, &options);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        set_random_inputs(session, seed);
        ASSERT_OK(ferry_session_run(session, &test_error));
    }
    return session;
}

bool has_isa(const char *name) {
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++)
        if (strcmp(isa->name, name) == 0)
            return has_features(isa->needs);
    return false;
}

bool uses_kernel(ferry_session *session, const char *kernel) {
    const ferry_plan_report *report = session_report(session);
    for (int32_t i = 0; i < report->step_count; i++)
        if (strstr(report->steps[i]->kernel, kernel))
            return true;
    return false;
}

static bool has_same_bytes(const ferry_session *got, const ferry_session *expected) {
    return memcmp(ferry_session_output_data(got, 0), ferry_session_output_data(expected, 0),
                  ferry_tensor_bytes(ferry_session_output(expected, 0))) == 0;
}

void expect_same_bytes(const ferry_session *got, const ferry_session *expected) {
    ck_assert(has_same_bytes(got, expected));
}

ferry_session *expect_one_answer(const ferry_model *model, const char *kernel) {
    ferry_session *first = run_with(model, "cpu.isa=portable;cpu.provider=ferry", 3);
    int32_t threads = 1;
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!has_features(isa->needs))
            continue;
        char options[64];
        snprintf(options, sizeof options, "cpu.isa=%s;cpu.provider=ferry", isa->name);
        ferry_session *session = run_with(model, options, threads);
        ck_assert_msg(has_same_bytes(session, first), "%s differs on %d threads", options, threads);
        ck_assert_msg(uses_kernel(session, kernel), "no step uses %s", kernel);
        ferry_session_destroy(session);
        threads = 3 - threads;
    }
    return first;
}

void graph_expect(graph *g, int32_t output, const char *kernel) {
    ferry_model *model = finish_model(g->builder, output);
    ferry_session_destroy(expect_one_answer(model, kernel));
    ferry_options options = test_options("cpu");
    /* A float input that falls near the middle of two steps may be rounded either way. */
    expect_reference_results(model, &options, 3, g->scheme >= DYNAMIC_INT8 ? 4e-3 : 1e-6);
    ferry_model_destroy(model);
}
