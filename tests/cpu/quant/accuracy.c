/* Quantised results against real arithmetic, rather than against the reference kernels. */
#include "graph.h"

#include <math.h>

static ferry_session *run_on(const ferry_model *model, const char *backend, const void *input) {
    ferry_options options = test_options(backend);
    ferry_session *session = open_session(model, &options);
    size_t bytes = ferry_tensor_bytes(ferry_session_input(session, 0));
    ASSERT_OK(ferry_session_set_input(session, 0, input, bytes, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    return session;
}

static double stored_at(ferry_type type, const void *values, size_t index) {
    return type == FERRY_INT16  ? ((const int16_t *)values)[index]
           : type == FERRY_INT8 ? ((const int8_t *)values)[index]
                                : ((const uint8_t *)values)[index];
}

/* A long line of noise shows any drift in the positions. */
TEST_LOOP(a_bilinear_resize_is_the_nearest_step_to_the_true_value, 36) {
    static const scheme schemes[] = {INT8_PER_TENSOR, LEGACY_UINT8, INT16_BY_8};
    graph g = graph_begin(iteration, schemes[iteration % 3]);
    const int32_t mode = iteration / 3 % 3, from = pick(&g, 30, 900), to = pick(&g, 30, 2000);
    const bool down = iteration / 9 % 2;
    int32_t x = graph_input(&g, down ? FERRY_SHAPE(1, from, 1, 1) : FERRY_SHAPE(1, 1, from, 1));
    int32_t size = ferry_builder_integers(g.builder, FERRY_LIST(down ? to : 1, down ? 1 : to));
    ferry_model *model = finish_model(
        g.builder, ferry_builder_apply(
                       g.builder, FERRY_OP_RESIZE_BILINEAR, FERRY_LIST(x, size),
                       FERRY_PARAMS(.align_corners = mode == 1, .half_pixel_centers = mode == 2)));
    uint16_t *input = test_allocate((size_t)from * sizeof *input);
    for (int32_t i = 0; i < from; i++)
        input[i] = (uint16_t)random_bits(&g.random);
    ferry_session *session = run_on(model, iteration < 18 ? "cpu" : "builtin", input);
    ferry_type type = ferry_session_output(session, 0)->type;
    for (int32_t i = 0; i < to; i++) {
        double place = mode == 0   ? (double)i * from / to
                       : mode == 1 ? (double)i * (from - 1) / (to - 1)
                                   : (i + 0.5) * from / to - 0.5;
        place = fmin(fmax(place, 0), from - 1);
        double low = stored_at(type, input, (size_t)place);
        double high = stored_at(type, input, (size_t)ceil(place));
        ck_assert_double_eq_tol(stored_at(type, ferry_session_output_data(session, 0), (size_t)i),
                                low + (high - low) * (place - floor(place)), 0.52);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

enum { SIDE = 70, SAMPLES = 3, VALUES = SAMPLES * SIDE };

/* A dynamic-range layer that only rounds its input. The file asks for a symmetric grid. */
static ferry_model *identity_layer(ferry_operator_type type) {
    const bool depthwise = type == FERRY_OP_DEPTHWISE_CONV_2D;
    const bool matrix = type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_BATCH_MATMUL;
    int8_t *weights = test_allocate((size_t)SIDE * SIDE);
    for (size_t i = 0; i < SIDE; i++)
        weights[depthwise ? i : i * SIDE + i] = 1;
    graph g = graph_begin(0, DYNAMIC_INT8);
    /* The samples of a pointwise convolution are pixels of one image. */
    ferry_shape image =
        depthwise ? FERRY_SHAPE(SAMPLES, 1, 1, SIDE) : FERRY_SHAPE(1, 1, SAMPLES, SIDE);
    int32_t x = graph_input(&g, matrix ? FERRY_SHAPE(SAMPLES, SIDE) : image);
    ferry_shape shape =
        matrix ? FERRY_SHAPE(SIDE, SIDE) : FERRY_SHAPE(depthwise ? 1 : SIDE, 1, 1, SIDE);
    int32_t filter = ferry_builder_constant(g.builder, "", FERRY_INT8, shape, weights);
    ferry_builder_quantize(g.builder, filter,
                           (ferry_quantization){1, 0, &(float){1}, &(int32_t){0}});
    return finish_model(g.builder, ferry_builder_apply(g.builder, type, FERRY_LIST(x, filter),
                                                       FERRY_PARAMS(.stride_h = 1, .stride_w = 1)));
}

/* The first sample is one-sided, and the others each have a value that no grid holds. */
TEST_LOOP(dynamic_range_spends_all_its_steps_and_hides_no_nan, 8) {
    static const ferry_operator_type types[] = {FERRY_OP_FULLY_CONNECTED, FERRY_OP_BATCH_MATMUL,
                                                FERRY_OP_CONV_2D, FERRY_OP_DEPTHWISE_CONV_2D};
    ferry_model *model = identity_layer(types[iteration % 4]);
    test_random random = {(uint64_t)iteration};
    float input[VALUES];
    random_floats(&random, input, VALUES, 0, 255);
    input[0] = 255;
    input[SIDE + random_between(&random, 0, SIDE - 1)] = NAN;
    input[VALUES - 1] = -INFINITY;
    ferry_session *session = run_on(model, iteration < 4 ? "cpu" : "builtin", input);
    const float *output = ferry_session_output_data(session, 0);
    for (size_t i = 0; i < VALUES; i++)
        ck_assert(i < SIDE ? fabsf(output[i] - input[i]) <= 0.5F : isnan(output[i]));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
