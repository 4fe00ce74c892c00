#include "harness.h"

static int32_t add_image(graph *g, ferry_type type) {
    static const int32_t channels[] = {1, 3, 8, 13, 32, 75};
    return add_typed_input(g, type,
                           FERRY_SHAPE(between(g, 1, 2), between(g, 4, 24), between(g, 4, 24),
                                       channels[between(g, 0, COUNT(channels) - 1)]));
}

TEST_LOOP(pools_match_the_reference, 40) {
    graph g = begin_graph(iteration);
    int32_t x = add_image(&g, FERRY_FLOAT32), widest = iteration % 2 ? 30 : 4;
    const ferry_params *params =
        FERRY_PARAMS(.padding = iteration % 2 ? FERRY_PADDING_SAME : FERRY_PADDING_VALID,
                     .filter_h = between(&g, 1, 4), .filter_w = between(&g, 1, widest),
                     .stride_h = between(&g, 1, 3), .stride_w = between(&g, 1, 3),
                     .activation = between(&g, 0, FERRY_ACTIVATION_RELU6));
    ferry_builder_output(g.builder, APPLY_WITH(&g, MAX_POOL_2D, params, x));
    check_graph(&g, APPLY_WITH(&g, AVERAGE_POOL_2D, params, x), "pool pool");
}

TEST_LOOP(a_pool_over_the_whole_image_is_a_reduction, 3) {
    graph g = begin_graph(iteration);
    int32_t x = add_input(&g, FERRY_SHAPE(1, 40, 36, 3 + 13 * iteration));
    const ferry_params *params =
        FERRY_PARAMS(.padding = FERRY_PADDING_VALID, .filter_h = 40, .filter_w = 36);
    ferry_builder_output(g.builder, APPLY_WITH(&g, MAX_POOL_2D, params, x));
    check_graph(&g, APPLY_WITH(&g, AVERAGE_POOL_2D, params, APPLY(&g, ABS, x)),
                "reduce elementwise reduce");
}

TEST_LOOP(reductions_match_the_reference, 100) {
    static const struct {
        ferry_operator_type type;
        ferry_type elements;
    } kinds[] = {{FERRY_OP_SUM, FERRY_FLOAT32},         {FERRY_OP_MEAN, FERRY_FLOAT32},
                 {FERRY_OP_REDUCE_MAX, FERRY_FLOAT32},  {FERRY_OP_REDUCE_MIN, FERRY_FLOAT32},
                 {FERRY_OP_REDUCE_PROD, FERRY_FLOAT32}, {FERRY_OP_SUM, FERRY_INT32},
                 {FERRY_OP_REDUCE_MAX, FERRY_INT32},    {FERRY_OP_REDUCE_MIN, FERRY_INT32},
                 {FERRY_OP_REDUCE_ANY, FERRY_BOOL},     {FERRY_OP_REDUCE_ALL, FERRY_BOOL}};
    graph g = begin_graph(iteration);
    ferry_operator_type type = kinds[iteration / 10].type;
    ferry_shape shape = random_shape(&g, 6, type == FERRY_OP_REDUCE_PROD ? 500 : 60000);
    int32_t x = add_typed_input(&g, kinds[iteration / 10].elements, shape), axes[6];
    /* Keeps sums from cancelling, and products from vanishing. */
    if (kinds[iteration / 10].elements == FERRY_FLOAT32)
        x = APPLY(&g, EXP, x);
    int32_t count = between(&g, 1, shape.rank);
    for (int32_t i = 0; i < count; i++)
        axes[i] = between(&g, -shape.rank, shape.rank - 1);
    int32_t inputs[] = {x, ferry_builder_integers(g.builder, axes, count)};
    check_graph(
        &g,
        ferry_builder_apply(g.builder, type, inputs, 2, FERRY_PARAMS(.keep_dims = iteration % 2)),
        NULL);
}

TEST_LOOP(searches_find_the_first_extreme, 8) {
    static const ferry_type types[] = {FERRY_FLOAT32, FERRY_INT8, FERRY_UINT8};
    graph g = begin_graph(iteration);
    int32_t x = add_image(&g, types[iteration % 3]), axis = INTEGERS(&g, iteration % 4);
    ferry_builder_output(g.builder,
                         APPLY_WITH(&g, ARG_MAX, FERRY_PARAMS(.out_type = FERRY_INT64), x, axis));
    check_graph(&g, APPLY_WITH(&g, ARG_MIN, FERRY_PARAMS(.out_type = FERRY_INT32), x, axis),
                "arg_extreme arg_extreme");
}

