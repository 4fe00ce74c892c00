#include "harness.h"

TEST_LOOP(chains_of_moves_match_the_reference, 120) {
    graph g = begin_graph(iteration);
    ferry_type type = random_type(&g);
    int32_t x = add_typed_input(&g, type, random_shape(&g, 5, 40000));
    for (int32_t left = between(&g, 1, 5); left > 0; left--)
        x = add_random_move(&g, x);
    check_graph(&g, x, NULL);
}

TEST_LOOP(planes_and_pixels_transpose_both_ways, 24) {
    static const int32_t channels[] = {2, 3, 19, 70};
    graph g = begin_graph(iteration);
    int32_t depth = channels[iteration / 6];
    int32_t x =
        add_typed_input(&g, ((ferry_type[]){FERRY_INT8, FERRY_INT16, FERRY_FLOAT32})[iteration % 3],
                        iteration % 2 ? FERRY_SHAPE(2, depth, 777) : FERRY_SHAPE(2, 777, depth));
    check_graph(&g, APPLY(&g, TRANSPOSE, x, INTEGERS(&g, 0, 2, 1)), "strided_copy");
}

/* A pixel shuffle, with the arithmetic before it or after it. */
TEST_LOOP(a_move_that_leaves_short_rows_is_not_fused_with_arithmetic, 4) {
    graph g = begin_graph(iteration);
    const int32_t side = 2 + iteration / 2 * 2;
    int32_t x = add_input(&g, FERRY_SHAPE(3, side, side, 9, 40));
    x = iteration % 2 ? APPLY(&g, TANH, x) : x;
    x = APPLY(&g, TRANSPOSE, x, INTEGERS(&g, 0, 3, 1, 4, 2));
    x = add_reshape(&g, x, FERRY_SHAPE(3, 9 * side, 40 * side));
    check_graph(&g, iteration % 2 ? x : APPLY(&g, TANH, x),
                iteration % 2 ? "elementwise strided_copy" : "strided_copy elementwise");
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

TEST_LOOP(constant_indices_in_runs_or_nearly_so_match_the_reference, 18) {
    enum { FRAMES = 6, LONGEST = 9 };
    graph g = begin_graph(iteration);
    int32_t indices[FRAMES * LONGEST] = {0}, length = between(&g, 2, LONGEST);
    for (int32_t i = 0; i < FRAMES * length; i++)
        indices[i] = i / length * (iteration % 2 ? length : 2) + i % length;
    if (iteration % 3 == 0)
        indices[between(&g, 1, FRAMES * length - 1)] = 0;
    int32_t table = add_typed_input(&g, random_type(&g), FERRY_SHAPE(2, FRAMES * LONGEST, 3));
    int32_t frames = add_reshape(&g, ferry_builder_integers(g.builder, indices, FRAMES * length),
                                 FERRY_SHAPE(2, FRAMES / 2, length));
    const ferry_params *params = FERRY_PARAMS(.axis = 1, .batch_dims = iteration % 4 < 2);
    check_graph(&g, APPLY_WITH(&g, GATHER, params, table, frames), "gather");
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

/* Starts beyond either end are moved until the update fits. */
TEST_LOOP(a_slice_is_updated, 24) {
    graph g = begin_graph(iteration);
    ferry_type type = random_type(&g);
    ferry_shape whole = random_shape(&g, 4, 40000), part = whole;
    int32_t starts[FERRY_MAX_RANK];
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        part.dims[axis] = between(&g, 0, 1) ? whole.dims[axis] : between(&g, 1, whole.dims[axis]);
        starts[axis] = between(&g, -2, whole.dims[axis]);
    }
    int32_t cache = add_typed_input(&g, type, whole), update = add_typed_input(&g, type, part);
    int32_t place = ferry_builder_integers(g.builder, starts, whole.rank);
    check_graph(&g, APPLY(&g, DYNAMIC_UPDATE_SLICE, cache, update, place), "update_slice");
}

/* Enough runs for several threads, as of a token's transposed values. */
TEST(a_column_is_updated) {
    graph g = begin_graph(iteration);
    int32_t cache = add_input(&g, FERRY_SHAPE(2, 700, 40)),
            column = add_input(&g, FERRY_SHAPE(2, 600, 1));
    check_graph(&g, APPLY(&g, DYNAMIC_UPDATE_SLICE, cache, column, INTEGERS(&g, 0, 50, 17)),
                "update_slice");
}

/* Random indices run from 1 to 4. */
TEST_LOOP(slices_are_gathered_and_scattered_by_several_indices, 12) {
    graph g = begin_graph(iteration);
    int32_t depth = between(&g, 1, 2), picks = between(&g, 1, 3000), inner = between(&g, 1, 21);
    ferry_type type = iteration % 3 == 2 ? FERRY_INT32 : FERRY_FLOAT32;
    int32_t indices =
        add_typed_input(&g, iteration % 2 ? FERRY_INT64 : FERRY_INT32, FERRY_SHAPE(picks, depth));
    int32_t table =
        add_typed_input(&g, iteration % 3 ? type : random_type(&g), FERRY_SHAPE(5, 6, inner));
    int32_t slices = APPLY(&g, GATHER_ND, table, indices);
    if (iteration % 3 == 0)
        check_graph(&g, slices, "gather_nd");
    else
        check_graph(&g, APPLY(&g, SCATTER_ND, indices, slices, INTEGERS(&g, 7, 6, inner)),
                    "gather_nd scatter_nd");
}

TEST_LOOP(one_hot_marks_only_the_classes_in_range, 8) {
    graph g = begin_graph(iteration);
    ferry_shape shape = random_shape(&g, 3, 20000);
    int32_t depth = between(&g, 1, 9), indices = add_typed_input(&g, FERRY_INT32, shape);
    int32_t count = ferry_builder_constant(g.builder, "", FERRY_INT32, FERRY_SCALAR, &depth);
    check_graph(&g,
                APPLY_WITH(&g, ONE_HOT, FERRY_PARAMS(.axis = between(&g, -1, shape.rank)), indices,
                           count, add_scalar(&g, 2), add_scalar(&g, -0.3F)),
                "one_hot");
}

TEST_LOOP(a_lookup_widens_a_small_quantised_table, 4) {
    graph g = begin_graph(iteration);
    enum { ROWS = 5, MOST_COLUMNS = 38 };
    int8_t bytes[ROWS * MOST_COLUMNS];
    for (size_t i = 0; i < COUNT(bytes); i++)
        bytes[i] = (int8_t)between(&g, -128, 127);
    int32_t table =
        ferry_builder_constant(g.builder, "", iteration & 1 ? FERRY_INT4 : FERRY_INT8,
                               FERRY_SHAPE(ROWS, 2 * between(&g, 1, MOST_COLUMNS / 2)), bytes);
    ferry_builder_quantize(g.builder, table,
                           (ferry_quantization){iteration & 2 ? ROWS : 1, 0,
                                                (float[ROWS]){0.5F, 0.1F, 0.03F, 2, 0.7F},
                                                (int32_t[ROWS]){1, 0, -3, 2, 0}});
    check_graph(
        &g, APPLY(&g, EMBEDDING_LOOKUP, add_typed_input(&g, FERRY_INT32, FERRY_SHAPE(9)), table),
        "gather_weight_only");
}

static int32_t add_combiner(graph *g, ferry_type type, bool adds) {
    int32_t body = ferry_builder_add_subgraph(g->builder, "");
    int32_t old = ferry_builder_input(g->builder, "old", type, FERRY_SCALAR);
    int32_t update = ferry_builder_input(g->builder, "update", type, FERRY_SCALAR);
    ferry_builder_output(g->builder, adds ? APPLY(g, STABLEHLO_ADD, old, update) : update);
    ferry_builder_select_subgraph(g->builder, 0);
    return body;
}

static void insert_length(ferry_shape *shape, int32_t axis, int32_t length) {
    for (int32_t i = shape->rank++; i > axis; i--)
        shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = length;
}

/* Windows overlap, and some stick out at either end. */
TEST_LOOP(windows_are_scattered_along_any_axes, 100) {
    graph g = begin_graph(iteration);
    const bool adds = iteration & 1;
    const ferry_type type = !adds ? random_type(&g) : iteration & 2 ? FERRY_INT32 : FERRY_FLOAT32;
    ferry_params *params = FERRY_PARAMS(.subgraphs = {add_combiner(&g, type, adds)},
                                        .mode = adds ? FERRY_COMBINE_ADD : FERRY_COMBINE_REPLACE);
    ferry_shape whole = {between(&g, 1, 4)}, updates = {0}, indices = {0};
    const int32_t surely_indexed = between(&g, 0, whole.rank - 1);
    for (int32_t axis = 0, picks = between(&g, 0, 2); axis < whole.rank; axis++) {
        const int32_t length = whole.dims[axis] = between(&g, 1, axis == whole.rank - 1 ? 20 : 5);
        if (picks > 0 && between(&g, 0, 1))
            picks--,
                updates.dims[updates.rank++] = indices.dims[indices.rank++] = between(&g, 1, 5);
        if (axis == surely_indexed || between(&g, 0, 3) == 0)
            insert_length(&params->indexed_axes, between(&g, 0, params->indexed_axes.rank), axis);
        if (between(&g, 0, 3) == 0) {
            params->dropped_axes.dims[params->dropped_axes.rank++] = axis;
            continue;
        }
        params->window_axes.dims[params->window_axes.rank++] = updates.rank;
        updates.dims[updates.rank++] = between(&g, 0, 1) ? length : between(&g, 1, length);
    }
    params->axis = between(&g, 0, indices.rank);
    if (params->indexed_axes.rank > 1 || params->axis < indices.rank)
        insert_length(&indices, params->axis, params->indexed_axes.rank);
    int64_t long_starts[100];
    int32_t starts[COUNT(long_starts)];
    for (size_t i = 0; i < COUNT(starts); i++)
        long_starts[i] = starts[i] = between(&g, -1, 2);
    int32_t list = iteration & 4
                       ? ferry_builder_constant(g.builder, "", FERRY_INT64, indices, long_starts)
                       : ferry_builder_constant(g.builder, "", FERRY_INT32, indices, starts);
    check_graph(&g,
                APPLY_WITH(&g, STABLEHLO_SCATTER, params, add_typed_input(&g, type, whole), list,
                           add_typed_input(&g, type, updates)),
                "window_scatter");
}
