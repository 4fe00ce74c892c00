/* Convolutions and matrix products, in every scheme, at random shapes. */
#include "graph.h"

static ferry_params random_window(graph *g, bool dilates) {
    return (ferry_params){.size = sizeof(ferry_params),
                          .activation = (ferry_activation)pick(g, 0, 3),
                          .padding = (ferry_padding)pick(g, 0, 1),
                          .stride_h = pick(g, 0, 1) ? 1 : pick(g, 2, 3),
                          .stride_w = pick(g, 0, 1) ? 1 : pick(g, 2, 3),
                          .dilation_h = dilates && pick(g, 0, 3) == 0 ? 2 : 1,
                          .dilation_w = dilates && pick(g, 0, 3) == 0 ? 3 : 1};
}

static int32_t random_channels(graph *g) {
    return pick(g, 0, 1) ? pick(g, 1, 37) : 8 * pick(g, 1, 12);
}

static int32_t random_image(graph *g, const ferry_params *window, int32_t rows, int32_t columns,
                            int32_t channels) {
    bool valid = window->padding == FERRY_PADDING_VALID;
    int32_t height = pick(g, 1, 9) + valid * (rows - 1) * window->dilation_h;
    int32_t width = pick(g, 1, 13) + valid * (columns - 1) * window->dilation_w;
    return graph_input(g, FERRY_SHAPE(pick(g, 0, 3) ? 1 : 2, height, width, channels));
}

static graph begin(int iteration) {
    graph g = graph_begin(iteration, (scheme)(iteration % SCHEMES));
    g.changing = pick(&g, 0, 7) == 0;
    return g;
}

TEST_LOOP(convolutions_match_the_reference, 20 * SCHEMES) {
    graph g = begin(iteration);
    ferry_params window = random_window(&g, true);
    int32_t groups = pick(&g, 0, 3) ? 1 : pick(&g, 2, 3), depth = pick(&g, 1, 20);
    bool pointwise = pick(&g, 0, 2) == 0;
    int32_t rows = pointwise ? 1 : pick(&g, 1, 4), columns = pointwise ? 1 : pick(&g, 1, 4);
    int32_t x = random_image(&g, &window, rows, columns, groups * depth);
    int32_t w =
        graph_weights(&g, FERRY_SHAPE(groups * random_channels(&g), rows, columns, depth), 0);
    graph_expect(&g, graph_layer(&g, FERRY_OP_CONV_2D, x, w, rows * columns * depth, &window),
                 "gemm");
}

/* Portable C has only the plain sum, and every other instruction set must give its bytes. */
static void expect_winograd(graph *g, int32_t output) {
    ferry_model *model = finish_model(g->builder, output);
    ferry_session_destroy(expect_one_answer(model, "int8"));
    if (has_isa("avx2")) {
        ferry_session *session = run_with(model, "cpu.isa=avx2;cpu.provider=ferry", 1);
        ck_assert(uses_kernel(session, "int8_winograd"));
        ferry_session_destroy(session);
    }
    ferry_model_destroy(model);
}

TEST_LOOP(winograd_gives_the_bytes_of_the_plain_sum, 4) {
    graph g = graph_begin(iteration, (scheme)(iteration % 2));
    g.changing = iteration == 1;
    const int32_t depth = (int32_t[]){64, 70, 134, 48}[iteration],
                  channels = iteration == 2 ? 61 : 32;
    int32_t x = graph_input(&g, FERRY_SHAPE(1 + iteration / 3, 23 + iteration / 2, 27, depth));
    int32_t w = graph_weights(&g, FERRY_SHAPE(channels, 3, 3, depth), 0);
    const ferry_params *params = FERRY_PARAMS(.padding = (ferry_padding)(iteration == 3));
    int32_t y = spanning(&g, graph_layer(&g, FERRY_OP_CONV_2D, x, w, 9 * depth, params), 30);
    if (iteration % 2 == 0) {
        int32_t addend = graph_input(&g, shape_of(&g, y));
        y = spanning(&g, ferry_builder_apply(g.builder, FERRY_OP_ADD, FERRY_LIST(y, addend), NULL),
                     30);
    }
    expect_winograd(&g, y);
}

