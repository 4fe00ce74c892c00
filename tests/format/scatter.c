/* A file holds a scatter's way of combining values only as a subgraph. */
#include "files.h"

/* Scatters x into rows 2, 0, 2 and, out of range, 3 of a constant. */
static ferry_builder *scatter_with(ferry_operator_type combiner, ferry_combiner mode) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(4, 1));
    int32_t old =
        ferry_builder_constant(b, "old", FERRY_FLOAT32, FERRY_SHAPE(3, 1), (float[]){2, 3, 4});
    int32_t rows = ferry_builder_integers(b, FERRY_LIST(2, 0, 2, 3));
    ferry_builder_output(
        b, ferry_builder_apply(b, FERRY_OP_STABLEHLO_SCATTER, FERRY_LIST(old, rows, x),
                               FERRY_PARAMS(.mode = mode, .subgraphs = {1}, .axis = 1,
                                            .window_axes = {1, {1}}, .dropped_axes = {1, {0}},
                                            .indexed_axes = {1, {0}})));
    ferry_builder_add_subgraph(b, "combiner");
    old = ferry_builder_input(b, "old", FERRY_FLOAT32, FERRY_SCALAR);
    int32_t result = ferry_builder_input(b, "update", FERRY_FLOAT32, FERRY_SCALAR);
    if (mode != FERRY_COMBINE_REPLACE)
        result = ferry_builder_apply(b, combiner, FERRY_LIST(old, result), NULL);
    ferry_builder_output(b, result);
    return b;
}

TEST_LOOP(a_saved_scatter_combines_as_its_subgraph_says, FERRY_COMBINE_OTHER) {
    static const struct {
        ferry_operator_type combiner;
        float results[3];
    } cases[] = {[FERRY_COMBINE_REPLACE] = {FERRY_OP_ADD, {1, 3, 3}},
                 [FERRY_COMBINE_ADD] = {FERRY_OP_ADD, {3, 3, 12}},
                 [FERRY_COMBINE_MULTIPLY] = {FERRY_OP_STABLEHLO_MULTIPLY, {2, 3, 60}},
                 [FERRY_COMBINE_MAXIMUM] = {FERRY_OP_MAXIMUM, {2, 3, 5}},
                 [FERRY_COMBINE_MINIMUM] = {FERRY_OP_STABLEHLO_MINIMUM, {1, 3, 3}}};
    ferry_builder *b = scatter_with(cases[iteration].combiner, (ferry_combiner)iteration);
    ferry_model *model = reopened(reopened(finish_model(b, FERRY_NO_TENSOR), false), true);
    ASSERT_CLOSE(run_once(model, (float[]){5, 1, 3, 9}), cases[iteration].results, 3, 0);
    ferry_model_destroy(model);
}

TEST(a_scatter_must_agree_with_its_subgraph) {
    ferry_model *model = NULL;
    ASSERT_FAILS(
        ferry_builder_finish(scatter_with(FERRY_OP_SUB, FERRY_COMBINE_ADD), &model, &test_error),
        FERRY_BAD_MODEL, "differs from its mode");
}
