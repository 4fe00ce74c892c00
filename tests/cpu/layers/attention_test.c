#include "harness.h"

static int32_t add_matrices(graph *g, int32_t heads, int32_t rows, int32_t columns, bool adjoint) {
    return add_input(g, FERRY_SHAPE(2, heads, adjoint ? columns : rows, adjoint ? rows : columns));
}

TEST_LOOP(attention_is_one_step, 40) {
    graph g = begin_graph(iteration);
    int32_t queries = between(&g, 1, iteration < 16 ? 3 : 70), keys = between(&g, 1, 70),
            depth = between(&g, 1, 40);
    int32_t shared_heads = iteration % 3 ? 3 : 1;
    bool adjoints[] = {false, between(&g, 0, 1), between(&g, 0, 1)};
    int32_t q = add_matrices(&g, 3, queries, depth, adjoints[0]);
    int32_t k = add_matrices(&g, shared_heads, depth, keys, adjoints[1]);
    int32_t scores = APPLY_WITH(
        &g, BATCH_MATMUL, FERRY_PARAMS(.adjoint_x = adjoints[0], .adjoint_y = adjoints[1]), q, k);
    const ferry_shape masks[] = {FERRY_SHAPE(2, 1, 1, keys), FERRY_SHAPE(queries, keys),
                                 FERRY_SHAPE(3, queries, 1), FERRY_SHAPE(keys)};
    if (iteration % 2)
        scores = APPLY(&g, DIV, scores, add_scalar(&g, 0.4F));
    if ((size_t)iteration % 5 < COUNT(masks))
        scores = APPLY(&g, ADD, add_input(&g, masks[iteration % 5]), scores);
    if (iteration % 4 > 1)
        scores = APPLY(&g, MUL, add_scalar(&g, 3), scores);
    int32_t weights = APPLY(&g, SOFTMAX, add_reshape(&g, scores, FERRY_SHAPE(6, queries, keys)));
    weights = add_reshape(&g, weights, FERRY_SHAPE(2, 3, queries, keys));
    /* The values are made after the scores, as converters often order them. */
    int32_t v =
        APPLY(&g, TANH, add_matrices(&g, shared_heads, keys, between(&g, 1, 40), adjoints[2]));
    check_graph(&g,
                APPLY_WITH(&g, BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = adjoints[2]), weights, v),
                "elementwise attention");
}

TEST_LOOP(what_only_resembles_attention_is_still_right, 3) {
    graph g = begin_graph(iteration);
    int32_t x = add_input(&g, FERRY_SHAPE(2, 9, 9)), scores = APPLY(&g, BATCH_MATMUL, x, x);
    if (iteration == 0)
        scores = APPLY(&g, MUL, scores, add_scalar(&g, -50));
    int32_t weights = APPLY(&g, SOFTMAX, scores);
    if (iteration == 1)
        ferry_builder_output(g.builder, weights);
    check_graph(&g,
                iteration == 2 ? APPLY(&g, BATCH_MATMUL, x, weights)
                               : APPLY(&g, BATCH_MATMUL, weights, x),
                NULL);
}
