/* Quantised operators without weights. */
#include "graph.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static graph begin(int iteration) {
    return graph_begin(iteration, (scheme)(INT8_PER_TENSOR + iteration % 3));
}

static const ferry_operator_type binaries[] = {
    FERRY_OP_ADD,     FERRY_OP_SUB,     FERRY_OP_MUL,   FERRY_OP_SQUARED_DIFFERENCE,
    FERRY_OP_MAXIMUM, FERRY_OP_MINIMUM, FERRY_OP_PRELU, FERRY_OP_DIV};

TEST_LOOP(binary_operators_broadcast, 12 * COUNT(binaries)) {
    graph g = begin(iteration);
    ferry_operator_type type = binaries[iteration % COUNT(binaries)];
    ferry_shape whole =
        FERRY_SHAPE(pick(&g, 1, 3), pick(&g, 1, 9), pick(&g, 1, 9), pick(&g, 1, 90));
    int32_t inputs[2];
    bool broadcasts = pick(&g, 0, 2);
    for (int i = 0; i < 2; i++) {
        ferry_shape shape = {broadcasts && i ? pick(&g, 0, 4) : 4};
        for (int32_t axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] =
                broadcasts && pick(&g, 0, 2) == 0 ? 1 : whole.dims[4 - shape.rank + axis];
        inputs[i] = graph_input(&g, shape);
    }
    ferry_activation activation =
        iteration % COUNT(binaries) < 3 ? (ferry_activation)pick(&g, 0, 3) : 0;
    int32_t y =
        ferry_builder_apply(g.builder, type, inputs, 2, FERRY_PARAMS(.activation = activation));
    graph_expect(&g, spanning(&g, y, 2),
                 iteration % COUNT(binaries) < 3 && g.scheme != INT16_BY_8 ? "int8_arithmetic"
                                                                           : "quant_binary");
}

static const ferry_operator_type maps[] = {
    FERRY_OP_RELU,       FERRY_OP_RELU6,      FERRY_OP_RELU_0_TO_1, FERRY_OP_RELU_N1_TO_1,
    FERRY_OP_LEAKY_RELU, FERRY_OP_HARD_SWISH, FERRY_OP_LOGISTIC,    FERRY_OP_TANH,
    FERRY_OP_ELU,        FERRY_OP_GELU,       FERRY_OP_ABS,         FERRY_OP_EXP,
    FERRY_OP_LOG,        FERRY_OP_SQRT,       FERRY_OP_RSQRT,       FERRY_OP_SQUARE,
    FERRY_OP_NEG,        FERRY_OP_SIN,        FERRY_OP_COS};

TEST_LOOP(functions_of_one_value_use_tables, 3 * COUNT(maps)) {
    graph g = begin(iteration);
    int32_t x = spanning(&g, graph_input(&g, FERRY_SHAPE(pick(&g, 1, 1100))), 7);
    int32_t y = ferry_builder_apply(g.builder, maps[iteration / 3], FERRY_LIST(x),
                                    FERRY_PARAMS(.alpha = 0.2F, .approximate = iteration % 2));
    graph_expect(&g, spanning(&g, y, 3), "quant_look_up");
}

static int32_t convert(graph *g, int32_t x, scheme to) {
    static const ferry_type types[] = {
        [INT8_PER_TENSOR] = FERRY_INT8, FERRY_UINT8, FERRY_INT16, FERRY_FLOAT32};
    ferry_tensor tensor = {
        .size = sizeof tensor, .name = "y", .type = types[to], .shape = shape_of(g, x)};
    g->scheme = to;
    int32_t y = spanning(g, ferry_builder_tensor(g->builder, &tensor), 1);
    ferry_builder_operator(
        g->builder,
        &(ferry_operator){.size = sizeof(ferry_operator),
                          .type = to == DYNAMIC_INT8 ? FERRY_OP_DEQUANTIZE : FERRY_OP_QUANTIZE,
                          .input_count = 1,
                          .output_count = 1,
                          .inputs = &x,
                          .outputs = &y});
    return y;
}

TEST_LOOP(every_type_converts_to_every_other, 15) {
    graph g = graph_begin(iteration, (scheme)(INT8_PER_TENSOR + iteration / 4));
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 3000)));
    graph_expect(&g, convert(&g, x, (scheme)(INT8_PER_TENSOR + iteration % 4)), "quant_");
}

