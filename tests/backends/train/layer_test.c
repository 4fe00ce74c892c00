#include "gradient_check.h"

/* Few channels, ragged vectors, whole vectors and several panels. */
static int32_t pick_channels(trial *t) {
    static const int32_t counts[] = {1, 3, 5, 8, 16, 19, 32, 48, 70};
    return counts[pick(t, 0, 8)];
}

/* Keeps the outputs near 1, where activations are neither flat nor far from their kinks. */
static int32_t filter(trial *t, ferry_shape shape, int32_t depth) {
    float bound = 1.5F / __builtin_sqrtf((float)depth);
    return variable_between(t, shape, -bound, bound);
}

static int32_t bias(trial *t, int32_t channels) {
    return variable(t, FERRY_SHAPE(channels));
}

static ferry_params pick_window(trial *t, bool dilates) {
    return (ferry_params){.size = sizeof(ferry_params),
                          .activation = pick_activation(t),
                          .padding = (ferry_padding)pick(t, 0, 1),
                          .stride_h = pick(t, 1, 3),
                          .stride_w = pick(t, 1, 3),
                          .dilation_h = dilates ? pick(t, 1, 2) : 1,
                          .dilation_w = dilates ? pick(t, 1, 2) : 1,
                          .filter_h = pick(t, 1, 4),
                          .filter_w = pick(t, 1, 4)};
}

/* Under SAME padding, it may be smaller than the window. */
static int32_t image_for(trial *t, const ferry_params *window, int32_t channels) {
    bool valid = window->padding == FERRY_PADDING_VALID;
    int32_t batch = pick(t, 1, 6);
    int32_t height = pick(t, 1, 9) + valid * (window->filter_h - 1) * window->dilation_h;
    int32_t width = pick(t, 1, 11) + valid * (window->filter_w - 1) * window->dilation_w;
    return variable(t, FERRY_SHAPE(batch, height, width, channels));
}

static void check_convolution(trial *t, int32_t x, ferry_params window, int32_t inputs,
                              int32_t outputs) {
    int32_t w = filter(t, FERRY_SHAPE(outputs, window.filter_h, window.filter_w, inputs),
                       window.filter_h * window.filter_w * inputs);
    check_operator(t, FERRY_OP_CONV_2D, FERRY_LIST(x, w, bias(t, outputs)), &window);
}

static ferry_params square_window(trial *t, int32_t side, int32_t stride) {
    ferry_params window = pick_window(t, false);
    window.filter_h = window.filter_w = side;
    window.stride_h = window.stride_w = stride;
    return window;
}

TEST_LOOP(convolution_derivatives_match_differences, 5 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = pick_window(&t, true);
    int32_t groups = iteration % 5 == 4 ? pick(&t, 2, 3) : 1, inputs = pick_channels(&t);
    int32_t x = image_for(&t, &window, inputs * groups);
    check_convolution(&t, x, window, inputs, pick_channels(&t) * groups);
}

TEST_LOOP(three_by_three_derivatives_match_differences, 3 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = square_window(&t, 3, 1);
    int32_t inputs = 8 * pick(&t, 2, 9), batch = pick(&t, 1, 6), height = pick(&t, 6, 17);
    int32_t x = variable(&t, FERRY_SHAPE(batch, height, pick(&t, 6, 17), inputs));
    check_convolution(&t, x, window, inputs, 8 * pick(&t, 2, 5));
}

TEST_LOOP(a_first_layer_gives_only_its_gradients, 3 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = iteration % 4 ? pick_window(&t, true) : square_window(&t, 3, 1);
    int32_t inputs = iteration % 4 ? pick(&t, 1, 4) : 32;
    int32_t x = random_constant(t.builder, &t.random, "x", FERRY_SHAPE(6, 13, 17, inputs), 1);
    check_convolution(&t, x, window, inputs, pick_channels(&t));
}

TEST_LOOP(a_frozen_layer_passes_its_derivative, 2 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = square_window(&t, 1 + 2 * pick(&t, 0, 1), 1);
    bool depthwise = iteration >= EVERY_SETTING;
    int32_t x = variable(&t, FERRY_SHAPE(3, 12, 12, 32)), side = window.filter_h;
    int32_t w = random_constant(t.builder, &t.random, "w",
                                FERRY_SHAPE(depthwise ? 1 : 32, side, side, 32), 0.2F);
    check_operator(&t, depthwise ? FERRY_OP_DEPTHWISE_CONV_2D : FERRY_OP_CONV_2D,
                   FERRY_LIST(x, w, bias(&t, 32)), &window);
}

TEST_LOOP(depthwise_derivatives_match_differences, 5 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = iteration % 5 < 2
                              ? square_window(&t, 3 + 2 * pick(&t, 0, 1), pick(&t, 1, 2))
                              : pick_window(&t, true);
    int32_t inputs = pick_channels(&t), outputs = inputs * (iteration % 5 == 4 ? 3 : 1);
    int32_t x = image_for(&t, &window, inputs);
    int32_t w = filter(&t, FERRY_SHAPE(1, window.filter_h, window.filter_w, outputs), 9);
    check_operator(&t, FERRY_OP_DEPTHWISE_CONV_2D, FERRY_LIST(x, w, bias(&t, outputs)), &window);
}

