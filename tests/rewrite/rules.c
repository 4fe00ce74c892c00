/* Each rule alone: the spellings that it knows, and what only resembles them. */
#include "harness.h"

#define GRAPH graph storage = begin_graph(iteration), *g = &storage
#define VALID FERRY_PARAMS(.padding = FERRY_PADDING_VALID)

static int32_t between(graph *g, int32_t low, int32_t high) {
    return random_between(&g->random, low, high);
}

static int32_t convolve(graph *g, int32_t x, int32_t rows, int32_t columns, bool depthwise) {
    int32_t channels = ferry_builder_get(g->builder, x)->shape.dims[3];
    int32_t bias = weights(g, FERRY_SHAPE(channels));
    int32_t filter = weights(g, FERRY_SHAPE(depthwise ? 1 : channels, rows, columns, channels));
    return depthwise ? WITH(DEPTHWISE_CONV_2D, VALID, x, filter, bias)
                     : WITH(CONV_2D, VALID, x, filter, bias);
}

TEST_LOOP(a_pad_joins_its_convolution, 8) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 7, 6, 5));
    int32_t rows = between(g, 0, 4), columns = between(g, 0, 4);
    x = OP(PAD, x, PAIRS(0, 0, rows, 1, 0, columns, 0, 0));
    expect_fusions(g, convolve(g, x, 3, 2, iteration % 2),
                   iteration % 2 ? "DEPTHWISE_CONV_2D" : "CONV_2D");
}

TEST_LOOP(so_does_the_pad_of_a_sequence, 2) {
    GRAPH;
    int32_t x = OP(PAD, input(g, FERRY_SHAPE(2, 7, 5)), PAIRS(0, 0, 2, 0, 0, 0));
    x = OP(EXPAND_DIMS, x, INTS(1 + iteration));
    expect_fusions(g, convolve(g, x, iteration ? 3 : 1, iteration ? 1 : 3, false), "CONV_2D");
}

TEST_LOOP(other_pads_stay, 4) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(1, 7, 6, 5));
    int32_t margins = PAIRS(0, 0, 1, iteration == 0 ? 40 : 1, 1, 1, iteration == 1, 0);
    x = iteration == 2 ? OP(PADV2, x, margins, number(g, 1)) : OP(PAD, x, margins);
    if (iteration == 3)
        ferry_builder_output(g->builder, x);
    expect_fusions(g, convolve(g, x, 3, 3, false), "-");
}

TEST_LOOP(a_sandwich_is_a_dilated_convolution, 24) {
    GRAPH;
    int32_t down = between(g, 1, 9), across = between(g, 2, 4), height = between(g, 3, 20);
    int32_t spare = (down - height % down) % down, top = iteration % 3 * down;
    int32_t x = input(g, FERRY_SHAPE(2, height, 2 * across, iteration < 12 ? 3 : 20));
    x = OP(SPACE_TO_BATCH_ND, x, INTS(down, across),
           PAIRS(top, 2 * down - top + spare, across, across));
    x = convolve(g, x, 3, 3, iteration % 2);
    expect_fusions(g, OP(BATCH_TO_SPACE_ND, x, INTS(down, across), PAIRS(0, spare, 0, 0)),
                   iteration % 2 ? "DEPTHWISE_CONV_2D" : "CONV_2D");
}

TEST_LOOP(a_sandwich_of_sequences_is_one_too, 2) {
    GRAPH;
    int32_t x = OP(SPACE_TO_BATCH_ND, input(g, FERRY_SHAPE(2, 21, 4)), INTS(2), PAIRS(2, 3));
    x = convolve(g, OP(EXPAND_DIMS, x, INTS(1 + iteration)), iteration ? 3 : 1, iteration ? 1 : 3,
                 false);
    expect_fusions(g, OP(BATCH_TO_SPACE_ND, RESHAPE(x, -1, 11, 4), INTS(2), PAIRS(0, 1)),
                   "CONV_2D");
}