/* The finest scales saturate. */
TEST_LOOP(quantised_values_widen_to_int32_exactly, 9) {
    graph g = graph_begin(iteration, (scheme)(INT8_PER_TENSOR + iteration % 3));
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 600, 30000)));
    ferry_tensor like = {sizeof like, "y", FERRY_INT32, .shape = shape_of(&g, x)};
    int32_t y = ferry_builder_tensor(g.builder, &like);
    set_grid(&g, y, ((float[]){0.03F, 1.7e-7F, 1e-10F})[iteration / 3], pick(&g, -1000, 1000));
    ferry_builder_operator(g.builder, &(ferry_operator){.size = sizeof(ferry_operator),
                                                        .type = FERRY_OP_QUANTIZE,
                                                        .inputs = &x,
                                                        .input_count = 1,
                                                        .outputs = &y,
                                                        .output_count = 1,
                                                        .params.size = sizeof(ferry_params)});
    ferry_model *model = finish_model(g.builder, y);
    ferry_session *got = expect_one_answer(model, "quant_to_int32");
    ferry_options options = test_options("builtin");
    ferry_session *expected = open_session(model, &options);
    set_random_inputs(got, 1), set_random_inputs(expected, 1);
    ASSERT_OK(ferry_session_run(got, &test_error));
    ASSERT_OK(ferry_session_run(expected, &test_error));
    expect_same_bytes(got, expected);
    ferry_session_destroy(got);
    ferry_session_destroy(expected);
    /* A list without a backend that can do it leaves it to builtin. */
    options = test_options("example");
    expect_reference_results(model, &options, 1, 0);
    ferry_model_destroy(model);
}

TEST_LOOP(pools_leave_padding_out, 36) {
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 2), pick(&g, 4, 11), pick(&g, 4, 11),
                                            pick(&g, 0, 5) ? pick(&g, 1, 300) : 1));
    ferry_params *params = FERRY_PARAMS(.activation = (ferry_activation)pick(&g, 0, 2),
                                        .padding = (ferry_padding)pick(&g, 0, 1),
                                        .stride_h = pick(&g, 1, 3), .stride_w = pick(&g, 1, 3),
                                        .filter_h = pick(&g, 1, 4), .filter_w = pick(&g, 1, 4));
    ferry_operator_type type = iteration % 2 ? FERRY_OP_MAX_POOL_2D : FERRY_OP_AVERAGE_POOL_2D;
    graph_expect(&g, ferry_builder_apply(g.builder, type, FERRY_LIST(x), params), "quant_pool");
}

TEST_LOOP(reductions_cover_neighbouring_axes, 48) {
    static const ferry_operator_type types[] = {FERRY_OP_MEAN, FERRY_OP_SUM, FERRY_OP_REDUCE_MAX,
                                                FERRY_OP_REDUCE_MIN};
    graph g = begin(iteration);
    int32_t x = graph_input(
        &g, FERRY_SHAPE(pick(&g, 1, 3), pick(&g, 1, 7), pick(&g, 1, 7), pick(&g, 1, 150)));
    int32_t first = pick(&g, 0, 3), axes[] = {first, first + 1, first + 2, first + 3};
    int32_t list = ferry_builder_integers(g.builder, axes, pick(&g, 1, 4 - first));
    int32_t y = ferry_builder_apply(g.builder, types[iteration % 4], FERRY_LIST(x, list), NULL);
    graph_expect(&g, iteration % 4 < 2 ? spanning(&g, y, iteration % 4 ? 30 : 1) : y, "quant_pool");
}

TEST_LOOP(reductions_of_many_rows_keep_each_row_apart, 24) {
    static const ferry_operator_type types[] = {FERRY_OP_MEAN, FERRY_OP_SUM, FERRY_OP_REDUCE_MAX,
                                                FERRY_OP_REDUCE_MIN};
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 250, 600), pick(&g, 2, 40)));
    int32_t last = ferry_builder_integers(g.builder, FERRY_LIST(1));
    int32_t y = ferry_builder_apply(g.builder, types[iteration % 4], FERRY_LIST(x, last), NULL);
    graph_expect(&g, iteration % 4 < 2 ? spanning(&g, y, iteration % 4 ? 10 : 1) : y, "quant_pool");
}

/* As a group norm has them. */
TEST_LOOP(reductions_of_long_rows_match_the_reference, 12) {
    static const ferry_operator_type types[] = {FERRY_OP_MEAN, FERRY_OP_SUM, FERRY_OP_REDUCE_MAX};
    graph g = graph_begin(iteration, (scheme)(iteration % INTEGER_SCHEMES));
    int32_t x = graph_input(&g, FERRY_SHAPE(2, pick(&g, 65536, 70000)));
    int32_t last = ferry_builder_integers(g.builder, FERRY_LIST(1));
    int32_t y = ferry_builder_apply(g.builder, types[iteration / 4], FERRY_LIST(x, last), NULL);
    graph_expect(&g, iteration < 8 ? spanning(&g, y, iteration < 4 ? 1 : 40000) : y, "quant_pool");
}

TEST_LOOP(two_int16_stacks_are_multiplied, 12) {
    graph g = graph_begin(iteration, INT16_BY_8);
    int32_t rows = pick(&g, 1, 20), depth = pick(&g, 1, 80), columns = pick(&g, 1, 100);
    bool adjoint_x = iteration & 1, adjoint_y = iteration & 2;
    int32_t x = graph_input(
        &g, FERRY_SHAPE(pick(&g, 1, 2), 1, adjoint_x ? depth : rows, adjoint_x ? rows : depth));
    int32_t y = graph_input(
        &g, FERRY_SHAPE(pick(&g, 1, 3), adjoint_y ? columns : depth, adjoint_y ? depth : columns));
    int32_t z = ferry_builder_apply(g.builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(x, y),
                                    FERRY_PARAMS(.adjoint_x = adjoint_x, .adjoint_y = adjoint_y));
    graph_expect(&g, spanning(&g, z, 8), "int16_product");
}

