/* Forward kernels against the reference. A model holds many cases, since sessions start slowly. */
#include "backends/opencl/harness.h"

#define TOLERANCE 1e-4

static const ferry_operator_type windows[] = {FERRY_OP_CONV_2D, FERRY_OP_DEPTHWISE_CONV_2D,
                                              FERRY_OP_TRANSPOSE_CONV, FERRY_OP_MAX_POOL_2D,
                                              FERRY_OP_AVERAGE_POOL_2D};

TEST_LOOP(windows_match_at_random_shapes, 5) {
    sketch g = start_sketch(iteration);
    for (int i = 0; i < (windows[iteration] == FERRY_OP_TRANSPOSE_CONV ? 5 : 12); i++) {
        ferry_shape shape = FERRY_SHAPE(1 + i % 2, 1 + i * 5 % 9, 1 + i * 11 % 37, 1 + i % 6);
        output(&g, random_window(&g, windows[iteration], input(&g, shape)));
    }
    expect_right(&g, NULL, TOLERANCE);
}

TEST(products_span_several_tiles_and_slices_of_the_depth) {
    sketch g = start_sketch(1);
    output(&g, convolve(&g, input(&g, FERRY_SHAPE(1, 5, 7, 3)), 270, 1, 1));
    output(&g, convolve(&g, input(&g, FERRY_SHAPE(1, 3, 2, 240)), 5, 3, 1));
    output(&g, convolve(&g, input(&g, FERRY_SHAPE(2, 1, 1, 37)), 9, 1, 1));
    expect_right(&g, NULL, TOLERANCE);
}

/* A GPU's own division and root may fall just short. */
TEST(whole_quotients_and_roots_are_exact) {
    enum { COUNT = 120 };
    sketch g = start_sketch(1);
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(i + 1);
    int32_t numbers =
        ferry_builder_constant(g.builder, "numbers", FERRY_FLOAT32, FERRY_SHAPE(COUNT), values);
    int32_t whole =
        APPLY(&g, CEIL, OF(APPLY(&g, MUL, OF(input(&g, FERRY_SHAPE(COUNT)), numbers), 0)), 0);
    int32_t product = APPLY(&g, MUL, OF(whole, numbers), 0);
    output(&g, APPLY(&g, DIV, OF(product, numbers), 0));
    output(&g, APPLY(&g, SQRT, OF(APPLY(&g, SQUARE, OF(whole), 0)), 0));
    expect_right(&g, "opencl.kernels=gpu", 0);
}

TEST(fully_connected_reads_images_in_the_models_order) {
    sketch g = start_sketch(2);
    int32_t image = input(&g, FERRY_SHAPE(2, 3, 5, 4));
    for (int32_t depth = 4, i = 0; i < 3; depth *= i++ ? 3 : 5)
        output(&g, APPLY(&g, FULLY_CONNECTED,
                         OF(image, weight(&g, FERRY_SHAPE(7, depth)), weight(&g, FERRY_SHAPE(7))),
                         .keep_dims = depth == 4));
    output(&g, APPLY(&g, FULLY_CONNECTED,
                     OF(input(&g, FERRY_SHAPE(1, 133)), weight(&g, FERRY_SHAPE(9, 133))), 0));
    expect_right(&g, NULL, TOLERANCE);
}

TEST(batch_matmul_broadcasts_and_transposes) {
    sketch g = start_sketch(3);
    for (int i = 0; i < 4; i++) {
        int32_t x = input(&g, i & 1 ? FERRY_SHAPE(2, 1, 6, 5) : FERRY_SHAPE(2, 1, 5, 6));
        int32_t y = input(&g, i & 2 ? FERRY_SHAPE(3, 7, 6) : FERRY_SHAPE(3, 6, 7));
        output(&g, APPLY(&g, BATCH_MATMUL, OF(x, y), .adjoint_x = i & 1, .adjoint_y = i & 2));
    }
    expect_right(&g, NULL, TOLERANCE);
}