TEST_LOOP(a_sandwich_that_shuffles_or_crops_stays, 2) {
    GRAPH;
    int32_t x =
        OP(SPACE_TO_BATCH_ND, input(g, FERRY_SHAPE(1, 12, 12, 2)), INTS(2, 3), PAIRS(0, 0, 0, 0));
    x = convolve(g, x, 2, 2, false);
    expect_fusions(
        g, OP(BATCH_TO_SPACE_ND, x, iteration ? INTS(2, 3) : INTS(3, 2), PAIRS(iteration, 0, 0, 0)),
        "-");
}

TEST_LOOP(gates_are_recognised, 6) {
    static const char *const fusions[] = {"SWISH", "GLU", "GLU", "SWISH -", "-", "-"};
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(3, 19));
    int32_t other = input(g, FERRY_SHAPE(iteration == 3 ? 1 : 3, 19));
    int32_t gate = iteration == 2 ? OP(GELU, x) : OP(LOGISTIC, iteration == 4 ? other : x);
    if (iteration == 5)
        ferry_builder_output(g->builder, gate);
    int32_t y = iteration == 2 ? gate : OP(MUL, gate, x);
    expect_fusions(g, iteration >= 1 && iteration <= 3 ? OP(MUL, other, y) : y, fusions[iteration]);
}

static int32_t inverse_deviation(graph *g, int32_t variance) {
    return OP(RSQRT, OP(ADD, variance, number(g, 1e-3F)));
}

TEST(layer_norm_as_keras_writes_it) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 5, 12)), mean = MEAN(x, 2), centered = OP(SUB, x, mean);
    int32_t variance =
        WITH(SUB, FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU),
             MEAN(OP(SQUARED_DIFFERENCE, x, mean), 2), OP(SQUARE, MEAN(centered, 2)));
    int32_t factor = OP(MUL, inverse_deviation(g, variance), weights(g, FERRY_SHAPE(12)));
    expect_fusions(g, OP(ADD, OP(MUL, centered, factor), weights(g, FERRY_SHAPE(12))),
                   "LAYER_NORM");
}

/* The second time, the statistics go back along the wrong axis. */
TEST_LOOP(layer_norm_as_torch_writes_it, 2) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(1, 6, 6)), mean = OP(MEAN, x, INTS(0, 2));
    int32_t squares = OP(SQUARED_DIFFERENCE, x, RESHAPE(mean, 1, 6, 1));
    int32_t factor = inverse_deviation(g, OP(MEAN, squares, INTS(0, 2)));
    int32_t shift = RESHAPE(OP(SUB, number(g, 0), OP(MUL, factor, mean)), 1, 6, 1);
    int32_t scaled = OP(MUL, x, iteration ? factor : RESHAPE(factor, 1, 6, 1));
    expect_fusions(g, WITH(ADD, FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU), scaled, shift),
                   iteration ? "-" : "LAYER_NORM");
}

TEST(layer_norm_over_two_axes_from_moments) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(3, 4, 5)), mean = MEAN(x, 1, 2);
    int32_t variance = OP(SUB, MEAN(OP(POW, x, number(g, 2)), 1, 2), OP(MUL, mean, mean));
    int32_t y = OP(DIV, OP(SUB, x, mean), OP(SQRT, OP(ADD, number(g, 0.1F), variance)));
    expect_fusions(g, OP(MUL, y, weights(g, FERRY_SHAPE(4, 5))), "LAYER_NORM");
}

TEST(layer_norm_of_long_rows) {
    GRAPH;
    int32_t x = OP(ADD, input(g, FERRY_SHAPE(2, 20000)), number(g, 30));
    int32_t centered = OP(SUB, x, MEAN(x, 1));
    int32_t y = OP(MUL, centered, inverse_deviation(g, MEAN(OP(SQUARE, centered), 1)));
    expect_fusions(g, OP(MUL, y, number(g, 3)), "- LAYER_NORM");
}

