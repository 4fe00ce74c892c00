/* Large dynamic-range layers, which read their weights in place and round their input by groups. */
#include "base/half.h"
#include "base/memory.h"
#include "cpu/isas.h"
#include "cpu/quant/graph.h"
#include "ferry/train.h"
#include "graph/elements.h"
#include "support/graphs.h"

#include <math.h>
#include <stdio.h>

enum { BY_CHANNEL_INT8, BY_CHANNEL_INT4, BLOCKS_INT8, BLOCKS_INT4, FORMS };
enum { FEWEST_WEIGHTS = 1 << 16 };

static graph begin(int iteration) {
    return graph_begin(iteration, iteration % 2 ? DYNAMIC_INT4 : DYNAMIC_INT8);
}

/* Unless they are blockwise, weights are streamed only in a large graph. This layer never runs. */
static void add_ballast(graph *g) {
    const ferry_shape shape = FERRY_SHAPE(1 << 13, 1 << 12);
    int32_t weights = ferry_builder_constant(g->builder, "ballast", FERRY_INT4, shape,
                                             test_allocate(ferry_shape_elements(&shape) / 2));
    set_grid(g, weights, 1, 0);
    add_binary(g->builder, FERRY_OP_FULLY_CONNECTED,
               ferry_builder_input(g->builder, "idle", FERRY_FLOAT32, FERRY_SHAPE(1, 1 << 12)),
               weights);
}

static ferry_model *finish(graph *g, int32_t output, bool needs_ballast) {
    if (needs_ballast)
        add_ballast(g);
    return finish_model(g->builder, output);
}

/* `block` is 0 for a scale for each channel, or for one scale. */
static int32_t add_weights(graph *g, int32_t channels, int32_t depth, int32_t block) {
    if (!block)
        return graph_weights(g, FERRY_SHAPE(channels, depth), 0);
    const size_t count = (size_t)channels * (size_t)depth, blocks = count / (size_t)block;
    uint8_t *bytes = test_allocate(count);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_bits(&g->random);
    const float step = g->scheme == DYNAMIC_INT4 ? 1.0F / 8 : 1.0F / 128;
    float *scales = test_allocate(blocks * sizeof *scales);
    uint16_t *halves = test_allocate(blocks * sizeof *halves);
    random_floats(&g->random, scales, blocks, -step, step);
    static const ferry_type scale_types[] = {FERRY_FLOAT32, FERRY_FLOAT16, FERRY_BFLOAT16};
    const ferry_type scale_type = scale_types[pick(g, 0, 2)];
    for (size_t i = 0; i < blocks; i++) {
        halves[i] = half_from_float(scales[i]);
        if (scale_type == FERRY_BFLOAT16)
            memcpy(&halves[i], (char *)&scales[i] + sizeof *halves, sizeof *halves);
    }
    ferry_blocks made = {sizeof made, FERRY_SHAPE(1, block), scale_type, .scales = scales};
    if (scale_type != FERRY_FLOAT32)
        made.scales = halves;
    ferry_tensor weights = {.size = sizeof weights,
                            .name = "w",
                            .type = g->scheme == DYNAMIC_INT4 ? FERRY_INT4 : FERRY_INT8,
                            .shape = FERRY_SHAPE(channels, depth),
                            .data = bytes,
                            .blocks = &made};
    return ferry_builder_tensor(g->builder, &weights);
}

static int32_t add_layer(graph *g, int32_t x, int32_t channels, int32_t block) {
    const int32_t depth = shape_of(g, x).dims[1];
    return graph_layer(g, FERRY_OP_FULLY_CONNECTED, x, add_weights(g, channels, depth, block),
                       depth, NULL);
}

/* Rows take turns: of both signs, with an outlier, never negative, and mostly negative. */
static float *draw_rows(graph *g, size_t rows, size_t depth) {
    static const float ranges[][2] = {{-1, 1}, {-0.1F, 0.1F}, {0, 1}, {-1, 0.3F}};
    float *values = test_allocate(rows * depth * sizeof *values);
    for (size_t row = 0, kind = (size_t)pick(g, 0, 3); row < rows; row++, kind = (kind + 1) % 4) {
        random_floats(&g->random, values + row * depth, depth, ranges[kind][0], ranges[kind][1]);
        if (kind == 1)
            values[row * depth + (size_t)pick(g, 0, (int32_t)depth - 1)] = 9;
    }
    return values;
}

