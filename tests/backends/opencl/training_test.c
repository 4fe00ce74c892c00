/* Backward kernels, losses and appliers, against the train backend. */
#include "backends/opencl/quantized.h"
#include "ferry/train.h"

#include <math.h>

static ferry_session *open_training(const ferry_model *model, const char *backends,
                                    const ferry_training *training) {
    ferry_options options = opencl_options(backends, NULL);
    ferry_session *session = NULL;
    ASSERT_OK(ferry_session_create_for_training(model, &options, training, &session, &test_error));
    set_random_inputs(session, 1);
    for (int32_t i = 0; i < ferry_session_output_count(session); i++) {
        const ferry_tensor *result = ferry_session_output(session, i);
        size_t count = ferry_tensor_elements(result);
        float *target = test_allocate(count * sizeof *target);
        random_floats(&(test_random){(uint64_t)i}, target, count, 0, 1);
        ASSERT_OK(ferry_session_set_target(session, i, FERRY_FLOAT32, target,
                                           count * sizeof *target, &test_error));
    }
    return session;
}

static float *read_weight(ferry_session *session, int32_t index) {
    size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, index));
    float *values = test_allocate(bytes);
    ASSERT_OK(ferry_session_read_weight(session, index, values, bytes, &test_error));
    return values;
}

/* Compares how far each weight moves, which a small gradient would hide in the weight itself. */
static void expect_same_training(sketch *g, ferry_training training, int steps) {
    ferry_model *model = finish_model(g->builder, FERRY_NO_TENSOR);
    ferry_session *sessions[] = {open_training(model, "opencl", &training),
                                 open_training(model, "cpu", &training)};
    int32_t count = ferry_session_weight_count(sessions[0]);
    float **starts = test_allocate(count * sizeof *starts);
    for (int32_t i = 0; i < count; i++)
        starts[i] = read_weight(sessions[0], i);
    expect_all_on(sessions[0], "opencl");
    for (int step = 0; step < steps; step++) {
        float losses[2];
        for (int i = 0; i < 2; i++)
            ASSERT_OK(ferry_session_train_step(sessions[i], &losses[i], &test_error));
        ASSERT_CLOSE(&losses[0], &losses[1], 1, 1e-4);
    }
    for (int32_t i = 0; i < count; i++) {
        float *got = read_weight(sessions[0], i), *expected = read_weight(sessions[1], i);
        size_t elements = ferry_tensor_elements(ferry_session_weight(sessions[0], i));
        for (size_t k = 0; k < elements; k++) {
            got[k] -= starts[i][k];
            expected[k] -= starts[i][k];
        }
        ASSERT_CLOSE(got, expected, elements, 2e-3);
    }
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

static void expect_same_gradients(sketch *g) {
    expect_same_training(g, FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 10), 1);
}

/* An image whose derivative shows in a weight's gradient. */
static int32_t trained_image(sketch *g, int32_t height, int32_t width, int32_t channels) {
    return convolve(g, input(g, FERRY_SHAPE(2, height, width, 2)), channels, 1, 1);
}

TEST_LOOP(window_gradients_match_at_random_shapes, 5) {
    static const ferry_operator_type types[] = {FERRY_OP_CONV_2D, FERRY_OP_DEPTHWISE_CONV_2D,
                                                FERRY_OP_TRANSPOSE_CONV, FERRY_OP_MAX_POOL_2D,
                                                FERRY_OP_AVERAGE_POOL_2D};
    sketch g = start_sketch(iteration + 20);
    for (int32_t i = 0; i < 2; i++) {
        int32_t x = trained_image(&g, 4 + i, 7 - 2 * i, 3 + i);
        output(&g, random_window(&g, types[iteration], x));
        output(&g, random_window(&g, types[iteration], x));
    }
    expect_same_gradients(&g);
}

TEST(elementwise_gradients_match) {
    static const ferry_operator_type unary[] = {
        FERRY_OP_SQRT, FERRY_OP_RSQRT, FERRY_OP_LOG,      FERRY_OP_TANH,       FERRY_OP_RELU,
        FERRY_OP_GELU, FERRY_OP_RELU6, FERRY_OP_LOGISTIC, FERRY_OP_HARD_SWISH, FERRY_OP_LEAKY_RELU};
    static const ferry_operator_type binary[] = {FERRY_OP_ADD, FERRY_OP_SUB, FERRY_OP_MUL,
                                                 FERRY_OP_DIV, FERRY_OP_SQUARED_DIFFERENCE};
    sketch g = start_sketch(1);
    int32_t x = trained_image(&g, 2, 3, 4), positive = APPLY(&g, EXP, OF(x), 0);
    for (size_t i = 0; i < sizeof unary / sizeof *unary; i++)
        output(&g, ferry_builder_apply(g.builder, unary[i], OF(i < 3 ? positive : x),
                                       FERRY_PARAMS(.alpha = 0.2F)));
    int32_t narrow = APPLY(&g, EXP, OF(trained_image(&g, 1, 3, 1)), 0);
    for (size_t i = 0; i < sizeof binary / sizeof *binary; i++)
        output(&g, ferry_builder_apply(g.builder, binary[i], OF(x, narrow), NULL));
    output(&g, APPLY(&g, MUL, OF(x, x), .activation = FERRY_ACTIVATION_RELU_N1_TO_1));
    output(&g, APPLY(&g, GELU, OF(x), .approximate = true));
    output(&g, APPLY(&g, PRELU, OF(x, narrow), 0));
    expect_same_gradients(&g);
}