TEST_LOOP(rms_norm_is_recognised, 5) {
    static const char *const fusions[] = {"RMS_NORM", "RMS_NORM", "RMS_NORM -", "-", "-"};
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(8, 8)), squares = OP(MUL, x, x);
    int32_t sum = iteration == 1 || iteration == 4
                      ? WITH(SUM, FERRY_PARAMS(.keep_dims = true), squares, INTS(1))
                      : -1;
    int32_t mean = sum >= 0 ? OP(MUL, sum, number(g, iteration == 1 ? 0.125F : 0.25F))
                            : MEAN(squares, iteration != 3);
    int32_t y = OP(MUL, x, inverse_deviation(g, mean));
    expect_fusions(
        g,
        iteration == 1
            ? y
            : OP(MUL, y, weights(g, iteration == 2 ? FERRY_SHAPE(8, 1) : FERRY_SHAPE(8))),
        fusions[iteration]);
}

/* The second time, the two broadcast against each other. */
TEST_LOOP(a_square_may_have_one_factor_reshaped, 2) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(6, 8));
    int32_t again = iteration ? RESHAPE(x, 6, 1, 8) : RESHAPE(x, 1, 6, 8);
    expect_fusions(g, OP(MUL, x, inverse_deviation(g, MEAN(OP(MUL, x, again), 2))),
                   iteration ? "-" : "RMS_NORM");
}

TEST_LOOP(so_may_a_swish, 2) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(6, 8));
    int32_t again = iteration ? RESHAPE(x, 6, 1, 8) : RESHAPE(x, 1, 6, 8);
    expect_fusions(g, OP(MUL, x, OP(LOGISTIC, again)), iteration ? "-" : "- SWISH");
}

TEST_LOOP(group_norm_with_channels_last, 12) {
    GRAPH;
    int32_t groups = iteration % 4 + 1, size = (int32_t[]){1, 5, 40}[iteration / 4] + (groups == 1);
    int32_t x = RESHAPE(input(g, FERRY_SHAPE(2, 7, 5, groups * size)), 2, 7, 5, groups, size);
    int32_t centered = OP(SUB, x, MEAN(x, 1, 2, 4));
    int32_t factor = inverse_deviation(g, MEAN(OP(SQUARE, centered), 1, 2, 4));
    expect_fusions(g, OP(MUL, centered, OP(MUL, factor, weights(g, FERRY_SHAPE(groups, size)))),
                   "- GROUP_NORM");
}

TEST(group_norm_with_channels_first) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 6, 5, 7)), rows = RESHAPE(x, 2, 2, 3, 35),
            mean = MEAN(rows, 2, 3);
    int32_t centered = OP(SUB, rows, mean);
    int32_t factor = OP(MUL, inverse_deviation(g, MEAN(OP(MUL, centered, centered), 2, 3)),
                        weights(g, FERRY_SHAPE(1, 2, 3, 1)));
    int32_t shift =
        OP(ADD, OP(MUL, OP(MUL, mean, number(g, -1)), factor), weights(g, FERRY_SHAPE(1, 2, 3, 1)));
    int32_t scaled = OP(MUL, x, RESHAPE(factor, 2, 6, 1, 1));
    expect_fusions(g, OP(ADD, scaled, RESHAPE(shift, 2, 6, 1, 1)), "GROUP_NORM");
}

