/* Single layers at random shapes. */
#include "layers.h"

#include "cpu/isas.h"

static ferry_params random_window(net *n, int32_t most_dilation) {
    ferry_params params = {.size = sizeof params};
    params.activation = (ferry_activation)net_pick(n, 0, 3);
    params.padding = (ferry_padding)net_pick(n, 0, 1);
    params.stride_h = net_pick(n, 1, 3);
    params.stride_w = net_pick(n, 1, 3);
    params.dilation_h = net_pick(n, 0, 2) ? 1 : net_pick(n, 1, most_dilation);
    params.dilation_w = net_pick(n, 0, 2) ? 1 : net_pick(n, 1, most_dilation);
    return params;
}

/* Under SAME, the image may be smaller than the filter. */
static int32_t random_length(net *n, const ferry_params *params, int32_t taps, int32_t dilation) {
    int32_t least = params->padding == FERRY_PADDING_VALID ? (taps - 1) * dilation + 1 : 1;
    return least + (net_pick(n, 0, 5) ? net_pick(n, 0, 19) : 0);
}

static int32_t random_image(net *n, const ferry_params *params, int32_t rows, int32_t columns,
                            int32_t channels) {
    int32_t height = random_length(n, params, rows, params->dilation_h);
    int32_t width = random_length(n, params, columns, params->dilation_w);
    return net_input(n, FERRY_SHAPE(net_pick(n, 1, 2), height, width, channels));
}

static int32_t perhaps_bias(net *n, int32_t channels) {
    return net_pick(n, 0, 3) ? net_weights(n, FERRY_SHAPE(channels), 1) : FERRY_NO_TENSOR;
}

TEST_LOOP(convolutions_match_the_reference, 60) {
    net n = net_begin(iteration);
    n.changing = iteration % 4 == 0;
    ferry_params params = random_window(&n, 3);
    int32_t groups = iteration % 5 == 0 ? net_pick(&n, 2, 3) : 1;
    int32_t rows = net_pick(&n, 1, 4), columns = net_pick(&n, 1, 5);
    int32_t depth = net_pick(&n, 1, 19), channels = groups * net_pick(&n, 1, 90 / groups);
    int32_t x = random_image(&n, &params, rows, columns, groups * depth);
    int32_t filter = net_weights(&n, FERRY_SHAPE(channels, rows, columns, depth), 0.3F);
    int32_t bias = perhaps_bias(&n, channels);
    net_expect(
        &n, ferry_builder_apply(n.builder, FERRY_OP_CONV_2D, FERRY_LIST(x, filter, bias), &params),
        NULL);
}

/* Such a line is cut into pieces, and only those at its ends meet the padding. */
TEST_LOOP(convolutions_along_one_long_line_match_the_reference, 16) {
    net n = net_begin(iteration);
    ferry_params params = random_window(&n, iteration % 4 ? 3 : 150);
    params.padding = FERRY_PADDING_SAME;
    params.stride_h = 3;
    const int32_t groups = iteration % 5 ? 1 : 2, depth = net_pick(&n, 9, 24);
    const int32_t rows = iteration % 3 ? 1 : 2, length = net_pick(&n, 1300, 2600);
    int32_t x = net_input(&n, FERRY_SHAPE(1 + iteration % 2, rows, length, groups * depth));
    int32_t filter = net_weights(
        &n, FERRY_SHAPE(groups * 5, rows + iteration % 6 / 5, net_pick(&n, 2, 5), depth), 0.3F);
    net_expect(&n, ferry_builder_apply(n.builder, FERRY_OP_CONV_2D, FERRY_LIST(x, filter), &params),
               "conv_direct");
}

TEST_LOOP(depthwise_layers_with_many_filters_for_a_channel_are_convolutions, 30) {
    net n = net_begin(iteration);
    n.changing = iteration % 4 == 0;
    ferry_params params = random_window(&n, 3);
    const int32_t depth = iteration % 3 ? 1 : net_pick(&n, 2, 3);
    const int32_t channels = depth * net_pick(&n, depth > 1 ? 32 : 2, 70);
    int32_t rows = net_pick(&n, 2, 4), columns = net_pick(&n, 1, 5);
    int32_t x = random_image(&n, &params, rows, columns, depth);
    int32_t filter = net_weights(&n, FERRY_SHAPE(1, rows, columns, channels), 0.3F);
    x = ferry_builder_apply(n.builder, FERRY_OP_DEPTHWISE_CONV_2D,
                            FERRY_LIST(x, filter, perhaps_bias(&n, channels)), &params);
    const bool is_head = iteration % 6 == 1 && net_shape(&n, x).dims[2] > 1;
    net_expect(&n, is_head ? net_depthwise(&n, x, 3, 1, FERRY_ACTIVATION_RELU) : x,
               n.changing ? NULL
               : is_head  ? "conv+depthwise"
                          : "conv_direct");
}