TEST(gradients_of_moves_and_reductions_match) {
    sketch g = start_sketch(2);
    int32_t x = trained_image(&g, 2, 3, 4);
    output(&g, APPLY(&g, RESHAPE, OF(x, INTEGERS(&g, 2, 4, 2, 3)), 0));
    output(&g, APPLY(&g, TRANSPOSE, OF(x, INTEGERS(&g, 0, 3, 1, 2)), 0));
    output(&g, APPLY(&g, SLICE, OF(x, INTEGERS(&g, 0, 1, 1, 0), INTEGERS(&g, 2, 1, 2, 3)), 0));
    output(&g, APPLY(&g, PAD, OF(x, margins(&g, 4, (int32_t[]){0, 0, 1, 0, 0, 2, 1, 1})), 0));
    output(&g, APPLY(&g, CONCATENATION, OF(x, x), .axis = 3));
    output(&g, APPLY(&g, SPLIT, OF(INTEGERS(&g, 3), x), .count = 2) + 1);
    output(&g, APPLY(&g, MEAN, OF(x, INTEGERS(&g, 1, 2)), 0));
    output(&g, APPLY(&g, SUM, OF(x, INTEGERS(&g, 3)), .keep_dims = true));
    output(&g, APPLY(&g, SOFTMAX, OF(x), .beta = 2));
    output(&g, APPLY(&g, BATCH_MATMUL, OF(x, trained_image(&g, 1, 5, 4)), .adjoint_y = true));
    expect_same_gradients(&g);
}

static int32_t trained_heads(sketch *g, int32_t heads, int32_t rows) {
    int32_t x =
        APPLY(g, FULLY_CONNECTED,
              OF(input(g, FERRY_SHAPE(2, heads * rows, 2)), weight(g, FERRY_SHAPE(8, 2))), 0);
    /* Without it, the keys' bias would have no gradient. */
    x = APPLY(g, TANH, OF(x), 0);
    return APPLY(g, RESHAPE, OF(x, INTEGERS(g, 2, heads, rows, 8)), 0);
}

TEST(gradients_pass_through_a_transformer_with_narrow_weights) {
    sketch g = start_sketch(6);
    int32_t q = APPLY(&g, RMS_NORM, OF(trained_heads(&g, 2, 5), weight(&g, FERRY_SHAPE(8))),
                      .epsilon = 0.1F);
    q = APPLY(&g, ROPE, OF(q, input(&g, FERRY_SHAPE(5, 8)), input(&g, FERRY_SHAPE(5, 8))), 0);
    int32_t seen = typed_input(&g, FERRY_BOOL, FERRY_SHAPE(5, 6));
    int32_t x = APPLY(&g, DOT_PRODUCT_ATTENTION,
                      OF(q, trained_heads(&g, 1, 6), trained_heads(&g, 1, 6), seen), .alpha = 4,
                      .beta = 1, .bias = -1e38F);
    x = APPLY(&g, GLU, OF(x, q), 0);
    output(&g, APPLY(&g, FULLY_CONNECTED, OF(x, block_weights(&g, FERRY_INT4, 3, 8, 8)), 0));
    expect_same_gradients(&g);
}

static void add_classifier(sketch *g) {
    int32_t hidden =
        APPLY(g, FULLY_CONNECTED, OF(trained_image(g, 3, 3, 2), weight(g, FERRY_SHAPE(19, 18))),
              .activation = FERRY_ACTIVATION_RELU);
    int32_t logits = APPLY(g, FULLY_CONNECTED, OF(hidden, weight(g, FERRY_SHAPE(5, 19))), 0);
    output(g, APPLY(g, SOFTMAX, OF(logits), 0));
}

TEST_LOOP(optimizers_follow_cross_entropy_alike, 2) {
    sketch g = start_sketch(3);
    add_classifier(&g);
    expect_same_training(
        &g,
        FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .learning_rate = 0.05F,
                       .optimizer = iteration ? FERRY_OPTIMIZER_ADAM : FERRY_OPTIMIZER_SGD,
                       .momentum = iteration ? 0 : 0.9F),
        3);
}

TEST(binary_cross_entropy_trains_alike) {
    sketch g = start_sketch(5);
    output(&g, APPLY(&g, LOGISTIC, OF(trained_image(&g, 3, 5, 2)), 0));
    expect_same_training(&g, FERRY_TRAINING(.loss = FERRY_LOSS_BCE, .learning_rate = 10), 2);
}

TEST(a_bad_label_or_input_changes_no_weight) {
    sketch g = start_sketch(4);
    add_classifier(&g);
    ferry_model *model = finish_model(g.builder, FERRY_NO_TENSOR);
    ferry_session *session =
        open_training(model, "opencl", &FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    const float *before = read_weight(session, 0);
    int32_t labels[] = {1, 5};
    float loss, pixels[36] = {NAN};
    ASSERT_OK(
        ferry_session_set_target(session, 0, FERRY_INT32, labels, sizeof labels, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, &loss, &test_error), FERRY_BAD_DATA, "class");
    labels[1] = 4;
    ASSERT_OK(ferry_session_set_input(session, 0, pixels, sizeof pixels, &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, &loss, &test_error), FERRY_NOT_FINITE,
                 "holds a NaN");
    ck_assert_mem_eq(read_weight(session, 0), before,
                     ferry_tensor_bytes(ferry_session_weight(session, 0)));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