/* The image is square, so that the last two times its axes can come back in another order. */
TEST_LOOP(group_norm_takes_the_transposes_around_it, 6) {
    GRAPH;
    int32_t groups = (int32_t[]){2, 1, 6}[iteration % 3];
    int32_t x = OP(TRANSPOSE, input(g, FERRY_SHAPE(2, 6, 6, 6)),
                   iteration == 4 ? INTS(0, 3, 2, 1) : INTS(0, 3, 1, 2));
    if (iteration == 3)
        ferry_builder_output(g->builder, x);
    int32_t rows = RESHAPE(x, 2, groups, -1), centered = OP(SUB, rows, MEAN(rows, 2));
    int32_t y = OP(MUL, centered, inverse_deviation(g, MEAN(OP(MUL, centered, centered), 2)));
    y = OP(MUL, RESHAPE(y, 2, 6, 6, 6), weights(g, FERRY_SHAPE(6, 1, 1)));
    y = WITH(ADD, FERRY_PARAMS(.activation = (ferry_activation)(iteration % 2)), y,
             weights(g, FERRY_SHAPE(6, 1, 1)));
    expect_fusions(g, OP(TRANSPOSE, y, iteration == 5 ? INTS(0, 3, 2, 1) : INTS(0, 2, 3, 1)),
                   iteration < 3    ? "GROUP_NORM"
                   : iteration == 3 ? "- GROUP_NORM"
                                    : "- GROUP_NORM -");
}

TEST_LOOP(group_norm_takes_the_transposes_around_it_and_its_activation, 2) {
    GRAPH;
    int32_t x = OP(TRANSPOSE, input(g, FERRY_SHAPE(2, 1, 30, 6)), INTS(0, 3, 1, 2));
    int32_t centered = OP(SUB, x, MEAN(x, 2, 3));
    int32_t y = OP(MUL, centered, inverse_deviation(g, MEAN(OP(MUL, centered, centered), 2, 3)));
    y = RESHAPE(y, 2, 6, 30);
    y = iteration ? WITH(LEAKY_RELU, FERRY_PARAMS(.alpha = 0.3F), y) : OP(GELU, y);
    expect_fusions(g, OP(TRANSPOSE, RESHAPE(y, 2, 6, 1, 30), INTS(0, 2, 3, 1)), "GROUP_NORM");
}

/* Keras repeats the heads before it moves them to the front. */
TEST_LOOP(attention_reads_shared_heads_once, 3) {
    GRAPH;
    int32_t stacks[2], queries = 1 + 3 * iteration;
    int32_t q = input(g, FERRY_SHAPE(2, 6, queries, 8));
    for (int i = 0; i < 2; i++) {
        int32_t shared = OP(TILE, input(g, FERRY_SHAPE(2, 9, 2, 1, 8)), INTS(1, 1, 1, 3, 1));
        stacks[i] =
            OP(TRANSPOSE, RESHAPE(shared, 2, 9, 6, 8), i ? INTS(0, 2, 1, 3) : INTS(0, 2, 3, 1));
    }
    int32_t scores = OP(BATCH_MATMUL, OP(MUL, q, number(g, 0.3F)), stacks[0]);
    expect_fusions(g, OP(BATCH_MATMUL, OP(SOFTMAX, scores), stacks[1]), "DOT_PRODUCT_ATTENTION");
}

/* The heads of a group are rows of one product, and apart again where the mask meets them. */
TEST_LOOP(attention_follows_reshapes, 2) {
    GRAPH;
    int32_t q = input(g, FERRY_SHAPE(4, 6, 8)), k = input(g, FERRY_SHAPE(4, 11, 8));
    int32_t scores =
        RESHAPE(WITH(BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = true), q, k), 2, 4, 3, 11);
    int32_t mask = ferry_builder_input(g->builder, "mask", iteration ? FERRY_BOOL : FERRY_FLOAT32,
                                       FERRY_SHAPE(1, 4, 3, 11));
    scores = iteration ? OP(SELECT_V2, mask, scores, number(g, -1e4F)) : OP(ADD, mask, scores);
    int32_t blend = RESHAPE(OP(SOFTMAX, scores), 4, 6, 11);
    expect_fusions(g, OP(BATCH_MATMUL, blend, input(g, FERRY_SHAPE(4, 11, 5))),
                   "DOT_PRODUCT_ATTENTION");
}