TEST_LOOP(resizes_match_the_reference, 36) {
    graph g = begin_graph(iteration);
    bool nearest = iteration % 2;
    int32_t x = add_image(&g, nearest ? random_type(&g) : FERRY_FLOAT32);
    int32_t size = INTEGERS(&g, between(&g, 1, 40), between(&g, 1, 40));
    const ferry_params *params =
        FERRY_PARAMS(.align_corners = iteration % 3 == 1, .half_pixel_centers = iteration % 3 == 2);
    if (nearest)
        check_graph(&g, APPLY_WITH(&g, RESIZE_NEAREST_NEIGHBOR, params, x, size), "resize_nearest");
    else
        check_graph(&g, APPLY_WITH(&g, RESIZE_BILINEAR, params, x, size), "resize_bilinear");
}

TEST_LOOP(searches_and_rankings_break_ties_by_position, 12) {
    graph g = begin_graph(iteration);
    int32_t length = between(&g, 1, 20) * (1 + iteration);
    int32_t x =
        APPLY(&g, ROUND, APPLY(&g, MUL, add_input(&g, FERRY_SHAPE(50, length)), add_scalar(&g, 9)));
    const ferry_params *params = FERRY_PARAMS(.out_type = FERRY_INT32);
    ferry_builder_output(g.builder, APPLY_WITH(&g, ARG_MAX, params, x, INTEGERS(&g, 1)));
    ferry_builder_output(g.builder, APPLY_WITH(&g, ARG_MIN, params, x, INTEGERS(&g, 1)));
    int32_t top = APPLY(&g, TOPK_V2, x, INTEGERS(&g, between(&g, 1, length)));
    ferry_builder_output(g.builder, top + 1);
    check_graph(&g, top, "elementwise arg_extreme arg_extreme top_k");
}

TEST_LOOP(running_sums_match_the_reference, 8) {
    graph g = begin_graph(iteration);
    const ferry_params *params = FERRY_PARAMS(.reverse = iteration & 1, .exclusive = iteration & 2);
    int32_t x = add_image(&g, FERRY_FLOAT32);
    check_graph(&g, APPLY_WITH(&g, CUMSUM, params, x, INTEGERS(&g, iteration < 4 ? 1 : 3)),
                "cumsum");
}

TEST_LOOP(norms_and_rotations_match_the_reference, 12) {
    graph g = begin_graph(iteration);
    int32_t x = add_image(&g, FERRY_FLOAT32), channels = shape_of(&g, x).dims[3];
    int32_t gamma = add_weights(&g, FERRY_SHAPE(channels));
    int32_t beta = add_weights(&g, FERRY_SHAPE(iteration % 2 ? channels : 1));
    const ferry_params *params =
        FERRY_PARAMS(.epsilon = 0.01F, .radius = iteration % 5, .alpha = 0.7F, .bias = 2,
                     .beta = 0.75F, .mode = iteration % 2);
    ferry_builder_output(g.builder, APPLY_WITH(&g, INSTANCE_NORM, params, x, gamma, beta));
    ferry_builder_output(g.builder, APPLY_WITH(&g, LOCAL_RESPONSE_NORMALIZATION, params, x));
    int32_t heads = add_input(&g, FERRY_SHAPE(2, 3, 5, 2 * channels)), tables[2];
    for (int i = 0; i < 2; i++)
        tables[i] = add_weights(&g, FERRY_SHAPE(iteration < 6 ? 1 : 3, 5, 2 * channels));
    check_graph(&g, APPLY_WITH(&g, ROPE, params, heads, tables[0], tables[1]),
                "instance_norm local_response_norm rope");
}

/* Many blocks of pixels, whose means differ, and an activation in the same step. */
TEST_LOOP(large_group_norms_match_the_reference, 6) {
    graph g = begin_graph(iteration);
    int32_t groups = between(&g, 1, 4), channels = groups * between(&g, 3, 19);
    int32_t x = add_input(&g, FERRY_SHAPE(1 + iteration % 2, 37, 41, channels));
    int32_t ramp = APPLY(&g, MUL, add_weights(&g, FERRY_SHAPE(37, 1, 1)), add_scalar(&g, 9));
    const ferry_params *params = FERRY_PARAMS(.epsilon = 1e-5F, .count = groups, .axis = -1);
    int32_t gamma = add_weights(&g, FERRY_SHAPE(channels));
    x = APPLY_WITH(&g, GROUP_NORM, params, APPLY(&g, ADD, x, ramp), gamma,
                   add_weights(&g, FERRY_SHAPE(channels)));
    x = iteration % 3 == 0   ? APPLY(&g, PRELU, x, gamma)
        : iteration % 3 == 1 ? APPLY(&g, SWISH, x)
                             : APPLY(&g, RELU, x);
    check_graph(&g, x, "elementwise group_norm");
}