TEST_LOOP(convolutions_in_three_dimensions_match_the_reference, 40) {
    net n = net_begin(iteration);
    n.changing = iteration % 5 == 0;
    const bool transposed = iteration % 2, flat = iteration % 8 < 2;
    ferry_params params = random_window(&n, 3);
    params.stride_d = net_pick(&n, 1, 3), params.dilation_d = net_pick(&n, 1, 3);
    if (flat)
        params.stride_h = params.stride_w = 1;
    const int32_t strides[] = {params.stride_d, params.stride_h, params.stride_w};
    const int32_t dilations[] = {params.dilation_d, params.dilation_h, params.dilation_w};
    ferry_shape taps = FERRY_SHAPE(0, 0, 0, net_pick(&n, 1, 12), net_pick(&n, 1, 40));
    ferry_shape large = FERRY_SHAPE(net_pick(&n, 1, 2), 0, 0, 0, taps.dims[3]), small = large;
    small.dims[4] = taps.dims[4];
    for (int i = 0; i < 3; i++) {
        taps.dims[i] = flat && i ? 1 : net_pick(&n, 1, 3);
        bool valid = params.padding == FERRY_PADDING_VALID;
        int32_t spare = net_pick(&n, 0, i ? 11 : 3);
        large.dims[i + 1] = valid * (taps.dims[i] - 1) * dilations[i] + 1 + spare;
        small.dims[i + 1] = spare / strides[i] + 1;
    }
    int32_t x = net_input(&n, transposed ? small : large), filter = net_weights(&n, taps, 0.3F);
    int32_t bias = perhaps_bias(&n, taps.dims[transposed ? 3 : 4]);
    int32_t y =
        transposed
            ? ferry_builder_apply(
                  n.builder, FERRY_OP_CONV_3D_TRANSPOSE,
                  FERRY_LIST(ferry_builder_integers(n.builder, large.dims, 5), filter, x, bias),
                  &params)
            : ferry_builder_apply(n.builder, FERRY_OP_CONV_3D, FERRY_LIST(x, filter, bias),
                                  &params);
    if (iteration % 3 == 0)
        y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, net_input(&n, net_shape(&n, y))));
    if (iteration % 7 < 2)
        y = net_apply(&n, FERRY_OP_TANH, FERRY_LIST(y));
    net_expect(&n, y, n.changing || iteration % 3 == 0 ? NULL : "conv_");
}

TEST_LOOP(depthwise_convolutions_match_the_reference, 60) {
    net n = net_begin(iteration);
    n.changing = iteration % 4 == 0;
    ferry_params params = random_window(&n, 3);
    int32_t rows = net_pick(&n, 1, 5);
    int32_t columns = iteration % 3 ? 1 + 2 * (iteration % 3) : net_pick(&n, 1, 8);
    int32_t depth = net_pick(&n, 1, iteration % 2 ? 9 : 70);
    int32_t channels = depth * (iteration % 5 == 0 ? net_pick(&n, 2, 3) : 1);
    int32_t x = random_image(&n, &params, rows, columns, depth);
    int32_t filter = net_weights(&n, FERRY_SHAPE(1, rows, columns, channels), 1);
    int32_t bias = perhaps_bias(&n, channels);
    net_expect(&n,
               ferry_builder_apply(n.builder, FERRY_OP_DEPTHWISE_CONV_2D,
                                   FERRY_LIST(x, filter, bias), &params),
               depth == 1 && channels > 1 ? NULL : "depthwise");
}

TEST_LOOP(so_do_those_of_7_by_7, 8) {
    net n = net_begin(iteration);
    int32_t x = net_input(
        &n, FERRY_SHAPE(1, net_pick(&n, 1, 15), net_pick(&n, 1, 27), net_pick(&n, 1, 50)));
    net_expect(&n, net_depthwise(&n, x, 7, iteration ? 1 : 2, FERRY_ACTIVATION_RELU), "depthwise");
}