TEST_LOOP(narrow_depthwise_derivatives_match_differences, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = square_window(&t, 3, 1);
    int32_t channels = 1 << pick(&t, 0, 3);
    int32_t x = variable(&t, FERRY_SHAPE(6, 20, 4 * pick(&t, 3, 8), channels));
    int32_t w = filter(&t, FERRY_SHAPE(1, 3, 3, channels), 9);
    check_operator(&t, FERRY_OP_DEPTHWISE_CONV_2D, FERRY_LIST(x, w, bias(&t, channels)), &window);
}

TEST_LOOP(transposed_convolution_derivatives_match_differences, 3 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_params window = pick_window(&t, false);
    int32_t inputs = pick_channels(&t), outputs = pick_channels(&t);
    int32_t x = image_for(&t, &window, inputs);
    const int32_t *dims = ferry_builder_get(t.builder, x)->shape.dims;
    bool valid = window.padding == FERRY_PADDING_VALID;
    int32_t height = (dims[1] - 1) * window.stride_h + (valid ? window.filter_h : window.stride_h);
    int32_t width = (dims[2] - 1) * window.stride_w + (valid ? window.filter_w : window.stride_w);
    int32_t shape = ferry_builder_integers(t.builder, FERRY_LIST(dims[0], height, width, outputs));
    int32_t w =
        filter(&t, FERRY_SHAPE(outputs, window.filter_h, window.filter_w, inputs), 4 * inputs);
    check_operator(&t, FERRY_OP_TRANSPOSE_CONV, FERRY_LIST(shape, w, x, bias(&t, outputs)),
                   &window);
}

static void check_fully_connected(trial *t, int32_t rows, int32_t inputs, int32_t outputs) {
    int32_t x = variable(t, FERRY_SHAPE(rows, inputs));
    int32_t w = filter(t, FERRY_SHAPE(outputs, inputs), inputs);
    check_operator(t, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w, bias(t, outputs)),
                   FERRY_PARAMS(.activation = pick_activation(t)));
}

TEST_LOOP(fully_connected_derivatives_match_differences, 3 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t rows = pick(&t, 1, iteration % 5 ? 40 : 900), inputs = pick_channels(&t);
    check_fully_connected(&t, rows, inputs, pick_channels(&t));
}

TEST_LOOP(wide_layers_are_cut_into_blocks, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t rows = pick(&t, 20, 150), inputs = pick(&t, 250, 400);
    check_fully_connected(&t, rows, inputs, pick(&t, 120, 420));
}

TEST_LOOP(a_tensor_times_itself_gets_both_derivatives, 6) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, FERRY_SHAPE(9, 21));
    check_operator(&t, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, x), NULL);
}

static int32_t matrices(trial *t, int32_t rows, int32_t columns, bool adjoint) {
    ferry_shape shape = {pick(t, 2, 4), {0}};
    for (int32_t axis = 0; axis < shape.rank - 2; axis++)
        shape.dims[axis] = pick(t, 0, 2) ? shape.rank - axis - 1 : 1;
    shape.dims[shape.rank - 2] = adjoint ? columns : rows;
    shape.dims[shape.rank - 1] = adjoint ? rows : columns;
    return variable(t, shape);
}

TEST_LOOP(batch_matmul_derivatives_match_differences, 4 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    bool adjoint_x = iteration / EVERY_SETTING % 2, adjoint_y = iteration / EVERY_SETTING / 2;
    int32_t depth = pick_channels(&t), a = matrices(&t, pick_channels(&t), depth, adjoint_x);
    int32_t b = matrices(&t, depth, pick_channels(&t), adjoint_y);
    check_operator(&t, FERRY_OP_BATCH_MATMUL, FERRY_LIST(a, b),
                   FERRY_PARAMS(.adjoint_x = adjoint_x, .adjoint_y = adjoint_y));
}

TEST_LOOP(pool_derivatives_match_differences, 4 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    bool maximum = iteration / EVERY_SETTING % 2;
    int32_t side = pick(&t, 2, 3);
    ferry_params window =
        iteration < 2 * EVERY_SETTING ? pick_window(&t, false) : square_window(&t, side, side);
    t.has_kinks |= maximum;
    int32_t x = image_for(&t, &window, pick_channels(&t));
    check_operator(&t, maximum ? FERRY_OP_MAX_POOL_2D : FERRY_OP_AVERAGE_POOL_2D, FERRY_LIST(x),
                   &window);
}

TEST_LOOP(a_tie_in_a_max_pool_goes_to_the_first_place, 6) {
    trial t = begin_trial(iteration);
    int32_t x = variable_of(&t, FERRY_SHAPE(1, 2, 5, 1), (float[]){1, 3, 0, 0, 9, 3, 2, 0, 0, 9});
    const ferry_params *window = FERRY_PARAMS(.padding = FERRY_PADDING_VALID, .stride_h = 2,
                                              .stride_w = 2, .filter_h = 2, .filter_w = 2);
    expect_gradient_of_sum(
        &t, ferry_builder_apply(t.builder, FERRY_OP_MAX_POOL_2D, FERRY_LIST(x), window),
        (float[]){0, 1, 1, 0, 0, 0, 0, 0, 0, 0});
}