/* Two layers share the copies, which are floats, or truth values by way of floats. The last two
 * times the copies differ, or are interleaved. */
TEST_LOOP(attention_reads_a_repeated_mask_once, 4) {
    GRAPH;
    bool selects = iteration == 1;
    int32_t x = input(g, FERRY_SHAPE(2, 3, 10, 8)), k = input(g, FERRY_SHAPE(2, 3, 8, 11));
    int32_t v = input(g, FERRY_SHAPE(2, 3, 11, 8));
    int32_t mask = ferry_builder_input(g->builder, "mask", selects ? FERRY_BOOL : FERRY_FLOAT32,
                                       FERRY_SHAPE(2, 1, 5, 11));
    mask = selects ? WITH(CAST, FERRY_PARAMS(.out_type = FERRY_FLOAT32), mask) : mask;
    int32_t other = iteration == 2 ? input(g, FERRY_SHAPE(2, 1, 5, 11)) : mask;
    mask = WITH(CONCATENATION, FERRY_PARAMS(.axis = iteration == 3 ? 3 : 1), mask, other);
    mask = RESHAPE(selects ? OP(NOT_EQUAL, mask, number(g, 0)) : mask, 2, 1, 10, 11);
    for (int layer = 0; layer < 2; layer++) {
        int32_t scores = OP(BATCH_MATMUL, x, k);
        scores = selects ? OP(SELECT_V2, mask, scores, number(g, -1e4F)) : OP(ADD, scores, mask);
        x = OP(BATCH_MATMUL, OP(SOFTMAX, scores), v);
    }
    expect_fusions(g, x, iteration < 2 ? "DOT_PRODUCT_ATTENTION" : "- DOT_PRODUCT_ATTENTION");
}

/* The second time there is no mask. The third, it comes before the cap, and so stays outside. */
TEST_LOOP(attention_takes_a_cap, 3) {
    GRAPH;
    int32_t q = input(g, FERRY_SHAPE(3, 6, 8)), k = input(g, FERRY_SHAPE(3, 8, 11));
    int32_t mask = input(g, FERRY_SHAPE(6, 11));
    int32_t scores = OP(MUL, OP(BATCH_MATMUL, q, k), number(g, 0.7F));
    scores = iteration == 2 ? OP(ADD, scores, mask) : scores;
    scores = OP(MUL, OP(TANH, scores), number(g, 4));
    scores = iteration == 0 ? OP(ADD, scores, mask) : scores;
    expect_fusions(g, OP(BATCH_MATMUL, OP(SOFTMAX, scores), input(g, FERRY_SHAPE(3, 11, 5))),
                   iteration < 2 ? "DOT_PRODUCT_ATTENTION" : "-");
}

/* The second time, the heads share their queries. */
TEST_LOOP(attention_takes_transposed_queries, 2) {
    GRAPH;
    int32_t q = OP(MUL, input(g, FERRY_SHAPE(2, iteration ? 1 : 3, 8, 6)), number(g, 0.3F));
    int32_t k = input(g, FERRY_SHAPE(2, 3, 8, 11)), v = input(g, FERRY_SHAPE(2, 3, 11, 5));
    int32_t scores = WITH(BATCH_MATMUL, FERRY_PARAMS(.adjoint_x = true), q, k);
    expect_fusions(g, OP(BATCH_MATMUL, OP(SOFTMAX, scores), v),
                   iteration ? "- DOT_PRODUCT_ATTENTION" : "DOT_PRODUCT_ATTENTION");
}