/* Every input is stored as -128, so all the products have one sign and the largest size. */
TEST(winograd_holds_the_largest_sums) {
    enum { DEPTH = 256, CHANNELS = 32, WEIGHTS = CHANNELS * 9 * DEPTH };
    graph g = graph_begin(0, INT8_PER_TENSOR);
    int32_t x = graph_input(&g, FERRY_SHAPE(1, 20, 20, DEPTH));
    x = ferry_builder_apply(g.builder, FERRY_OP_RELU, &x, 1, NULL);
    set_grid(&g, x, 1e4F, -128);
    int8_t *values = test_allocate(WEIGHTS);
    for (size_t i = 0; i < WEIGHTS; i++)
        values[i] = i < WEIGHTS / 2 ? INT8_MIN : INT8_MAX;
    int32_t w = ferry_builder_constant(g.builder, "w", FERRY_INT8,
                                       FERRY_SHAPE(CHANNELS, 3, 3, DEPTH), values);
    set_grid(&g, w, 1e-5F, 0);
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_CONV_2D, FERRY_LIST(x, w), NULL);
    set_grid(&g, y, 1, 3);
    expect_winograd(&g, y);
}

TEST_LOOP(depthwise_convolutions_match_the_reference, 30 * SCHEMES) {
    graph g = begin(iteration);
    ferry_params window = random_window(&g, true);
    int32_t channels = pick(&g, 0, 9) ? random_channels(&g) : 1, copies = pick(&g, 0, 4) ? 1 : 3;
    bool usual = pick(&g, 0, 1);
    int32_t rows = usual ? 3 : pick(&g, 1, 7), columns = usual ? 3 : pick(&g, 1, 5);
    int32_t x = random_image(&g, &window, rows, columns, channels);
    int32_t w = graph_weights(&g, FERRY_SHAPE(1, rows, columns, channels * copies), 3);
    graph_expect(&g, graph_layer(&g, FERRY_OP_DEPTHWISE_CONV_2D, x, w, rows * columns, &window),
                 channels > 1 ? "depthwise" : "gemm");
}

TEST_LOOP(a_window_as_large_as_its_input_matches_the_reference, 12 * SCHEMES) {
    graph g = begin(iteration);
    ferry_params window = random_window(&g, false);
    window.padding = FERRY_PADDING_VALID;
    const int32_t rows = pick(&g, 1, 21), columns = pick(&g, 0, 1) ? 1 : pick(&g, 2, 3);
    const int32_t channels = pick(&g, 2, 140), taps = rows * columns;
    const int32_t x = graph_input(&g, FERRY_SHAPE(1, rows, columns, channels));
    if (iteration / SCHEMES % 2) {
        int32_t w = graph_weights(&g, FERRY_SHAPE(1, rows, columns, channels * pick(&g, 1, 2)), 3);
        graph_expect(&g, graph_layer(&g, FERRY_OP_DEPTHWISE_CONV_2D, x, w, taps, &window),
                     "depthwise");
    } else {
        int32_t w = graph_weights(&g, FERRY_SHAPE(random_channels(&g), rows, columns, channels), 0);
        graph_expect(&g, graph_layer(&g, FERRY_OP_CONV_2D, x, w, taps * channels, &window), "gemm");
    }
}

TEST_LOOP(transposed_convolutions_match_the_reference, 10 * SCHEMES) {
    graph g = begin(iteration);
    ferry_params window = random_window(&g, false);
    int32_t depth = pick(&g, 1, 20), rows = pick(&g, 1, 5), columns = pick(&g, 1, 5);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 2), pick(&g, 1, 6), pick(&g, 1, 9), depth));
    int32_t w = graph_weights(&g, FERRY_SHAPE(pick(&g, 1, 40), rows, columns, depth), 0);
    graph_expect(&g, graph_layer(&g, FERRY_OP_TRANSPOSE_CONV, x, w, 4 * depth, &window), "gemm");
}