TEST_LOOP(dilated_depthwise_layers_match_alone_and_in_a_block, 16) {
    net n = net_begin(iteration);
    int32_t side = 3 + iteration % 3 * 2, dilation = net_pick(&n, 2, 4);
    int32_t span = (side - 1) * dilation, channels = net_pick(&n, 1, 40);
    int32_t x = net_input(&n, FERRY_SHAPE(net_pick(&n, 1, 2), span + net_pick(&n, 1, 30),
                                          span + 6 * dilation + net_pick(&n, 0, 5), channels));
    if (iteration % 2)
        x = net_conv(&n, x, channels, 1, 1, FERRY_ACTIVATION_RELU6);
    int32_t filter = net_weights(&n, FERRY_SHAPE(1, side, side, channels), 1);
    x = ferry_builder_apply(n.builder, FERRY_OP_DEPTHWISE_CONV_2D,
                            FERRY_LIST(x, filter, perhaps_bias(&n, channels)),
                            FERRY_PARAMS(.padding = (ferry_padding)net_pick(&n, 0, 1),
                                         .dilation_h = dilation, .dilation_w = dilation));
    x = net_apply(&n, FERRY_OP_HARD_SWISH, FERRY_LIST(x));
    if (iteration % 4 < 2)
        x = net_conv(&n, x, 8, 1, 1, FERRY_ACTIVATION_NONE);
    net_expect(&n, x, iteration % 2 ? "conv+depthwise" : "depthwise");
}

TEST_LOOP(transposed_convolutions_match_the_reference, 30) {
    net n = net_begin(iteration);
    n.changing = iteration % 4 == 0;
    ferry_params params = random_window(&n, 1);
    int32_t rows = net_pick(&n, 1, 4), columns = net_pick(&n, 1, 4), batch = net_pick(&n, 1, 2);
    int32_t depth = net_pick(&n, 1, 20), channels = net_pick(&n, 1, 40);
    int32_t height = random_length(&n, &params, rows, 1);
    int32_t width = random_length(&n, &params, columns, 1);
    bool valid = params.padding == FERRY_PADDING_VALID;
    int32_t x =
        net_input(&n, FERRY_SHAPE(batch, (height - (valid ? rows : 1)) / params.stride_h + 1,
                                  (width - (valid ? columns : 1)) / params.stride_w + 1, depth));
    int32_t shape = ferry_builder_integers(n.builder, FERRY_LIST(batch, height, width, channels));
    int32_t filter = net_weights(&n, FERRY_SHAPE(channels, rows, columns, depth), 0.5F);
    int32_t bias = perhaps_bias(&n, channels);
    net_expect(&n,
               ferry_builder_apply(n.builder, FERRY_OP_TRANSPOSE_CONV,
                                   FERRY_LIST(shape, filter, x, bias), &params),
               "conv_transposed");
}

/* It is cut into pieces. Taps may overlap, meet, or leave gaps. */
TEST_LOOP(so_do_those_along_one_long_line, 18) {
    net n = net_begin(iteration);
    const int32_t stride = net_pick(&n, 2, 5), channels = net_pick(&n, 20, 70);
    const int32_t taps =
        ((int32_t[]){stride + net_pick(&n, 1, 9), stride, stride - 1})[iteration % 3];
    const ferry_padding padding = (ferry_padding)(iteration / 3 % 2);
    const int32_t length = net_pick(&n, 100, 900), depth = net_pick(&n, 8, 16);
    const int32_t width = (length - 1) * stride + (padding == FERRY_PADDING_VALID ? taps : stride);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 1, length, depth));
    int32_t shape = ferry_builder_integers(n.builder, FERRY_LIST(1, 1, width, channels));
    int32_t filter = net_weights(&n, FERRY_SHAPE(channels, 1, taps, depth), 0.5F);
    net_expect(&n,
               ferry_builder_apply(n.builder, FERRY_OP_TRANSPOSE_CONV,
                                   FERRY_LIST(shape, filter, x, perhaps_bias(&n, channels)),
                                   FERRY_PARAMS(.stride_w = stride, .padding = padding)),
               "conv_transposed");
}