/* The last time, the transpose moves the heads too. */
TEST_LOOP(attention_takes_transposed_scores, 5) {
    GRAPH;
    bool turns_k = iteration & 1, turns_q = iteration & 2;
    int32_t k = input(g, turns_k ? FERRY_SHAPE(3, 3, 8, 11) : FERRY_SHAPE(3, 3, 11, 8));
    int32_t q = input(g, turns_q ? FERRY_SHAPE(3, 3, 6, 8) : FERRY_SHAPE(3, 3, 8, 6));
    int32_t scores =
        WITH(BATCH_MATMUL, FERRY_PARAMS(.adjoint_x = turns_k, .adjoint_y = turns_q), k, q);
    scores = OP(TRANSPOSE, scores, iteration < 4 ? INTS(0, 1, 3, 2) : INTS(1, 0, 3, 2));
    expect_fusions(g, OP(BATCH_MATMUL, OP(SOFTMAX, scores), input(g, FERRY_SHAPE(3, 3, 11, 5))),
                   iteration < 4 ? "DOT_PRODUCT_ATTENTION" : "-");
}

/* The last three have a bias, an activation and learned keys. */
TEST_LOOP(a_single_head_may_be_fully_connected, 5) {
    GRAPH;
    int32_t q = input(g, iteration ? FERRY_SHAPE(2, 3, 8) : FERRY_SHAPE(6, 8));
    int32_t k =
        iteration == 4 ? weights(g, FERRY_SHAPE(11, 8)) : OP(NEG, input(g, FERRY_SHAPE(11, 8)));
    int32_t v = OP(NEG, input(g, FERRY_SHAPE(5, 11)));
    int32_t bias = iteration == 2 ? weights(g, FERRY_SHAPE(11)) : FERRY_NO_TENSOR;
    int32_t scores = WITH(FULLY_CONNECTED, FERRY_PARAMS(.keep_dims = true), q, k, bias);
    ferry_activation activation = iteration == 3 ? FERRY_ACTIVATION_RELU : FERRY_ACTIVATION_NONE;
    expect_fusions(g,
                   WITH(FULLY_CONNECTED, FERRY_PARAMS(.keep_dims = true, .activation = activation),
                        OP(SOFTMAX, scores), v),
                   iteration < 2 ? "- DOT_PRODUCT_ATTENTION" : "-");
}

/* A batch moves the axes of a file that was converted for one sample. */
TEST(rules_follow_a_batch) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(1, 6, 8));
    int32_t factor = inverse_deviation(g, OP(MEAN, OP(SQUARE, x), INTS(0, 2)));
    x = RESHAPE(OP(MUL, x, RESHAPE(factor, 1, 6, 1)), 2, 3, 8);
    int32_t scores = WITH(BATCH_MATMUL, FERRY_PARAMS(.adjoint_y = true), x, x);
    scores = OP(SOFTMAX, OP(ADD, scores, weights(g, FERRY_SHAPE(1, 2, 3, 3))));
    x = RESHAPE(OP(BATCH_MATMUL, RESHAPE(scores, 2, 3, 3), x), 1, 48);
    ferry_model *model = finish_model(g->builder, add_dense(g->builder, &g->random, x, 4));
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        ferry_options options = test_options(i ? "builtin;train" : "train");
        sessions[i] = open_training(model, &options,
                                    &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = "last:1"));
        ASSERT_OK(ferry_session_set_batch(sessions[i], 6, &test_error));
        set_random_inputs(sessions[i], 1);
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    expect_same_outputs(sessions[0], sessions[1], 1e-5);
    ck_assert_str_eq(fusions_of(sessions[0]), "RMS_NORM - DOT_PRODUCT_ATTENTION -");
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

TEST(a_softmax_over_other_rows_is_no_attention) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 4, 4));
    int32_t blend = RESHAPE(OP(SOFTMAX, RESHAPE(OP(BATCH_MATMUL, x, x), 2, 2, 8)), 2, 4, 4);
    expect_fusions(g, OP(BATCH_MATMUL, blend, x), "-");
}

