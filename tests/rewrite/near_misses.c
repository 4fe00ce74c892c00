/* Norms and attention with mistakes in them. All axes are equally long, so no shape gives one away,
 * and a rule that assumes where values lie gets another answer than the parts. */
#include "harness.h"

enum { SIDE = 3, RANK = 4 };

static bool one_in(graph *g, int32_t count) {
    return random_between(&g->random, 1, count) == 1;
}

static int32_t pick_axes(graph *g) {
    return random_between(&g->random, 1, (1 << RANK) - 1);
}

static ferry_shape shape_along(int32_t axes) {
    ferry_shape shape = {RANK};
    for (int32_t axis = 0; axis < RANK; axis++)
        shape.dims[axis] = axes >> axis & 1 ? SIDE : 1;
    return shape;
}

/* Now and then the means go back along other axes than they came from. */
static int32_t mean(graph *g, int32_t x, int32_t axes) {
    int32_t listed[RANK], count = 0;
    axes = one_in(g, 10) ? pick_axes(g) : axes;
    for (int32_t axis = 0; axis < RANK; axis++)
        if (axes >> axis & 1)
            listed[count++] = axis;
    int32_t means = OP(MEAN, x, ferry_builder_integers(g->builder, listed, count));
    int32_t turned = one_in(g, 10) ? axes << 1 | axes >> (RANK - 1) : axes;
    return add_reshape(g->builder, means, shape_along(~turned));
}

static int32_t parameter(graph *g, int32_t axes) {
    return weights(g, shape_along(one_in(g, 6) ? pick_axes(g) : axes));
}

static int32_t difference(graph *g, int32_t a, int32_t b) {
    return one_in(g, 12) ? OP(SUB, b, a) : one_in(g, 12) ? OP(ADD, a, b) : OP(SUB, a, b);
}

static void expect_parts_results(graph *g, int32_t output) {
    ferry_model *model = finish_model(g->builder, output);
    ferry_options options = test_options("cpu");
    expect_reference_results(model, &options, g->random.state, 1e-4);
    ferry_model_destroy(model);
}

TEST_LOOP(what_resembles_a_norm_is_right, 400) {
    static const int32_t usual[][2] = {{8, 8}, {12, 12}, {10, 12}, {12, 6}, {14, 8}, {6, 8}};
    graph storage = begin_graph(iteration), *g = &storage;
    int32_t axes = usual[iteration % 6][0], channels = usual[iteration % 6][1];
    int32_t x = input(g, shape_along(-1)), centre = mean(g, x, axes);
    int32_t centered = one_in(g, 4) ? x : difference(g, x, centre);
    int32_t variance = mean(g, OP(SQUARE, centered), axes);
    int32_t factor = OP(RSQRT, OP(ADD, variance, number(g, 0.1F)));
    int32_t scale = one_in(g, 3) ? factor : OP(MUL, factor, parameter(g, channels));
    int32_t y = one_in(g, 2) ? OP(MUL, one_in(g, 8) ? x : centered, scale)
                             : difference(g, OP(MUL, x, scale),
                                          OP(MUL, centre, one_in(g, 8) ? factor : scale));
    expect_parts_results(g, one_in(g, 3) ? y : OP(ADD, y, parameter(g, channels)));
}

/* A stack that may be broadcast, or repeated along any axis and then transposed. */
static int32_t stack(graph *g) {
    if (one_in(g, 2))
        return input(g, shape_along(12 | random_between(&g->random, 0, 3)));
    int32_t repeated = 1 << random_between(&g->random, 0, RANK - 1);
    int32_t x = OP(BROADCAST_TO, input(g, shape_along(~repeated)), INTS(SIDE, SIDE, SIDE, SIDE));
    return one_in(g, 2) ? x : OP(TRANSPOSE, x, one_in(g, 2) ? INTS(0, 2, 3, 1) : INTS(1, 0, 2, 3));
}

static int32_t regroup(graph *g, int32_t x) {
    return one_in(g, 2)   ? x
           : one_in(g, 2) ? RESHAPE(x, 1, -1, SIDE, SIDE)
                          : RESHAPE(x, SIDE, 1, -1, SIDE);
}

TEST_LOOP(what_resembles_attention_is_right, 400) {
    graph storage = begin_graph(iteration), *g = &storage;
    int32_t q = input(g, shape_along(-1)), k = stack(g), v = stack(g);
    int32_t scores =
        WITH(BATCH_MATMUL,
             FERRY_PARAMS(.adjoint_x = iteration % 7 == 0, .adjoint_y = iteration % 2), q, k);
    if (iteration % 5 == 0)
        scores = OP(TRANSPOSE, scores, one_in(g, 4) ? INTS(0, 2, 1, 3) : INTS(0, 1, 3, 2));
    scores = regroup(g, OP(MUL, scores, number(g, one_in(g, 8) ? -2 : 2)));
    ferry_shape mask = ferry_builder_get(g->builder, scores)->shape;
    for (int32_t axis = 0; axis < RANK; axis++)
        mask.dims[axis] = one_in(g, 2) ? 1 : mask.dims[axis];
    int32_t blend = OP(SOFTMAX, regroup(g, OP(ADD, scores, input(g, mask))));
    expect_parts_results(g, WITH(BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = iteration % 3 == 0),
                                 RESHAPE(blend, SIDE, SIDE, SIDE, SIDE), v));
}
