/* Dynamic-range layers of many rows, and what their step takes in. */
#include "graph.h"

#define APPLY(g, type, ...)                                                                        \
    ferry_builder_apply((g)->builder, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), NULL)

static int32_t add_dense(graph *g, int32_t x, int32_t channels, ferry_activation activation) {
    const ferry_shape shape = shape_of(g, x);
    const int32_t depth = shape.dims[shape.rank - 1];
    const bool is_image = shape.rank == 4;
    const int32_t w = graph_weights(
        g, is_image ? FERRY_SHAPE(channels, 1, 1, depth) : FERRY_SHAPE(channels, depth), 0);
    return graph_layer(g, is_image ? FERRY_OP_CONV_2D : FERRY_OP_FULLY_CONNECTED, x, w, depth,
                       FERRY_PARAMS(.activation = activation));
}

TEST_LOOP(many_rows_are_rounded_in_their_layers_step, 16) {
    graph g = graph_begin(iteration, iteration < 12 ? DYNAMIC_INT8 : DYNAMIC_INT4);
    const int32_t rows = pick(&g, 48, iteration % 4 ? 70 : 300), channels = pick(&g, 1, 150);
    int32_t x = graph_input(&g, FERRY_SHAPE(rows, pick(&g, 1, 80)));
    int32_t y = add_dense(&g, x, channels, (ferry_activation)(iteration % 3 ? 0 : pick(&g, 0, 3)));
    if (iteration % 3 == 1)
        y = APPLY(&g, RELU6, APPLY(&g, ADD, graph_input(&g, shape_of(&g, y)), y));
    if (iteration % 3 == 2)
        y = APPLY(&g, ADD, y, graph_input(&g, FERRY_SHAPE(channels)));
    graph_expect(&g, y, "dynamic_range_gemm_rows");
}

/* A tensor that the app reads ends a step. */
static ferry_model *build_feed_forward(int seed, bool tapped) {
    graph g = graph_begin(seed, DYNAMIC_INT8);
    const int32_t rows = pick(&g, 24, 40), depth = pick(&g, 2, 90), wide = pick(&g, 30, 260);
    const ferry_shape shape =
        seed % 2 ? FERRY_SHAPE(1, 2, rows, depth) : FERRY_SHAPE(2 * rows, depth);
    int32_t x = graph_input(&g, shape), sums = add_dense(&g, x, wide, FERRY_ACTIVATION_NONE);
    int32_t hidden = APPLY(&g, GELU, sums);
    int32_t y = add_dense(&g, hidden, depth, FERRY_ACTIVATION_NONE);
    ferry_builder_output(g.builder, APPLY(&g, ADD, y, x));
    if (tapped) {
        ferry_builder_output(g.builder, sums);
        ferry_builder_output(g.builder, hidden);
        ferry_builder_output(g.builder, y);
    }
    return finish_model(g.builder, FERRY_NO_TENSOR);
}

static int cpu_steps(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    int count = 0;
    for (int32_t i = 0; i < report->step_count; i++)
        count += strcmp(report->steps[i]->backend, "cpu") == 0;
    return count;
}

TEST_LOOP(a_feed_forward_block_is_one_step, 6) {
    ferry_model *fused = build_feed_forward(iteration, false);
    ferry_model *apart = build_feed_forward(iteration, true);
    ferry_session *one = run_with(fused, "", 1 + iteration % 3), *several = run_with(apart, "", 1);
    expect_same_bytes(one, several);
    ck_assert_int_eq(cpu_steps(one), 1);
    ck_assert_int_eq(cpu_steps(several), 4);
    ferry_session_destroy(one);
    ferry_session_destroy(several);
    ferry_model_destroy(fused);
    ferry_model_destroy(apart);
}

/* The last layer's addend is made by the first, so it must wait. */
TEST_LOOP(layers_that_read_one_input_share_its_rounding, 4) {
    graph g = graph_begin(iteration, DYNAMIC_INT8);
    const int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 48, 70), pick(&g, 2, 90)));
    const int32_t channels = pick(&g, 60, 140);
    int32_t first = add_dense(&g, x, channels, FERRY_ACTIVATION_RELU);
    ferry_builder_output(g.builder,
                         APPLY(&g, TANH, add_dense(&g, x, pick(&g, 1, 70), FERRY_ACTIVATION_NONE)));
    ferry_builder_output(g.builder, first);
    ferry_model *model = finish_model(
        g.builder, APPLY(&g, ADD, add_dense(&g, x, channels, FERRY_ACTIVATION_NONE), first));
    ferry_options options = test_options("cpu");
    expect_reference_results(model, &options, 3, 4e-3);
    ferry_session *session = run_with(model, "", 2);
    ck_assert_int_eq(cpu_steps(session), 2);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