TEST_LOOP(rotary_embedding_is_recognised, 4) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 3, 38));
    int32_t first = OP(SLICE, x, INTS(0, 0, 0), INTS(2, 3, 19));
    int32_t second = OP(SLICE, x, INTS(0, 0, iteration == 2 ? 18 : 19), INTS(2, 3, 19));
    int32_t negated =
        iteration == 1 ? OP(NEG, second) : OP(MUL, second, number(g, iteration == 3 ? 1 : -1));
    int32_t turned = WITH(CONCATENATION, FERRY_PARAMS(.axis = 2), negated, first);
    int32_t cosines = input(g, FERRY_SHAPE(3, 38)), sines = input(g, FERRY_SHAPE(3, 38));
    expect_fusions(g, OP(ADD, OP(MUL, x, cosines), OP(MUL, sines, turned)),
                   iteration < 2 ? "ROPE" : "-");
}

TEST_LOOP(rotary_embedding_by_halves_is_too, 2) {
    GRAPH;
    int32_t x = WITH(SPLIT, FERRY_PARAMS(.count = 2), INTS(2), input(g, FERRY_SHAPE(2, 3, 8)));
    int32_t cosines = input(g, FERRY_SHAPE(3, 4)), sines = input(g, FERRY_SHAPE(3, 4));
    int32_t first = OP(SUB, OP(MUL, x, cosines), OP(MUL, x + 1, sines));
    int32_t second = OP(ADD, OP(MUL, x + 1 - iteration, cosines), OP(MUL, x + iteration, sines));
    expect_fusions(g, WITH(CONCATENATION, FERRY_PARAMS(.axis = -1), first, second),
                   iteration ? "-" : "ROPE");
}

/* Of [2, 3, 8], as [2, 3, 4]. The third spelling takes a half of each row instead. */
static int32_t every_other(graph *g, int32_t x, int32_t which, int spelling) {
    if (spelling == 1)
        return RESHAPE(OP(SLICE, RESHAPE(x, 2, 3, 4, 2), INTS(0, 0, 0, which), INTS(2, 3, 4, 1)), 2,
                       3, 4);
    return OP(STRIDED_SLICE, x, INTS(0, 0, which), INTS(2, 3, spelling ? 4 + which : 8),
              INTS(1, 1, spelling ? 1 : 2));
}

static int32_t interleave(graph *g, int32_t even, int32_t odd, bool packs) {
    return packs ? WITH(PACK, FERRY_PARAMS(.axis = 3, .count = 2), even, odd)
                 : WITH(CONCATENATION, FERRY_PARAMS(.axis = 3), RESHAPE(even, 2, 3, 4, 1),
                        RESHAPE(odd, 2, 3, 4, 1));
}

/* The last two turn other elements than neighbours, and the other way round. */
TEST_LOOP(interleaved_rotary_embedding_is_recognised, 6) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 3, 8)), spelling = iteration / 2 % 2 + 2 * (iteration == 4);
    int32_t even = every_other(g, x, iteration == 5, spelling);
    int32_t odd = every_other(g, x, iteration != 5, spelling);
    int32_t turned = RESHAPE(interleave(g, OP(NEG, odd), even, iteration % 2), 2, 3, 8);
    int32_t cosines = input(g, FERRY_SHAPE(3, 8)), sines = input(g, FERRY_SHAPE(3, 8));
    expect_fusions(g, OP(ADD, OP(MUL, x, cosines), OP(MUL, sines, turned)),
                   iteration < 4 ? "ROPE" : "-");
}

TEST_LOOP(rotary_embedding_by_neighbours_is_too, 5) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 3, 8)), even, odd;
    if (iteration == 3) {
        even = WITH(UNPACK, FERRY_PARAMS(.axis = 3, .count = 2), RESHAPE(x, 2, 3, 4, 2));
        odd = even + 1;
    } else {
        even = every_other(g, x, 0, iteration / 2);
        odd = every_other(g, x, 1, iteration / 2);
    }
    int32_t cosines = input(g, FERRY_SHAPE(3, 4)), sines = input(g, FERRY_SHAPE(3, 4));
    int32_t first = OP(SUB, OP(MUL, even, cosines), OP(MUL, odd, sines));
    int32_t second = OP(ADD, OP(MUL, odd, cosines), OP(MUL, even, sines));
    expect_fusions(g, interleave(g, first, second, iteration % 2), iteration < 4 ? "ROPE" : "-");
}