static ferry_session *run_on(const ferry_model *model, const char *isa, int32_t threads,
                             const float *input) {
    char choice[32];
    snprintf(choice, sizeof choice, "cpu.isa=%s", isa ? isa : "");
    ferry_options options = test_options(isa ? "cpu" : "builtin");
    options.backend_options = isa ? choice : NULL;
    options.threads = threads;
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_set_input(
        session, 0, input, ferry_tensor_bytes(ferry_session_input(session, 0)), &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    return session;
}

static int32_t count_steps(ferry_session *session, const char *kernel) {
    const ferry_plan_report *report = session_report(session);
    int32_t count = 0;
    for (int32_t i = 0; i < report->step_count; i++)
        count += strcmp(report->steps[i]->kernel, kernel) == 0;
    return count;
}

/* On each instruction set, in one step, and with the same bytes on any number of threads. */
static void expect_reference(graph *g, int32_t output, int32_t block, const float *input) {
    ferry_model *model = finish(g, output, !block);
    ferry_session *expected = run_on(model, NULL, 1, input);
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!has_features(isa->needs))
            continue;
        ferry_session *session = run_on(model, isa->name, pick(g, 2, 3), input);
        expect_same_outputs(session, expected, 2e-5);
        if (pick(g, 0, 3) == 0) {
            ferry_session *alone = run_on(model, isa->name, 1, input);
            expect_same_bytes(alone, session);
            ferry_session_destroy(alone);
        }
        ck_assert_int_eq(count_steps(session, "dynamic_range_streamed"), 1);
        ck_assert_int_eq(count_steps(session, "elementwise"), 0);
        ferry_session_destroy(session);
    }
    ferry_session_destroy(expected);
    ferry_model_destroy(model);
}

TEST_LOOP(streamed_layers_match_the_reference, 5 * FORMS) {
    static const int32_t row_counts[] = {1, 3, 7, 18, 41};
    graph g = begin(iteration);
    const int32_t block = iteration % FORMS < BLOCKS_INT8 ? 0
                          : pick(&g, 0, 1)                ? 32
                                                          : 32 << pick(&g, 1, 3);
    const int32_t unit = block > 64 ? block : 64;
    const int32_t depth = unit * (block ? pick(&g, 1, 9) : pick(&g, 8, 11));
    const int32_t rows = row_counts[iteration / FORMS];
    int32_t x = graph_input(&g, FERRY_SHAPE(rows, depth));
    int32_t y = add_layer(&g, x, FEWEST_WEIGHTS / depth + pick(&g, 1, 30), block);
    expect_reference(&g, y, block, draw_rows(&g, (size_t)rows, (size_t)depth));
}

TEST(streamed_layers_take_long_inputs_in_bands) {
    graph g = begin(1);
    int32_t y = add_layer(&g, graph_input(&g, FERRY_SHAPE(131, 512)), 128, 32);
    expect_reference(&g, y, 32, draw_rows(&g, 131, 512));
}

TEST_LOOP(a_gated_pair_of_streamed_layers_is_one_step, 4) {
    graph g = begin(iteration);
    const int32_t rows = iteration % 3 ? 9 : 1, block = iteration % 2 * 32;
    int32_t x = graph_input(&g, FERRY_SHAPE(rows, 512));
    int32_t layers[2];
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        layers[i] = add_layer(&g, x, 130, block);
    int32_t gate = layers[iteration / 2];
    gate = iteration % 2 ? add_unary(g.builder, FERRY_OP_GELU, gate)
                         : add_binary(g.builder, FERRY_OP_MUL, gate,
                                      add_unary(g.builder, FERRY_OP_LOGISTIC, gate));
    int32_t y = add_binary(g.builder, FERRY_OP_MUL, gate, layers[1 - iteration / 2]);
    expect_reference(&g, y, block, draw_rows(&g, (size_t)rows, 512));
}

TEST_LOOP(streamed_layers_of_one_input_share_a_step, 2) {
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(5, 512));
    int32_t first = add_unary(g.builder, FERRY_OP_RELU, add_layer(&g, x, 140, 0));
    int32_t second = add_binary(g.builder, FERRY_OP_ADD, add_layer(&g, x, 512, 0), x);
    int32_t third = add_layer(&g, x, 129, 0);
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_CONCATENATION,
                                    FERRY_LIST(first, second, third), FERRY_PARAMS(.axis = 1));
    expect_reference(&g, y, 0, draw_rows(&g, 5, 512));
}