TEST_LOOP(bilinear_resizes_grow_and_shrink, 36) {
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 2), pick(&g, 1, 12), pick(&g, 1, 12),
                                            pick(&g, 1, iteration % 2 ? 4 : 40)));
    int32_t size = ferry_builder_integers(g.builder, FERRY_LIST(pick(&g, 1, 30), pick(&g, 1, 30)));
    int32_t mode = pick(&g, 0, 2);
    ferry_params *params =
        FERRY_PARAMS(.align_corners = mode == 1, .half_pixel_centers = mode == 2);
    graph_expect(
        &g, ferry_builder_apply(g.builder, FERRY_OP_RESIZE_BILINEAR, FERRY_LIST(x, size), params),
        "quant_resize");
}

TEST_LOOP(a_concatenation_rescales_its_parts, 8) {
    graph g = graph_begin(iteration, LEGACY_UINT8);
    int32_t axis = iteration % 2, parts[3];
    for (int i = 0; i < 3; i++) {
        ferry_shape shape = FERRY_SHAPE(7, 90);
        shape.dims[axis] = pick(&g, 1, 100);
        parts[i] = spanning(&g, graph_input(&g, shape), (float)(1 + i));
    }
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_CONCATENATION, parts, 3,
                                    FERRY_PARAMS(.axis = axis));
    graph_expect(&g, iteration % 4 < 2 ? y : spanning(&g, y, 2), "quant_join");
}

TEST_LOOP(rows_are_normalised, 18) {
    graph g = begin(iteration);
    bool l2 = iteration % 2;
    int32_t x =
        graph_input(&g, FERRY_SHAPE(pick(&g, 1, 60), pick(&g, 1, iteration < 9 ? 12 : 700)));
    spanning(&g, x, (float)pick(&g, 1, 20));
    int32_t y = ferry_builder_apply(
        g.builder, l2 ? FERRY_OP_L2_NORMALIZATION : FERRY_OP_LOG_SOFTMAX, FERRY_LIST(x), NULL);
    graph_expect(&g, spanning(&g, y, l2 ? 1 : 16), l2 ? "quant_l2_norm" : "quant_softmax");
}

TEST_LOOP(values_on_two_grids_are_compared_and_chosen, 18) {
    static const ferry_operator_type types[] = {FERRY_OP_LESS, FERRY_OP_GREATER_EQUAL,
                                                FERRY_OP_EQUAL};
    graph g = begin(iteration);
    ferry_shape shape = FERRY_SHAPE(pick(&g, 1, 9), 400);
    int32_t a = graph_input(&g, shape), b = graph_input(&g, shape), other = graph_input(&g, shape);
    int32_t zero = g.scheme == LEGACY_UINT8 ? 120 : 0;
    set_grid(&g, a, 0.01F, zero);
    set_grid(&g, other, 0.01F, zero);
    set_grid(&g, b, iteration < 9 ? 0.02F : 0.003F, zero);
    int32_t holds =
        ferry_builder_apply(g.builder, types[iteration / 3 % 3], FERRY_LIST(a, b), NULL);
    ferry_operator_type select = iteration % 2 ? FERRY_OP_SELECT : FERRY_OP_SELECT_V2;
    graph_expect(&g, ferry_builder_apply(g.builder, select, FERRY_LIST(holds, a, other), NULL),
                 "integers");
}

TEST_LOOP(the_top_bytes_are_found, 4) {
    graph g = graph_begin(iteration, iteration % 2 ? LEGACY_UINT8 : INT8_PER_TENSOR);
    int32_t x = graph_input(&g, FERRY_SHAPE(3, pick(&g, 20, 900)));
    int32_t k = ferry_builder_integers(g.builder, FERRY_LIST(pick(&g, 1, 20)));
    graph_expect(&g, ferry_builder_apply(g.builder, FERRY_OP_TOPK_V2, FERRY_LIST(x, k), NULL),
                 "top_k");
}

TEST_LOOP(softmax_matches_the_reference, 18) {
    graph g = begin(iteration);
    int32_t x = graph_input(&g, FERRY_SHAPE(pick(&g, 1, 9), pick(&g, 1, iteration % 2 ? 12 : 700)));
    spanning(&g, x, (float)pick(&g, 1, 60));
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_SOFTMAX, FERRY_LIST(x),
                                    FERRY_PARAMS(.beta = (float)pick(&g, 1, 4) / 2));
    set_grid(&g, y, g.scheme == INT16_BY_8 ? 0x1p-15F : 0x1p-8F,
             g.scheme == INT8_PER_TENSOR ? -128 : 0);
    graph_expect(&g, y, "quant_softmax");
}
