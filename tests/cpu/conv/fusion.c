/* What one step computes together, and what it must leave alone. */
#include "layers.h"

#define NONE FERRY_ACTIVATION_NONE
#define RELU6 FERRY_ACTIVATION_RELU6

static int32_t pad(net *n, int32_t x, const int32_t amounts[8]) {
    int32_t list = ferry_builder_constant(n->builder, "", FERRY_INT32, FERRY_SHAPE(4, 2), amounts);
    return net_apply(n, FERRY_OP_PAD, FERRY_LIST(x, list));
}

static int32_t swish(net *n, int32_t x) {
    return net_apply(n, FERRY_OP_MUL,
                     FERRY_LIST(x, net_apply(n, FERRY_OP_LOGISTIC, FERRY_LIST(x))));
}

TEST_LOOP(an_inverted_residual_is_one_step, 30) {
    net n = net_begin(iteration);
    n.changing = iteration % 7 == 0;
    int32_t height = net_pick(&n, 2, 30), width = net_pick(&n, 2, 30);
    int32_t channels = net_pick(&n, 2, 26), stride = 1 + iteration % 2;
    int32_t x = net_input(&n, FERRY_SHAPE(net_pick(&n, 1, 2), height, width, channels));
    int32_t y = net_conv(&n, x, channels * net_pick(&n, 1, 6), 1, 1, iteration % 3 ? RELU6 : NONE);
    if (iteration % 3 == 0)
        y = swish(&n, y);
    if (iteration % 4 == 1)
        y = pad(&n, y, (int32_t[]){0, 0, 0, 1, 2, 1, 0, 0});
    y = net_depthwise(&n, y, 3 + 2 * net_pick(&n, 0, 1), stride, iteration % 5 ? RELU6 : NONE);
    if (iteration % 5 == 0)
        y = net_apply(&n, FERRY_OP_HARD_SWISH, FERRY_LIST(y));
    y = net_conv(&n, y, channels, 1, 1, NONE);
    net_expect(&n, stride == 1 ? net_apply(&n, FERRY_OP_ADD, FERRY_LIST(x, y)) : y, NULL);
}

TEST(a_stem_runs_in_step_with_the_block_after_it) {
    net n = net_begin(0);
    int32_t y = net_conv(&n, net_input(&n, FERRY_SHAPE(1, 61, 70, 3)), 24, 3, 2, RELU6);
    y = net_conv(&n, net_depthwise(&n, y, 3, 1, RELU6), 16, 1, 1, NONE);
    net_expect(&n, y, "conv+depthwise+gemm");
}

TEST(workers_share_a_small_wide_block_by_channels) {
    net n = net_begin(0);
    int32_t y = net_conv(&n, net_input(&n, FERRY_SHAPE(1, 7, 7, 40)), 420, 1, 1, RELU6);
    net_expect(&n, net_conv(&n, net_depthwise(&n, y, 5, 1, RELU6), 40, 1, 1, NONE), NULL);
}

TEST_LOOP(a_shortcut_with_fewer_channels_is_added_in_passing, 4) {
    net n = net_begin(iteration);
    int32_t channels = 12 + 20 * iteration;
    int32_t x = net_input(&n, FERRY_SHAPE(1, 9, 11, channels));
    int32_t y = net_conv(&n, net_depthwise(&n, x, 3, 1, NONE), channels + 22, 1, 1, NONE);
    y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(pad(&n, x, (int32_t[8]){[7] = 22}), y));
    net_expect(&n, net_apply(&n, FERRY_OP_RELU, FERRY_LIST(y)), "depthwise+gemm");
}

static const ferry_operator_type activations[] = {
    FERRY_OP_RELU,       FERRY_OP_RELU6, FERRY_OP_RELU_N1_TO_1, FERRY_OP_RELU_0_TO_1,
    FERRY_OP_LOGISTIC,   FERRY_OP_TANH,  FERRY_OP_HARD_SWISH,   FERRY_OP_GELU,
    FERRY_OP_LEAKY_RELU, FERRY_OP_PRELU,
};
enum { ACTIVATIONS = sizeof activations / sizeof *activations };

TEST_LOOP(an_activation_joins_the_layer_before_it, 2 * ACTIVATIONS) {
    net n = net_begin(iteration);
    bool second = iteration >= ACTIVATIONS;
    ferry_operator_type type = activations[iteration % ACTIVATIONS];
    int32_t x = net_input(&n, FERRY_SHAPE(1, 6, 9, 70));
    int32_t y = second ? net_depthwise(&n, x, 3, 1, NONE) : net_conv(&n, x, 70, 1, 1, NONE);
    int32_t inputs[] = {y, net_weights(&n, FERRY_SHAPE(1, 1, 70), 2)};
    y = ferry_builder_apply(n.builder, type, inputs, type == FERRY_OP_PRELU ? 2 : 1,
                            FERRY_PARAMS(.alpha = -0.3F, .approximate = second));
    net_expect(&n, y, second ? "depthwise" : "gemm");
}

TEST(a_bias_and_a_swish_are_found_behind_a_reshape) {
    net n = net_begin(0);
    int32_t y = net_conv(&n, net_input(&n, FERRY_SHAPE(2, 15, 1, 7)), 20, 1, 1, NONE);
    int32_t shape = ferry_builder_integers(n.builder, FERRY_LIST(2, 15, 20));
    y = net_apply(&n, FERRY_OP_RESHAPE, FERRY_LIST(y, shape));
    y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, net_weights(&n, FERRY_SHAPE(20), 1)));
    net_expect(&n, swish(&n, y), "gemm");
}

TEST_LOOP(a_margin_joins_the_convolution_after_it, 4) {
    net n = net_begin(iteration);
    int32_t x =
        pad(&n, net_input(&n, FERRY_SHAPE(2, 9, 8, 5)), (int32_t[]){0, 0, 3, 0, 1, 9, 0, 0});
    if (iteration < 2)
        net_expect(&n, net_conv(&n, x, 7, 1 + 3 * iteration, 2, NONE), "conv_direct");
    else
        net_expect(&n, net_depthwise(&n, x, 3, iteration - 1, NONE), "depthwise");
}

TEST_LOOP(additions_that_cannot_be_fused_are_still_right, 6) {
    net n = net_begin(iteration);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 6, 6, 6));
    int32_t y = net_conv(&n, x, 6, 3, 1, iteration == 0 ? RELU6 : NONE), other = x;
    if (iteration == 1)
        other = y;
    else if (iteration == 2)
        other = net_weights(&n, FERRY_SHAPE(6, 1), 1);
    else if (iteration == 3)
        other = net_input(&n, FERRY_SHAPE(2, 6, 6, 6));
    else if (iteration == 4)
        other = net_apply(&n, FERRY_OP_ABS, FERRY_LIST(x));
    else if (iteration == 5)
        ferry_builder_output(n.builder, y);
    net_expect(&n, net_apply(&n, FERRY_OP_ADD, FERRY_LIST(other, y)), NULL);
}

TEST(a_block_does_not_add_what_it_has_not_stored) {
    net n = net_begin(0);
    int32_t wide = net_conv(&n, net_input(&n, FERRY_SHAPE(1, 20, 20, 4)), 16, 1, 1, RELU6);
    int32_t y = net_conv(&n, net_depthwise(&n, wide, 3, 1, RELU6), 16, 1, 1, NONE);
    net_expect(&n, net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, wide)), NULL);
}