/* The last two masks are wrong in one place, and the wrong way round. */
TEST_LOOP(a_cache_that_is_selected_from_is_updated, 4) {
    GRAPH;
    uint8_t truths[2 * 9 * 4];
    for (size_t i = 0; i < sizeof truths; i++)
        truths[i] = (i / 4 % 9 == 3 || i / 4 % 9 == 4) == (iteration % 2 == 0);
    truths[sizeof truths - 1] ^= iteration == 2;
    int32_t mask =
        ferry_builder_constant(g->builder, "mask", FERRY_BOOL, FERRY_SHAPE(2, 9, 4), truths);
    int32_t cache = input(g, FERRY_SHAPE(2, 9, 4));
    int32_t rows = OP(PAD, input(g, FERRY_SHAPE(2, 2, 4)), PAIRS(0, 0, 3, 4, 0, 0));
    expect_fusions(
        g, iteration == 1 ? OP(SELECT, mask, cache, rows) : OP(SELECT_V2, mask, rows, cache),
        iteration < 2 ? "DYNAMIC_UPDATE_SLICE" : "-");
}

TEST_LOOP(a_cache_that_is_joined_again_is_updated, 2) {
    GRAPH;
    int32_t cache = input(g, FERRY_SHAPE(2, 9, 4)), rows = input(g, FERRY_SHAPE(2, 2, 4));
    int32_t head = OP(SLICE, cache, INTS(0, 0, 0), INTS(2, 3, 4));
    int32_t tail = OP(SLICE, cache, INTS(0, 5 - iteration, 0), INTS(2, 4, 4));
    expect_fusions(g, WITH(CONCATENATION, FERRY_PARAMS(.axis = 1), head, rows, tail),
                   iteration ? "-" : "DYNAMIC_UPDATE_SLICE");
}

/* cpu is held to the parts above, so this holds the reference kernels to them too. */
TEST_LOOP(fused_operators_have_reference_kernels, 12) {
    GRAPH;
    int32_t x = input(g, FERRY_SHAPE(2, 6, 1 + iteration % 5, 12)),
            gamma = weights(g, FERRY_SHAPE(12));
    bool odd = iteration % 2;
    int32_t mask = ferry_builder_input(
        g->builder, "mask", iteration % 3 ? FERRY_BOOL : FERRY_FLOAT32, FERRY_SHAPE(6, 1, 12));
    int32_t k = input(g, FERRY_SHAPE(2, 3, 12, 12)), v = input(g, FERRY_SHAPE(2, 12, 12));
    const int32_t results[] = {
        OP(SWISH, x),
        WITH(GLU, FERRY_PARAMS(.mode = odd), x, OP(NEG, x)),
        WITH(LAYER_NORM, FERRY_PARAMS(.epsilon = 0.1F), x, gamma, gamma),
        WITH(GROUP_NORM, FERRY_PARAMS(.epsilon = 0.1F, .count = 3, .axis = odd ? 1 : -1), x,
             weights(g, FERRY_SHAPE(odd ? 6 : 12))),
        WITH(DOT_PRODUCT_ATTENTION,
             FERRY_PARAMS(.alpha = 0.5F, .beta = 2, .bias = -3, .reverse = odd, .adjoint_x = odd,
                          .adjoint_y = iteration > 5),
             x, k, v, mask),
        WITH(CONV_2D, FERRY_PARAMS(.padding = FERRY_PADDING_EXPLICIT, .dims = {4, {2, 0, 1, 3}}), x,
             weights(g, FERRY_SHAPE(4, 3, 3, 12)))};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        ferry_builder_output(g->builder, results[i]);
    expect_fusions(g, FERRY_NO_TENSOR, "-");
}