TEST_LOOP(so_do_those_whose_windows_do_not_overlap, 8) {
    net n = net_begin(iteration);
    n.changing = iteration == 0;
    int32_t rows = net_pick(&n, 1, 3), columns = net_pick(&n, 2, 4), channels = net_pick(&n, 1, 40);
    int32_t height = net_pick(&n, 1, 9), width = net_pick(&n, 1, 9), depth = net_pick(&n, 1, 20);
    int32_t x = net_input(&n, FERRY_SHAPE(2, height, width, depth));
    int32_t shape =
        ferry_builder_integers(n.builder, FERRY_LIST(2, height * rows, width * columns, channels));
    int32_t filter = net_weights(&n, FERRY_SHAPE(channels, rows, columns, depth), 0.5F);
    int32_t y = ferry_builder_apply(n.builder, FERRY_OP_TRANSPOSE_CONV,
                                    FERRY_LIST(shape, filter, x, perhaps_bias(&n, channels)),
                                    FERRY_PARAMS(.stride_h = rows, .stride_w = columns));
    if (iteration % 3)
        y = net_apply(&n, FERRY_OP_ADD,
                      FERRY_LIST(y, net_input(&n, iteration % 3 == 1 ? net_shape(&n, y)
                                                                     : FERRY_SHAPE(channels))));
    if (iteration % 2)
        y = net_apply(&n, FERRY_OP_PRELU, FERRY_LIST(y, net_weights(&n, FERRY_SHAPE(channels), 1)));
    net_expect(&n, y, "conv_transposed");
}

TEST_LOOP(fully_connected_layers_match_the_reference, 30) {
    net n = net_begin(iteration);
    n.changing = iteration % 4 == 0;
    /* The deep ones are summed in slices. */
    int32_t depth = iteration % 10 == 9 ? 9001 : net_pick(&n, 1, 300);
    int32_t channels = net_pick(&n, 1, iteration % 10 == 9 ? 70 : 200);
    int32_t x = net_input(&n, FERRY_SHAPE(1 + iteration % 17, depth));
    int32_t weights = net_weights(&n, FERRY_SHAPE(channels, depth), 0.2F);
    int32_t bias = perhaps_bias(&n, channels);
    net_expect(&n,
               ferry_builder_apply(n.builder, FERRY_OP_FULLY_CONNECTED,
                                   FERRY_LIST(x, weights, bias),
                                   FERRY_PARAMS(.activation = (ferry_activation)(iteration % 2))),
               "gemm");
}

TEST_LOOP(few_samples_and_a_changing_filter_are_right, 15) {
    net n = net_begin(iteration);
    n.changing = true;
    int32_t depth = net_pick(&n, 100, 400), channels = net_pick(&n, 100, 230);
    int32_t x = net_input(&n, FERRY_SHAPE(2 + iteration * iteration * 62 / 196, depth));
    int32_t weights = net_weights(&n, FERRY_SHAPE(channels, depth), 0.2F);
    int32_t bias = perhaps_bias(&n, channels);
    int32_t y = net_apply(&n, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, weights, bias));
    if (iteration % 3 == 1)
        y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, net_input(&n, net_shape(&n, y))));
    y = net_apply(&n, iteration % 2 ? FERRY_OP_RELU : FERRY_OP_HARD_SWISH, FERRY_LIST(y));
    net_expect(&n, y, "gemm");
}

TEST(a_vector_of_samples_is_packed_instead_of_a_changing_filter) {
    net n = net_begin(0);
    const int32_t samples = has_features(CPU_AVX512) ? 16 : 8;
    int32_t x = net_input(&n, FERRY_SHAPE(samples, 200)), w = net_input(&n, FERRY_SHAPE(150, 200));
    ferry_model *model =
        finish_model(n.builder, net_apply(&n, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w)));
    ferry_options options = test_options("cpu");
    options.backend_options = "cpu.provider=ferry";
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(session_report(session)->operators[0]->kernel, "gemm_swapped");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* Megabytes of tensors and few weights: the kernels then fetch the next band as they go. */
TEST_LOOP(a_layer_that_overflows_the_cache_is_right, 2) {
    net n = net_begin(iteration);
    int32_t x = net_input(&n, FERRY_SHAPE(5, 83, 77, iteration ? 16 : 3));
    int32_t y = net_conv(&n, x, 16, 3, 1, FERRY_ACTIVATION_NONE);
    net_expect(&n, net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, net_input(&n, net_shape(&n, y)))),
               "conv_");
}

