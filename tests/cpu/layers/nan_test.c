/* Operators that choose among values, where a comparison alone would drop a NaN. */
#include "harness.h"

/* About one value in `rarity` is NaN. */
static int32_t with_nans(graph *g, ferry_shape shape, int32_t rarity) {
    int32_t shift = add_scalar(g, 1 - 2 / (float)rarity);
    return APPLY(g, SQRT, APPLY(g, ADD, add_input(g, shape), shift));
}

TEST_LOOP(reductions_and_searches_find_a_nan_anywhere, 40) {
    static const ferry_operator_type types[] = {FERRY_OP_REDUCE_MAX, FERRY_OP_REDUCE_MIN,
                                                FERRY_OP_ARG_MAX, FERRY_OP_ARG_MIN};
    static const int32_t lengths[] = {2, 7, 16, 37, 150};
    graph g = begin_graph(iteration);
    int32_t axis = iteration / 20, length = lengths[iteration / 4 % 5];
    ferry_shape shape = axis ? FERRY_SHAPE(83, length) : FERRY_SHAPE(length, 83);
    int32_t x = with_nans(&g, shape, length);
    check_graph(&g,
                ferry_builder_apply(g.builder, types[iteration % 4],
                                    FERRY_LIST(x, INTEGERS(&g, axis)),
                                    FERRY_PARAMS(.out_type = FERRY_INT32)),
                NULL);
}

TEST_LOOP(a_max_pool_keeps_a_nan, 3) {
    graph g = begin_graph(iteration);
    int32_t x = with_nans(&g, FERRY_SHAPE(1, 9, 9, 3 + 35 * iteration), 12);
    ferry_params *window = FERRY_PARAMS(.filter_h = 3, .filter_w = 3, .stride_h = 2, .stride_w = 2);
    check_graph(&g, APPLY_WITH(&g, MAX_POOL_2D, window, x), NULL);
}

TEST_LOOP(top_k_puts_nans_first, 3) {
    graph g = begin_graph(iteration);
    int32_t x = with_nans(&g, FERRY_SHAPE(30, 40), 5 + 15 * iteration);
    int32_t values = APPLY(&g, TOPK_V2, x, INTEGERS(&g, 4));
    ferry_builder_output(g.builder, values + 1);
    check_graph(&g, values, NULL);
}

TEST(elementwise_choices_and_softmax_keep_a_nan) {
    graph g = begin_graph(0);
    int32_t a = with_nans(&g, FERRY_SHAPE(9, 45), 40), b = with_nans(&g, FERRY_SHAPE(9, 45), 4);
    ferry_builder_output(g.builder, APPLY(&g, MAXIMUM, a, b));
    ferry_builder_output(g.builder, APPLY(&g, MINIMUM, a, b));
    ferry_builder_output(g.builder, APPLY_WITH(&g, SOFTMAX, FERRY_PARAMS(.beta = 1), a));
    check_graph(&g, APPLY(&g, SIGN, b), NULL);
}