TEST_LOOP(fully_connected_layers_match_the_reference, 10 * SCHEMES) {
    graph g = begin(iteration);
    int32_t depth = pick(&g, 1, pick(&g, 0, 2) ? 70 : 1500);
    int32_t x =
        graph_input(&g, FERRY_SHAPE(pick(&g, 0, 1) ? 1 : pick(&g, 2, depth > 70 ? 9 : 130), depth));
    int32_t w = graph_weights(&g, FERRY_SHAPE(pick(&g, 1, 200), depth), 0);
    ferry_params *params = FERRY_PARAMS(.activation = (ferry_activation)pick(&g, 0, 3),
                                        .asymmetric_inputs = pick(&g, 0, 1));
    graph_expect(&g, graph_layer(&g, FERRY_OP_FULLY_CONNECTED, x, w, depth, params), "gemm");
}

/* Whole bundles of panels, with and without columns after them, and more steps than are summed at
 * once while packing. */
TEST_LOOP(one_sample_matches_the_reference_at_any_width, 18) {
    graph g = graph_begin(iteration, (scheme)(iteration % 2));
    int32_t depth = iteration % 3 ? pick(&g, 1, 70) : pick(&g, 1030, 1100);
    int32_t columns = 16 * (iteration / 2 + 1) + (iteration % 2 ? pick(&g, 1, 15) : 0);
    int32_t x = graph_input(&g, FERRY_SHAPE(1, depth));
    int32_t w = graph_weights(&g, FERRY_SHAPE(columns, depth), 0);
    graph_expect(&g, graph_layer(&g, FERRY_OP_FULLY_CONNECTED, x, w, depth, NULL), "gemm");
}

TEST_LOOP(one_sample_after_a_relu_skips_its_zeros_and_nothing_else, 12) {
    graph g = graph_begin(iteration, (scheme)(iteration % 2));
    g.changing = iteration % 5 == 4;
    int32_t depth = iteration % 4 ? pick(&g, 32, 200) : pick(&g, 9000, 9100);
    int32_t x = graph_input(&g, FERRY_SHAPE(1, depth));
    set_grid(&g, x, 1.0F / 128, iteration % 3 * 63);
    x = ferry_builder_apply(g.builder, FERRY_OP_RELU, FERRY_LIST(x), NULL);
    set_grid(&g, x, 1.0F / 128, INT8_MIN);
    int32_t w = graph_weights(&g, FERRY_SHAPE(iteration % 4 ? pick(&g, 64, 200) : 64, depth), 0);
    graph_expect(&g, graph_layer(&g, FERRY_OP_FULLY_CONNECTED, x, w, depth / 8, NULL), "gemm");
}

TEST_LOOP(batched_products_match_the_reference, 48) {
    static const scheme schemes[] = {INT8_PER_TENSOR, INT16_BY_8, DYNAMIC_INT8};
    graph g = graph_begin(iteration, schemes[iteration % 3]);
    g.changing = pick(&g, 0, 1);
    ferry_params *params = FERRY_PARAMS(.adjoint_x = pick(&g, 0, 1), .adjoint_y = pick(&g, 0, 1),
                                        .asymmetric_inputs = pick(&g, 0, 1));
    int32_t rows = pick(&g, 1, 20), depth = pick(&g, 1, 40), columns = pick(&g, 1, 40);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 2), pick(&g, 0, 1) ? 3 : 1,
                                            params->adjoint_x ? depth : rows,
                                            params->adjoint_x ? rows : depth));
    int32_t w =
        graph_weights(&g,
                      FERRY_SHAPE(pick(&g, 0, 1) ? 3 : 1, params->adjoint_y ? columns : depth,
                                  params->adjoint_y ? depth : columns),
                      params->adjoint_y ? 1 : 2);
    if (g.changing && g.scheme == INT8_PER_TENSOR)
        set_grid(&g, w, scale_of(&g, w), pick(&g, -128, 127));
    graph_expect(&g, graph_layer(&g, FERRY_OP_BATCH_MATMUL, x, w, depth, params), "gemm");
}