TEST(elementwise_functions_broadcast_in_the_models_order) {
    static const ferry_operator_type unary[] = {
        FERRY_OP_ABS,  FERRY_OP_NEG,      FERRY_OP_SQUARE,     FERRY_OP_SQRT,  FERRY_OP_RSQRT,
        FERRY_OP_EXP,  FERRY_OP_LOG,      FERRY_OP_FLOOR,      FERRY_OP_CEIL,  FERRY_OP_ROUND,
        FERRY_OP_TANH, FERRY_OP_LOGISTIC, FERRY_OP_HARD_SWISH, FERRY_OP_RELU6, FERRY_OP_RELU,
        FERRY_OP_ELU,  FERRY_OP_GELU,     FERRY_OP_LEAKY_RELU};
    static const ferry_operator_type binary[] = {
        FERRY_OP_ADD,     FERRY_OP_SUB,     FERRY_OP_MUL,   FERRY_OP_DIV,
        FERRY_OP_MAXIMUM, FERRY_OP_MINIMUM, FERRY_OP_PRELU, FERRY_OP_SQUARED_DIFFERENCE};
    sketch g = start_sketch(4);
    int32_t x = input(&g, FERRY_SHAPE(2, 3, 7, 5)), positive = APPLY(&g, EXP, OF(x), 0);
    for (size_t i = 0; i < sizeof unary / sizeof *unary; i++) {
        bool signs =
            unary[i] != FERRY_OP_SQRT && unary[i] != FERRY_OP_RSQRT && unary[i] != FERRY_OP_LOG;
        output(&g, ferry_builder_apply(g.builder, unary[i], OF(signs ? x : positive),
                                       FERRY_PARAMS(.alpha = 0.2F)));
    }
    const int32_t others[] = {weight(&g, FERRY_SHAPE(5)), input(&g, FERRY_SHAPE(2, 1, 7, 1)),
                              weight(&g, FERRY_SHAPE(1, 3, 7, 5)), input(&g, FERRY_SHAPE(3, 1, 5))};
    for (size_t i = 0; i < sizeof binary / sizeof *binary; i++)
        output(&g, ferry_builder_apply(g.builder, binary[i], OF(x, others[i % 4]), NULL));
    int32_t mask = ferry_builder_input(g.builder, "mask", FERRY_BOOL, FERRY_SHAPE(2, 1, 7, 5));
    output(&g, APPLY(&g, SELECT_V2, OF(mask, x, others[0]), 0));
    output(&g, APPLY(&g, GELU, OF(x), .approximate = true));
    expect_right(&g, NULL, TOLERANCE);
}

TEST(moves_follow_the_models_order) {
    sketch g = start_sketch(5);
    int32_t x = input(&g, FERRY_SHAPE(2, 4, 6, 4)), y = weight(&g, FERRY_SHAPE(2, 4, 6, 4));
    output(&g, APPLY(&g, RESHAPE, OF(x, INTEGERS(&g, 2, 96)), 0));
    output(&g, APPLY(&g, RESHAPE, OF(x, INTEGERS(&g, 2, 3, 8, 4)), 0));
    output(&g, APPLY(&g, RESHAPE, OF(x, INTEGERS(&g, 4, 2, 4, 6)), 0));
    output(&g, APPLY(&g, TRANSPOSE, OF(x, INTEGERS(&g, 2, 0, 3, 1)), 0));
    output(&g, APPLY(&g, REVERSE_V2, OF(x, INTEGERS(&g, 2)), 0));
    output(&g, APPLY(&g, STRIDED_SLICE,
                     OF(x, INTEGERS(&g, 1, 3, 1, 0), INTEGERS(&g, 2, 0, 6, 3),
                        INTEGERS(&g, 1, -2, 2, 1)),
                     .shrink_axis_mask = 1));
    output(&g, APPLY(&g, PADV2,
                     OF(x, margins(&g, 4, (int32_t[]){0, 1, 2, 0, 1, 1, 0, 3}),
                        weight(&g, FERRY_SHAPE(1))),
                     0));
    for (int32_t axis = 0; axis < 4; axis++) {
        output(&g, APPLY(&g, CONCATENATION, OF(x, y, x), .axis = axis));
        output(&g, APPLY(&g, PACK, OF(y, x), .axis = axis, .count = 2));
        output(&g, APPLY(&g, SPLIT, OF(INTEGERS(&g, axis), x), .count = 2) + 1);
    }
    output(&g, APPLY(&g, UNPACK, OF(x), .axis = 3, .count = 4) + 2);
    output(&g, APPLY(&g, SPACE_TO_DEPTH, OF(x), .block_size = 2));
    output(&g, APPLY(&g, DEPTH_TO_SPACE, OF(x), .block_size = 2));
    expect_right(&g, NULL, 0);
}

