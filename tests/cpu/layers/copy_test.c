#include "harness.h"

TEST_LOOP(chains_of_moves_match_the_reference, 120) {
    graph g = begin_graph(iteration);
    ferry_type type = random_type(&g);
    int32_t x = add_typed_input(&g, type, random_shape(&g, 5, 40000));
    for (int32_t left = between(&g, 1, 5); left > 0; left--)
        x = add_random_move(&g, x);
    check_graph(&g, x, NULL);
}

TEST_LOOP(planes_and_pixels_transpose_both_ways, 12) {
    static const int32_t channels[] = {3, 19, 70};
    graph g = begin_graph(iteration);
    int32_t depth = channels[iteration / 4];
    int32_t x =
        add_typed_input(&g, iteration % 2 ? FERRY_INT8 : FERRY_FLOAT32,
                        iteration & 2 ? FERRY_SHAPE(2, depth, 777) : FERRY_SHAPE(2, 777, depth));
    check_graph(&g, APPLY(&g, TRANSPOSE, x, INTEGERS(&g, 0, 2, 1)), "strided_copy");
}

TEST(transposes_that_cancel_leave_no_step) {
    graph g = begin_graph(0);
    int32_t pool = APPLY_WITH(&g, MAX_POOL_2D, FERRY_PARAMS(.filter_h = 2, .filter_w = 2),
                              add_input(&g, FERRY_SHAPE(1, 6, 7, 5)));
    int32_t planes = APPLY(&g, TRANSPOSE, pool, INTEGERS(&g, 0, 3, 1, 2));
    int32_t pixels = APPLY(&g, TRANSPOSE, planes, INTEGERS(&g, 0, 2, 3, 1));
    check_graph(&g, APPLY_WITH(&g, MAX_POOL_2D, FERRY_PARAMS(.filter_h = 2, .filter_w = 2), pixels),
                "pool pool");
}

TEST_LOOP(joins_and_splits_match_the_reference, 30) {
    graph g = begin_graph(iteration);
    ferry_type type = random_type(&g);
    ferry_shape shape = random_shape(&g, 4, 20000);
    int32_t axis = between(&g, 0, shape.rank - 1), parts[3], total = 0;
    bool packs = iteration % 3 == 0;
    for (size_t i = 0; i < COUNT(parts); i++) {
        shape.dims[axis] += packs ? 0 : between(&g, 0, 2);
        parts[i] = add_typed_input(&g, type, shape);
        total += shape.dims[axis];
    }
    int32_t whole = ferry_builder_apply(g.builder, packs ? FERRY_OP_PACK : FERRY_OP_CONCATENATION,
                                        parts, 3, FERRY_PARAMS(.axis = axis, .count = 3));
    int32_t first = packs ? APPLY_WITH(&g, UNPACK, FERRY_PARAMS(.axis = axis, .count = 3), whole)
                          : APPLY_WITH(&g, SPLIT_V, FERRY_PARAMS(.count = 3), whole,
                                       INTEGERS(&g, 1, total / 2, -1), INTEGERS(&g, axis));
    for (int32_t i = 0; i < 2; i++)
        ferry_builder_output(g.builder, first + i);
    check_graph(&g, whole, "join split");
}

TEST_LOOP(pads_match_the_reference, 40) {
    graph g = begin_graph(iteration);
    ferry_type type = random_type(&g);
    ferry_shape shape = random_shape(&g, 4, 20000);
    bool mirrors = iteration % 2;
    int32_t mode = between(&g, 0, 1), margins[2 * FERRY_MAX_RANK];
    for (int32_t i = 0; i < 2 * shape.rank; i++)
        margins[i] =
            between(&g, 0, mirrors && shape.dims[i / 2] < 4 ? shape.dims[i / 2] - !mode : 3);
    int32_t x = add_typed_input(&g, type, shape);
    int32_t padding =
        ferry_builder_constant(g.builder, "pad", FERRY_INT32, FERRY_SHAPE(shape.rank, 2), margins);
    if (mirrors)
        check_graph(&g, APPLY_WITH(&g, MIRROR_PAD, FERRY_PARAMS(.mode = mode), x, padding),
                    "mirror_pad");
    else if (mode)
        check_graph(&g, APPLY(&g, PADV2, x, padding, add_typed_input(&g, type, FERRY_SCALAR)),
                    "pad");
    else
        check_graph(&g, APPLY(&g, PAD, x, padding), "pad");
}

TEST_LOOP(blocks_move_to_the_batch_and_back, 20) {
    graph g = begin_graph(iteration);
    ferry_shape shape = {3 + iteration % 2, {2, between(&g, 1, 9), between(&g, 1, 9), 3}};
    int32_t axes = shape.rank - 2, blocks[2], margins[4];
    for (int32_t i = 0; i < axes; i++) {
        blocks[i] = between(&g, 1, 4);
        margins[2 * i] = between(&g, 0, 5);
        margins[2 * i + 1] = 2 * blocks[i] - (shape.dims[1 + i] + margins[2 * i]) % blocks[i];
    }
    int32_t block = ferry_builder_integers(g.builder, blocks, axes);
    int32_t padding =
        ferry_builder_constant(g.builder, "pad", FERRY_INT32, FERRY_SHAPE(axes, 2), margins);
    int32_t x = add_typed_input(&g, random_type(&g), shape);
    int32_t batches = APPLY(&g, SPACE_TO_BATCH_ND, x, block, padding);
    ferry_builder_output(g.builder, batches);
    check_graph(&g, APPLY(&g, BATCH_TO_SPACE_ND, batches, block, padding),
                "batch_blocks batch_blocks");
}

TEST_LOOP(blocks_move_to_and_from_the_depth, 4) {
    graph g = begin_graph(iteration);
    int32_t x = add_typed_input(&g, random_type(&g), FERRY_SHAPE(2, 6, 12, 36));
    const ferry_params *params = FERRY_PARAMS(.block_size = 2 + iteration % 2);
    ferry_builder_output(g.builder, APPLY_WITH(&g, SPACE_TO_DEPTH, params, x));
    check_graph(&g, APPLY_WITH(&g, DEPTH_TO_SPACE, params, x), "strided_copy strided_copy");
}

TEST_LOOP(gathers_match_the_reference, 12) {
    graph g = begin_graph(iteration);
    int32_t table = add_typed_input(&g, random_type(&g), FERRY_SHAPE(5, 7, 6, 33));
    int32_t indices = add_typed_input(&g, iteration % 2 ? FERRY_INT32 : FERRY_INT64,
                                      FERRY_SHAPE(5, between(&g, 1, 40)));
    int32_t axis = iteration / 3;
    const ferry_params *params = FERRY_PARAMS(.axis = axis, .batch_dims = axis && iteration % 3);
    check_graph(&g, APPLY_WITH(&g, GATHER, params, table, indices), "gather");
}

TEST_LOOP(a_gather_refuses_an_index_out_of_range, 2) {
    graph g = begin_graph(0);
    int32_t indices = add_typed_input(&g, FERRY_INT32, FERRY_SHAPE(2));
    ferry_model *model =
        finish_model(g.builder, APPLY(&g, GATHER, add_weights(&g, FERRY_SHAPE(3, 4)), indices));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    const int32_t values[] = {2, iteration ? 3 : -1};
    ASSERT_OK(ferry_session_set_input(session, 0, values, sizeof values, &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_DATA, "out of range");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