TEST_LOOP(a_value_that_is_not_finite_spoils_only_its_own_row, FORMS) {
    enum { ROWS = 17, DEPTH = 576, CHANNELS = 120 };
    graph g = begin(iteration);
    int32_t y =
        add_layer(&g, graph_input(&g, FERRY_SHAPE(ROWS, DEPTH)), CHANNELS, iteration / 2 * 32);
    float *input = draw_rows(&g, ROWS, DEPTH);
    input[2 * DEPTH + 5] = NAN, input[5 * DEPTH + 570] = -INFINITY, input[16 * DEPTH] = -NAN;
    memset(input + 7 * DEPTH, 0, DEPTH * sizeof *input);
    memset(input + 8 * DEPTH, 0, 128 * sizeof *input);
    ferry_model *model = finish(&g, y, iteration < BLOCKS_INT8);
    static const char *const choices[] = {NULL, "portable", "auto"};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        ferry_session *session = run_on(model, choices[i], 1, input);
        const float *got = ferry_session_output_data(session, 0);
        for (size_t at = 0; at < (size_t)ROWS * CHANNELS; at++) {
            size_t row = at / CHANNELS;
            if (row == 2 || row == 5 || row == 16 ? !isnan(got[at]) : !isfinite(got[at]))
                ck_abort_msg("row %zu has %g", row, (double)got[at]);
        }
        ferry_session_destroy(session);
    }
    ferry_model_destroy(model);
}

/* The identity shows the rounded input itself. */
TEST(groups_are_never_coarser_than_one_grid_for_the_row) {
    enum { ROWS = 8, DEPTH = 512 };
    graph g = begin(0);
    int8_t *identity = test_allocate((size_t)DEPTH * DEPTH);
    for (size_t i = 0; i < DEPTH; i++)
        identity[i * DEPTH + i] = 1;
    int32_t weights =
        ferry_builder_constant(g.builder, "w", FERRY_INT8, FERRY_SHAPE(DEPTH, DEPTH), identity);
    set_grid(&g, weights, 1, 0);
    int32_t x = graph_input(&g, FERRY_SHAPE(ROWS, DEPTH));
    ferry_model *model =
        finish(&g, add_binary(g.builder, FERRY_OP_FULLY_CONNECTED, x, weights), true);
    const float *input = draw_rows(&g, ROWS, DEPTH);
    ferry_session *session = run_on(model, "auto", 1, input);
    const float *got = ferry_session_output_data(session, 0);
    for (size_t row = 0; row < ROWS; row++, input += DEPTH, got += DEPTH) {
        double low = 0, high = 0, squares = 0;
        for (size_t i = 0; i < DEPTH; i++) {
            low = fmin(low, input[i]), high = fmax(high, input[i]);
            squares += pow(got[i] - input[i], 2) / DEPTH;
        }
        const double of_one_grid = pow((high - low) / 255, 2) / 12;
        ck_assert_double_lt(squares, of_one_grid * (high == 9 ? 0.5 : 1.15));
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_small_graph_packs_its_weights) {
    graph g = begin(0);
    graph_expect(&g, add_layer(&g, graph_input(&g, FERRY_SHAPE(2, 512)), 128, 0),
                 "dynamic_range_gemm");
}

/* The emulation does not reach the train backend's kernels. */
#ifndef IS_EMULATED

/* Its layers are still dynamic-range, so it gives the very results that training saw. */
static void expect_same_export(ferry_session *trained, const ferry_options *options) {
    const char *path = test_path("trained.tflite");
    ASSERT_OK(ferry_session_export(trained, path, &test_error));
    ferry_model *model;
    ASSERT_OK(ferry_model_open(path, options, &model, &test_error));
    ferry_session *sessions[] = {open_session(model, options), trained};
    for (size_t i = 0; i < 2; i++) {
        set_random_inputs(sessions[i], 2);
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    expect_same_outputs(sessions[0], trained, 1e-6);
    ferry_session_destroy(sessions[0]);
    ferry_model_destroy(model);
}

/* A step at a rate of 1 leaves minus the input's derivative in the weight, which starts at 0. */
static float *step_back(const ferry_model *model, const char *isa, int32_t threads,
                        const float *derivative, size_t count) {
    char choice[32];
    snprintf(choice, sizeof choice, "cpu.isa=%s", isa);
    ferry_options options = test_options("train");
    options.backend_options = choice;
    options.threads = threads;
    const ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1, .trainable = "offsets");
    ferry_session *session;
    ASSERT_OK(ferry_session_create_for_training(model, &options, &training, &session, &test_error));
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    const float *output = ferry_session_output_data(session, 0);
    float *target = test_allocate(count * sizeof *target), loss;
    for (size_t i = 0; i < count; i++)
        target[i] = output[i] + derivative[i] * (float)count / 2;
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_FLOAT32, target, count * sizeof *target,
                                       &test_error));
    ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
    const size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, 0));
    float *result = test_allocate(bytes);
    ASSERT_OK(ferry_session_read_weight(session, 0, result, bytes, &test_error));
    ck_assert_int_ge(count_steps(session, "dynamic_range_backward"), 1);
    if (ferry_session_input(session, 0)->shape.dims[0] == 1 && strcmp(isa, "portable") == 0)
        expect_same_export(session, &options);
    ferry_session_destroy(session);
    return result;
}