TEST(reductions_take_any_axes) {
    static const ferry_operator_type types[] = {FERRY_OP_MEAN, FERRY_OP_SUM, FERRY_OP_REDUCE_MAX,
                                                FERRY_OP_REDUCE_MIN};
    sketch g = start_sketch(6);
    int32_t x = input(&g, FERRY_SHAPE(2, 3, 7, 3));
    for (int32_t i = 0; i < 8; i++)
        output(&g,
               ferry_builder_apply(g.builder, types[i % 4], OF(x, INTEGERS(&g, i % 4, 1 + i / 3)),
                                   FERRY_PARAMS(.keep_dims = i % 3 == 0)));
    output(&g, APPLY(&g, REDUCE_PROD, OF(x, INTEGERS(&g, 1)), 0));
    output(&g, APPLY(&g, AVERAGE_POOL_2D, OF(x), .filter_h = 3, .filter_w = 7,
                     .padding = FERRY_PADDING_VALID));
    output(&g, APPLY(&g, SOFTMAX, OF(x), .beta = 0.5F));
    output(&g, APPLY(&g, LOG_SOFTMAX, OF(input(&g, FERRY_SHAPE(2, 301))), 0));
    expect_right(&g, NULL, TOLERANCE);
}

TEST(resizing_follows_each_convention) {
    sketch g = start_sketch(7);
    int32_t x = input(&g, FERRY_SHAPE(2, 4, 6, 3)), size = INTEGERS(&g, 7, 4);
    for (int i = 0; i < 6; i++)
        output(&g,
               ferry_builder_apply(
                   g.builder, i < 3 ? FERRY_OP_RESIZE_BILINEAR : FERRY_OP_RESIZE_NEAREST_NEIGHBOR,
                   OF(x, size),
                   FERRY_PARAMS(.align_corners = i % 3 == 1, .half_pixel_centers = i % 3 == 2)));
    expect_right(&g, NULL, TOLERANCE);
}

static void add_residual_block(sketch *g, bool taps_the_sum) {
    int32_t x = input(g, FERRY_SHAPE(1, 6, 6, 4));
    int32_t padded = APPLY(g, PAD, OF(x, margins(g, 4, (int32_t[]){0, 0, 1, 1, 2, 0, 0, 0})), 0);
    int32_t branch = APPLY(g, CONV_2D, OF(padded, weight(g, FERRY_SHAPE(4, 3, 3, 4))),
                           .padding = FERRY_PADDING_VALID);
    int32_t sum = APPLY(g, ADD, OF(convolve(g, x, 4, 1, 1), branch), 0);
    output(g, APPLY(g, HARD_SWISH, OF(sum), 0));
    if (taps_the_sum)
        output(g, sum);
}

static int count_steps(ferry_model *model, const char *settings) {
    ferry_options options = opencl_options("opencl", settings);
    ferry_session *session = open_session(model, &options);
    const ferry_plan_report *report = session_report(session);
    int steps = 0;
    for (int32_t i = 0; i < report->step_count; i++)
        steps += strcmp(report->steps[i]->backend, "opencl") == 0;
    expect_reference_results(model, &options, 1, TOLERANCE);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return steps;
}

/* A link with each kind of operand, on either side. */
static int32_t add_chain(sketch *g, int32_t x) {
    ferry_shape shape = shape_of(g, x);
    x = APPLY(g, MUL, OF(x, weight(g, FERRY_SHAPE(shape.dims[shape.rank - 1]))), 0);
    x = APPLY(g, SUB, OF(weight(g, FERRY_SCALAR), x), .activation = FERRY_ACTIVATION_RELU_N1_TO_1);
    x = APPLY(g, MAXIMUM, OF(x, input(g, shape)), 0);
    x = APPLY(g, LEAKY_RELU, OF(APPLY(g, NEG, OF(x), 0)), .alpha = 0.3F);
    return APPLY(g, TANH, OF(APPLY(g, MUL, OF(x, x), 0)), 0);
}