TEST_LOOP(large_layers_are_cut_into_tiles_and_shares, 4 * SCHEMES) {
    static const int32_t images[][3] = {{1, 900, 24}, {30, 37, 40}, {5, 130, 160}, {70, 3, 48}};
    const int32_t *image = images[iteration / SCHEMES];
    for (int depthwise = 0; depthwise < 2; depthwise++) {
        graph g = graph_begin(iteration, (scheme)(iteration % SCHEMES));
        int32_t stride = pick(&g, 1, 2), channels = depthwise ? image[2] : 5;
        int32_t x = graph_input(&g, FERRY_SHAPE(1, image[0], image[1], channels));
        int32_t w =
            graph_weights(&g, FERRY_SHAPE(depthwise ? 1 : 20, 3, 3, channels), 3 * depthwise);
        ferry_operator_type type = depthwise ? FERRY_OP_DEPTHWISE_CONV_2D : FERRY_OP_CONV_2D;
        graph_expect(
            &g,
            graph_layer(&g, type, x, w, 20, FERRY_PARAMS(.stride_h = stride, .stride_w = stride)),
            depthwise ? "depthwise" : "gemm");
    }
}

/* Pairs of such products overflow int16, and in 16x8 their sum overflows int32. */
TEST_LOOP(the_largest_products_do_not_saturate, 2) {
    enum { DEPTH = 2048, UNITS = 3 };
    bool words = iteration;
    graph g = graph_begin(0, words ? INT16_BY_8 : INT8_PER_TENSOR);
    int8_t *weights = memset(test_allocate((size_t)UNITS * DEPTH), INT8_MAX, (size_t)UNITS * DEPTH);
    memset(weights, INT8_MIN, DEPTH);
    int32_t x = graph_input(&g, FERRY_SHAPE(1, DEPTH));
    int32_t w =
        ferry_builder_constant(g.builder, "w", FERRY_INT8, FERRY_SHAPE(UNITS, DEPTH), weights);
    set_grid(&g, x, 1, 0);
    set_grid(&g, w, 1, 0);
    int32_t top = ferry_builder_apply(g.builder, FERRY_OP_ABS, FERRY_LIST(x), NULL);
    set_grid(&g, top, 0x1p-20F, 0);
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(top, w), NULL);
    set_grid(&g, y, 0x1p-20F * DEPTH * 256, 0);
    ferry_model *model = finish_model(g.builder, y);
    ferry_session *session = expect_one_answer(model, "gemm");
    /* Nearly every input saturates, to 127 or 32767; a few are zero. */
    const void *results = ferry_session_output_data(session, 0);
    for (int unit = 0; unit < UNITS; unit++) {
        double got = words ? ((const int16_t *)results)[unit] : ((const int8_t *)results)[unit];
        ck_assert_double_eq_tol(got, (words ? 32767 : 127) * (unit ? 127 : -128) / 256.0,
                                words ? 9 : 1.1);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(onednn_is_within_a_step, 16) {
    graph g = graph_begin(iteration, (scheme)(iteration % 2));
    ferry_params window = random_window(&g, true);
    int32_t side = pick(&g, 1, 3), depth = random_channels(&g), channels = random_channels(&g), y;
    if (iteration % 4 == 3) {
        int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 9), depth));
        y = graph_layer(&g, FERRY_OP_FULLY_CONNECTED, x,
                        graph_weights(&g, FERRY_SHAPE(channels, depth), 0), depth, NULL);
    } else {
        int32_t x = random_image(&g, &window, side, side, depth);
        int32_t w = graph_weights(&g, FERRY_SHAPE(channels, side, side, depth), 0);
        y = graph_layer(&g, FERRY_OP_CONV_2D, x, w, side * side * depth, &window);
    }
    ferry_model *model = finish_model(g.builder, y);
    ferry_session *own = run_with(model, "cpu.provider=ferry", 1);
    ferry_session *theirs =
        run_with(model, USES_ONEDNN ? "cpu.provider=onednn" : "", 1 + iteration % 3);
    expect_same_outputs(theirs, own, 0);
    ck_assert(uses_kernel(theirs, "onednn") == (USES_ONEDNN && has_isa("avx512vnni")));
    ferry_session_destroy(own);
    ferry_session_destroy(theirs);
    ferry_model_destroy(model);
}