TEST_LOOP(batched_products_match_the_reference, 32) {
    net n = net_begin(iteration);
    bool adjoint_x = iteration & 1, adjoint_y = iteration & 2;
    n.changing = iteration & 4;
    int32_t rows = net_pick(&n, 1, 50), depth = net_pick(&n, 1, 50), columns = net_pick(&n, 1, 90);
    ferry_shape left = FERRY_SHAPE(1, 1, adjoint_x ? depth : rows, adjoint_x ? rows : depth);
    ferry_shape right = FERRY_SHAPE(1, adjoint_y ? columns : depth, adjoint_y ? depth : columns);
    left.dims[0] = net_pick(&n, 1, 2);
    left.dims[1] = net_pick(&n, 0, 1) ? 3 : 1;
    right.dims[0] = net_pick(&n, 0, 1) ? 3 : 1;
    int32_t x = net_input(&n, left), y = net_weights(&n, right, 1);
    net_expect(&n,
               ferry_builder_apply(n.builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(x, y),
                                   FERRY_PARAMS(.adjoint_x = adjoint_x, .adjoint_y = adjoint_y)),
               "gemm_batched");
}

TEST_LOOP(wide_3x3_convolutions_use_winograd, 12) {
    net n = net_begin(iteration);
    n.changing = iteration % 4 == 1;
    int32_t height = net_pick(&n, 11, 18), width = net_pick(&n, 11, 18);
    int32_t x =
        net_input(&n, FERRY_SHAPE(1 + iteration % 2, height, width, 8 * net_pick(&n, 3, 5)));
    int32_t y = net_conv(&n, x, 8 * net_pick(&n, 3, 10), 3, 1, FERRY_ACTIVATION_NONE);
    if (iteration % 3 == 1)
        y = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, net_input(&n, net_shape(&n, y))));
    y = net_apply(&n, iteration % 2 ? FERRY_OP_RELU : FERRY_OP_HARD_SWISH, FERRY_LIST(y));
    net_expect(&n, y, "conv_winograd");
}

TEST(a_flat_image_takes_small_winograd_tiles) {
    net n = net_begin(0);
    int32_t x = net_input(&n, FERRY_SHAPE(3, 2, 9, 64));
    net_expect(&n, net_conv(&n, x, 48, 3, 1, FERRY_ACTIVATION_RELU), "conv_winograd_2x2");
}

TEST(a_deep_strided_convolution_is_summed_in_slices) {
    net n = net_begin(0);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 7, 8, 600));
    net_expect(&n, net_conv(&n, x, 64, 3, 2, FERRY_ACTIVATION_RELU6), "conv_direct");
}

TEST(a_dilation_far_beyond_the_image_needs_no_huge_buffer) {
    net n = net_begin(0);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 4, 4, 3));
    int32_t filter = net_weights(&n, FERRY_SHAPE(5, 3, 3, 3), 1);
    net_expect(&n,
               ferry_builder_apply(n.builder, FERRY_OP_CONV_2D, FERRY_LIST(x, filter),
                                   FERRY_PARAMS(.dilation_h = 1000000, .dilation_w = 1000000)),
               NULL);
}

/* Every way in which the channels can end in a panel, after runs of odd and even length. */
TEST_LOOP(any_number_of_channels_is_right, 34) {
    net n = net_begin(iteration);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 5, 7, iteration % 3 ? 12 : 3));
    int32_t channels = 4 * iteration + net_pick(&n, 1, 4);
    net_expect(&n, net_conv(&n, x, channels, 3, 2, FERRY_ACTIVATION_RELU6), "conv_direct");
}

/* Long enough for each worker's share to be several pieces: of pixels, panels, tiles and lines. */
TEST_LOOP(a_long_layer_is_right_whoever_takes_its_pieces, 6) {
    static const struct {
        int32_t batch, height, depth, channels, side;
    } cases[] = {{1, 41, 70, 60, 1},  {1, 5, 500, 530, 1}, {1, 31, 32, 48, 3},
                 {1, 4, 128, 260, 3}, {1, 40, 16, 96, 0},  {3, 21, 16, 80, 0}};
    net n = net_begin(iteration);
    int32_t height = cases[iteration].height, depth = cases[iteration].depth;
    int32_t side = cases[iteration].side;
    int32_t y = net_input(&n, FERRY_SHAPE(cases[iteration].batch, height, height + 1, depth));
    y = net_conv(&n, y, cases[iteration].channels, side ? side : 1, 1, FERRY_ACTIVATION_RELU);
    if (!side)
        y = net_conv(&n, net_depthwise(&n, y, 3, 1, FERRY_ACTIVATION_RELU), depth, 1, 1,
                     FERRY_ACTIVATION_NONE);
    net_expect(&n, y, NULL);
}
