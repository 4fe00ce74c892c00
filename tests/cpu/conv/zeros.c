/* Layers whose input is largely zero, which the products skip. */
#include "cpu/isas.h"
#include "layers.h"

#include <math.h>
#include <stdio.h>

/* Some channels are always zero, some never, and the others now and then. */
static int32_t mostly_zero(net *n, ferry_shape shape) {
    int32_t x = net_input(n, shape);
    int32_t shifts =
        random_constant(n->builder, &n->random, "", FERRY_SHAPE(net_channels(n, x)), 4);
    return net_apply(n, FERRY_OP_RELU,
                     FERRY_LIST(net_apply(n, FERRY_OP_ADD, FERRY_LIST(x, shifts))));
}

TEST_LOOP(one_sample_skips_its_zeros_and_nothing_else, 8) {
    net n = net_begin(iteration);
    int32_t depth = net_pick(&n, 1, 400), channels = net_pick(&n, 1, 400);
    int32_t x = net_apply(&n, FERRY_OP_RELU, FERRY_LIST(net_input(&n, FERRY_SHAPE(1, depth))));
    if (iteration % 2)
        x = net_apply(&n, FERRY_OP_NEG, FERRY_LIST(x));
    int32_t weights = net_weights(&n, FERRY_SHAPE(channels, depth), 1);
    int32_t bias = net_pick(&n, 0, 3) ? net_weights(&n, FERRY_SHAPE(channels), 1) : FERRY_NO_TENSOR;
    net_expect(&n, net_apply(&n, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, weights, bias)), NULL);
}

/* The second run reads such weights backwards. */
TEST(one_sample_meets_weights_that_overflow_the_cache) {
    net n = net_begin(0);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 500));
    int32_t weights = net_weights(&n, FERRY_SHAPE(1501, 500), 0.1F);
    net_expect(&n, net_apply(&n, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, weights)), "gemm_one_row");
}

TEST_LOOP(many_samples_skip_their_zeros_at_any_width, 36) {
    net n = net_begin(iteration);
    /* The deep ones fill a block's lists with few tiles. */
    bool deep = iteration % 12 == 11;
    int32_t depth = deep ? 3000 * (iteration / 12) + 1501 : net_pick(&n, 32, 300);
    int32_t channels = 4 * iteration + net_pick(&n, 13, 16),
            rows = net_pick(&n, 9, deep ? 30 : 160);
    int32_t x = mostly_zero(&n, FERRY_SHAPE(rows, depth));
    if (iteration % 4 == 0)
        x = net_apply(&n, FERRY_OP_NEG, FERRY_LIST(x));
    int32_t weights = net_weights(&n, FERRY_SHAPE(channels, depth), deep ? 0.02F : 0.1F);
    int32_t bias = iteration % 5 ? net_weights(&n, FERRY_SHAPE(channels), 1) : FERRY_NO_TENSOR;
    int32_t y = net_apply(&n, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, weights, bias));
    if (iteration % 3 == 0)
        y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, net_input(&n, net_shape(&n, y))));
    net_expect(&n, iteration % 2 ? net_apply(&n, FERRY_OP_RELU6, FERRY_LIST(y)) : y, NULL);
}

TEST_LOOP(windows_skip_their_zeros, 12) {
    net n = net_begin(iteration);
    int32_t x = mostly_zero(&n, FERRY_SHAPE(1 + iteration % 2, net_pick(&n, 7, 17),
                                            net_pick(&n, 7, 17), net_pick(&n, 24, 70)));
    int32_t y = net_conv(&n, x, net_pick(&n, 24, 100), 1 + iteration % 3, 2, FERRY_ACTIVATION_NONE);
    if (iteration % 4 == 0) {
        ferry_shape narrow = net_shape(&n, y);
        narrow.dims[3] -= 11;
        const int32_t amounts[] = {0, 0, 0, 0, 0, 0, 0, 11};
        int32_t pads =
            ferry_builder_constant(n.builder, "", FERRY_INT32, FERRY_SHAPE(4, 2), amounts);
        int32_t shortcut = net_apply(&n, FERRY_OP_PAD, FERRY_LIST(net_input(&n, narrow), pads));
        y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, shortcut));
    }
    net_expect(&n, y, NULL);
}

/* Every other input is zero, and has an infinite weight that would spoil the sum if it were read.
 */
TEST_LOOP(a_zero_term_is_never_multiplied, 2) {
    enum { ROWS = 18, SIDE = 64 };
    SKIP_UNLESS(has_features(iteration ? CPU_AVX512 : CPU_AVX2),
                iteration ? "the processor lacks AVX-512" : "the processor lacks AVX2");
    float inputs[ROWS * SIDE], filter[SIDE * SIDE];
    for (int i = 0; i < ROWS * SIDE; i++)
        inputs[i] = i % 2 ? 0 : 3;
    for (int i = 0; i < SIDE * SIDE; i++)
        filter[i] = i % 2 ? INFINITY : 2;
    net n = net_begin(iteration);
    int32_t x = net_input(&n, FERRY_SHAPE(ROWS, SIDE));
    int32_t w =
        ferry_builder_constant(n.builder, "", FERRY_FLOAT32, FERRY_SHAPE(SIDE, SIDE), filter);
    int32_t y = net_apply(&n, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w, FERRY_NO_TENSOR));
    ferry_model *model = finish_model(n.builder, y);
    char way[64];
    snprintf(way, sizeof way, "cpu.provider=ferry;cpu.isa=%s", iteration ? "avx512" : "avx2");
    ferry_options options = test_options("cpu");
    options.backend_options = way;
    options.threads = 1;
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_set_input(session, 0, inputs, sizeof inputs, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    const float *sums = ferry_session_output_data(session, 0);
    for (int i = 0; i < ROWS * SIDE; i++)
        ck_assert_float_eq(sums[i], 3 * SIDE);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