/* Rounding to bytes is good to about a part in 250 of each factor. */
static void expect_derivative(const float *got, const float *derivative, const float *weights,
                              size_t channels, size_t depth, float times) {
    double error = 0, energy = 0;
    for (size_t k = 0; k < depth; k++) {
        double sum = 0;
        for (size_t c = 0; c < channels; c++)
            sum += (double)times * derivative[c] * weights[c * depth + k];
        error += (got[k] - sum) * (got[k] - sum);
        energy += sum * sum;
    }
    ck_assert_double_le(sqrt(error / energy), 0.015);
}

TEST_LOOP(derivatives_pass_streamed_layers_in_integers, 4 * FORMS) {
    static const int32_t row_counts[] = {1, 7, 20, 270};
    graph g = begin(iteration);
    const int32_t block = iteration % FORMS < BLOCKS_INT8 ? 0 : 32 << pick(&g, 0, 1) * 2;
    const int32_t rows = row_counts[iteration / FORMS];
    const int32_t depth = 128 * (block ? pick(&g, 1, 5) : pick(&g, 4, 5));
    const int32_t channels = FEWEST_WEIGHTS / depth + pick(&g, 1, rows > 20 ? 9 : 300);
    const ferry_shape shape = FERRY_SHAPE(rows, depth);
    const int32_t offsets =
        ferry_builder_constant(g.builder, "offsets", FERRY_FLOAT32, shape,
                               test_allocate(ferry_shape_elements(&shape) * sizeof(float)));
    const int32_t x = ferry_builder_apply(g.builder, FERRY_OP_ADD,
                                          FERRY_LIST(graph_input(&g, shape), offsets), NULL);
    const int32_t filter = add_weights(&g, channels, depth, block), uses = pick(&g, 1, 2);
    const ferry_tensor *stored = ferry_builder_get(g.builder, filter);
    float *weights = test_allocate(ferry_tensor_elements(stored) * sizeof *weights);
    elements_to_reals(stored, stored->data, 0, ferry_tensor_elements(stored), weights);
    int32_t y = graph_layer(&g, FERRY_OP_FULLY_CONNECTED, x, filter, depth, NULL);
    if (uses == 2)
        y = ferry_builder_apply(
            g.builder, FERRY_OP_ADD,
            FERRY_LIST(y, graph_layer(&g, FERRY_OP_FULLY_CONNECTED, x, filter, depth, NULL)), NULL);
    ferry_model *model = finish(&g, y, !block);
    const size_t count = (size_t)rows * (size_t)channels;
    float *derivative = test_allocate(count * sizeof *derivative);
    random_floats(&g.random, derivative, count, -1, 1);
    const float *first = step_back(model, "portable", 1, derivative, count);
    for (size_t row = 0; row < (size_t)rows; row++)
        expect_derivative(first + row * (size_t)depth, derivative + row * (size_t)channels, weights,
                          (size_t)channels, (size_t)depth, (float)uses);
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++)
        if (has_features(isa->needs) && (rows <= 20 || pick(&g, 0, 2) == 0))
            ASSERT_CLOSE(step_back(model, isa->name, pick(&g, 1, 3), derivative, count), first,
                         ferry_shape_elements(&shape), 1e-2);
    ferry_model_destroy(model);
}

#endif