TEST(a_chain_of_elementwise_operators_joins_the_kernel_before_it) {
    sketch g = start_sketch(13);
    int32_t x = input(&g, FERRY_SHAPE(2, 3, 7, 5));
    output(&g, add_chain(&g, convolve(&g, x, 19, 3, 1)));
    output(&g, add_chain(&g, APPLY(&g, DEPTHWISE_CONV_2D,
                                   OF(x, weight(&g, FERRY_SHAPE(1, 3, 3, 5))), 0)));
    output(&g, add_chain(&g, APPLY(&g, ABS, OF(x), 0)));
    ck_assert_int_eq(count_steps(finish_model(g.builder, FERRY_NO_TENSOR), NULL), 3);
}

/* Whole fours of channels and ragged ones, from a buffer and through an image. */
TEST_LOOP(layers_match_with_channels_in_fours, 2) {
    sketch g = start_sketch(14);
    for (int i = 0; i < 6; i++) {
        ferry_shape shape = FERRY_SHAPE(1 + i % 2, 2 + i, 9 - i, iteration ? 4 << i % 2 : 1 + i);
        int32_t x = APPLY(&g, ABS, OF(input(&g, shape)), 0);
        output(&g, convolve(&g, x, 3 + 2 * i, 1 + i % 3, 1));
        output(&g, random_window(&g, FERRY_OP_CONV_2D, x));
        output(&g, random_window(&g, FERRY_OP_DEPTHWISE_CONV_2D, x));
        output(&g,
               random_window(&g, iteration ? FERRY_OP_MAX_POOL_2D : FERRY_OP_AVERAGE_POOL_2D, x));
        output(&g, APPLY(&g, RESIZE_BILINEAR, OF(x, INTEGERS(&g, 3, 4)), 0));
        output(&g, APPLY(&g, FULLY_CONNECTED, OF(x, weight(&g, FERRY_SHAPE(5, shape.dims[3]))), 0));
    }
    expect_right(&g,
                 iteration ? "opencl.layout=fours;opencl.storage=images" : "opencl.layout=fours",
                 TOLERANCE);
}

TEST(float16_arithmetic_does_not_overflow_between_its_terms) {
    enum { DEPTH = 40, UNITS = 4 };
    float weights[UNITS][DEPTH];
    for (int unit = 0; unit < UNITS; unit++)
        for (int i = 0; i < DEPTH; i++)
            weights[unit][i] = i < DEPTH / 2 ? 20000.0F : -19008.0F + 256.0F * (float)unit;
    sketch g = start_sketch(15);
    int32_t x = APPLY(&g, CEIL, OF(APPLY(&g, ABS, OF(input(&g, FERRY_SHAPE(6, DEPTH))), 0)), 0);
    int32_t filter =
        ferry_builder_constant(g.builder, "", FERRY_FLOAT32, FERRY_SHAPE(UNITS, DEPTH), weights);
    output(&g, APPLY(&g, FULLY_CONNECTED, OF(x, filter), 0));
    output(&g, convolve(&g, input(&g, FERRY_SHAPE(1, 3, 3, 38)), 6, 3, 1));
    expect_right(&g, "opencl.layout=fours;opencl.arithmetic=float16", 8e-3);
}

TEST(padding_addition_and_activation_join_their_convolution) {
    sketch g = start_sketch(8);
    add_residual_block(&g, false);
    ck_assert_int_eq(count_steps(finish_model(g.builder, FERRY_NO_TENSOR), NULL), 2);
}

TEST(a_tensor_that_others_read_is_not_fused_away) {
    sketch g = start_sketch(9);
    add_residual_block(&g, true);
    int32_t twice = convolve(&g, input(&g, FERRY_SHAPE(1, 3, 3, 2)), 3, 1, 1);
    output(&g, APPLY(&g, ADD, OF(twice, twice), 0));
    expect_right(&g, NULL, TOLERANCE);
}

TEST(float16_tensors_stay_close) {
    sketch g = start_sketch(10);
    int32_t x = convolve(&g, input(&g, FERRY_SHAPE(1, 5, 19, 3)), 6, 3, 1);
    output(&g, APPLY(&g, MUL, OF(x, weight(&g, FERRY_SHAPE(6))), 0));
    expect_right(&g, "opencl.precision=float16", 4e-3);
}