TEST_LOOP(columns_and_wide_dilations_match_the_reference, 4 * SCHEMES) {
    graph g = graph_begin(iteration, (scheme)(iteration % SCHEMES));
    bool depthwise = iteration / SCHEMES % 2, column = iteration / SCHEMES / 2;
    int32_t x = graph_input(&g, FERRY_SHAPE(1, 29, column ? 1 : 27, 3));
    int32_t w =
        graph_weights(&g, FERRY_SHAPE(depthwise ? 1 : 5, 3, column ? 1 : 3, 3), 3 * depthwise);
    ferry_params *params =
        FERRY_PARAMS(.stride_h = pick(&g, 1, 2), .dilation_h = pick(&g, 1, 12), .dilation_w = 12);
    ferry_operator_type type = depthwise ? FERRY_OP_DEPTHWISE_CONV_2D : FERRY_OP_CONV_2D;
    graph_expect(&g, graph_layer(&g, type, x, w, 9, params), depthwise ? "depthwise" : "gemm");
}

TEST(a_window_that_is_nearly_all_padding_is_not_staged) {
    graph g = graph_begin(0, INT8_PER_CHANNEL);
    int32_t x = graph_input(&g, FERRY_SHAPE(1, 4, 4, 2));
    int32_t w = graph_weights(&g, FERRY_SHAPE(2, 3, 3, 2), 0);
    ferry_params *params = FERRY_PARAMS(.dilation_h = 9000, .dilation_w = 9000);
    ferry_model *model =
        finish_model(g.builder, graph_layer(&g, FERRY_OP_CONV_2D, x, w, 2, params));
    ferry_session *session = run_with(model, "", 1);
    ck_assert_uint_lt(session_report(session)->memory[0]->arena_bytes, 4096);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(filters_that_stay_at_four_bits_match_the_reference, 8) {
    graph g = graph_begin(iteration, DYNAMIC_INT4);
    /* With few weights in all, they would become bytes. */
    int32_t table = graph_weights(&g, FERRY_SHAPE(1 << 13, 1 << 10), 0);
    int32_t row = ferry_builder_input(g.builder, "row", FERRY_INT32, FERRY_SHAPE(1));
    ferry_builder_output(g.builder, ferry_builder_apply(g.builder, FERRY_OP_EMBEDDING_LOOKUP,
                                                        FERRY_LIST(row, table), NULL));
    int32_t channels = pick(&g, 90, 200), depth = (1 << 16) / channels + pick(&g, 1, 70);
    int32_t rows = iteration < 2 ? 1 : iteration < 5 ? pick(&g, 2, 7) : 50 + 30 * (iteration - 5);
    int32_t x = graph_input(&g, FERRY_SHAPE(rows, depth));
    bool by_columns = iteration % 2 && iteration < 6;
    int32_t w = by_columns ? graph_weights(&g, FERRY_SHAPE(depth, channels), 1)
                           : graph_weights(&g, FERRY_SHAPE(channels, depth), 0);
    ferry_operator_type type = by_columns ? FERRY_OP_BATCH_MATMUL : FERRY_OP_FULLY_CONNECTED;
    graph_expect(&g, graph_layer(&g, type, x, w, depth, FERRY_PARAMS(.asymmetric_inputs = true)),
                 "gemm");
}