TEST(float16_keeps_a_mask_finite) {
    sketch g = start_sketch(11);
    float hidden[37];
    for (int i = 0; i < 37; i++)
        hidden[i] = i % 3 == 0;
    int32_t large =
        ferry_builder_constant(g.builder, "", FERRY_FLOAT32, FERRY_SCALAR, &(float){-1e9F});
    int32_t ones = ferry_builder_constant(g.builder, "", FERRY_FLOAT32, FERRY_SHAPE(37), hidden);
    int32_t x = input(&g, FERRY_SHAPE(3, 37));
    int32_t mask = APPLY(&g, MUL, OF(APPLY(&g, CEIL, OF(APPLY(&g, ABS, OF(x), 0)), 0), ones), 0);
    mask = APPLY(&g, MUL, OF(mask, large), 0);
    mask = APPLY(&g, ADD, OF(mask, mask), 0);
    /* An infinity would not survive this. */
    output(&g, APPLY(&g, SUB, OF(mask, mask), 0));
    output(&g, APPLY(&g, SOFTMAX, OF(APPLY(&g, ADD, OF(x, mask), 0)), .beta = 1));
    expect_right(&g, "opencl.precision=float16", 4e-3);
}

TEST(float16_carries_no_value_across_a_jump) {
    sketch g = start_sketch(13);
    /* Its values lie so close together that float16 would change some answers of each. */
    int32_t x = input(&g, FERRY_SHAPE(512, 1)), y = input(&g, FERRY_SHAPE(1, 512));
    output(&g, APPLY(&g, CAST, OF(APPLY(&g, EQUAL, OF(x, y), 0)), .out_type = FERRY_FLOAT32));
    output(&g, APPLY(&g, CAST, OF(APPLY(&g, LESS, OF(x, y), 0)), .out_type = FERRY_FLOAT32));
    int32_t many = input(&g, FERRY_SHAPE(1 << 16));
    output(&g, APPLY(&g, ROUND, OF(many), 0));
    int32_t whole = APPLY(&g, CAST, OF(many), .out_type = FERRY_INT32);
    output(&g, APPLY(&g, CAST, OF(whole), .out_type = FERRY_FLOAT32));
    expect_right(&g, "opencl.precision=float16", 0);
}

TEST(float16_keeps_the_angles_of_far_positions) {
    sketch g = start_sketch(14);
    int32_t x = input(&g, FERRY_SHAPE(1, 9, 16));
    int32_t near = APPLY(&g, CAST, OF(input(&g, FERRY_SHAPE(1, 9, 1))), .out_type = FERRY_INT32);
    int32_t far = APPLY(&g, ADD, OF(near, INTEGERS(&g, 5001)), 0);
    int32_t positions = APPLY(&g, CAST, OF(far), .out_type = FERRY_FLOAT32);
    int32_t angles = APPLY(&g, MUL, OF(positions, weight(&g, FERRY_SHAPE(8))), 0);
    angles = APPLY(&g, CONCATENATION, OF(angles, angles), .axis = 2);
    output(&g, APPLY(&g, MUL, OF(x, APPLY(&g, SIN, OF(angles), 0)), 0));
    output(&g, APPLY(&g, MUL, OF(x, APPLY(&g, COS, OF(angles), 0)), 0));
    expect_right(&g, "opencl.precision=float16", 4e-3);
}

TEST(maxima_and_minima_keep_a_nan) {
    sketch g = start_sketch(12);
    int32_t shift =
        ferry_builder_constant(g.builder, "", FERRY_FLOAT32, FERRY_SCALAR, &(float){0.9F});
    int32_t plain = input(&g, FERRY_SHAPE(1, 7, 19, 5));
    int32_t x = APPLY(&g, SQRT, OF(APPLY(&g, ADD, OF(plain, shift), 0)), 0);
    output(&g, APPLY(&g, MAXIMUM, OF(x, plain), 0));
    output(&g, APPLY(&g, MINIMUM, OF(x, plain), 0));
    output(&g, APPLY(&g, REDUCE_MAX, OF(x, INTEGERS(&g, 2)), 0));
    output(&g, APPLY(&g, REDUCE_MIN, OF(x, INTEGERS(&g, 1, 3)), 0));
    output(&g, APPLY(&g, MAX_POOL_2D, OF(x), .filter_h = 3, .filter_w = 3, .stride_h = 1,
                     .stride_w = 1));
    expect_right(&g, NULL, TOLERANCE);
}
