/* Kernels on integers, against the reference. */
#include "backends/opencl/quantized.h"

/* A rounded input may fall on the other side of a half than the reference's. */
#define TOLERANCE 5e-3

static const struct scheme {
    ferry_type values, weights, bias;
} schemes[] = {
    {FERRY_INT8, FERRY_INT8, FERRY_INT32},      {FERRY_UINT8, FERRY_UINT8, FERRY_INT32},
    {FERRY_INT8, FERRY_INT4, FERRY_INT32},      {FERRY_INT16, FERRY_INT8, FERRY_INT64},
    {FERRY_FLOAT32, FERRY_INT8, FERRY_FLOAT32},
};

static int32_t bias_for(sketch *g, const struct scheme *types, int32_t units) {
    if (types->bias == FERRY_FLOAT32)
        return weight(g, FERRY_SHAPE(units));
    void *values = test_allocate(units * sizeof(int64_t));
    for (int32_t i = 0; i < units; i++) {
        if (types->bias == FERRY_INT64)
            ((int64_t *)values)[i] = pick(g, -2000000, 2000000);
        else
            ((int32_t *)values)[i] = pick(g, -900, 900);
    }
    return ferry_builder_constant(g->builder, "bias", types->bias, FERRY_SHAPE(units), values);
}

static int32_t add_layer(sketch *g, const struct scheme *types, ferry_operator_type type, int32_t x,
                         ferry_shape filter, const ferry_params *params) {
    int32_t axis = type == FERRY_OP_DEPTHWISE_CONV_2D ? 3 : 0;
    int32_t weights = integer_weights(g, types->weights, filter, axis);
    int32_t bias = bias_for(g, types, filter.dims[axis]);
    return scaled(g, ferry_builder_apply(g->builder, type, OF(x, weights, bias), params), 3);
}

TEST_LOOP(layers_match_in_every_scheme, sizeof schemes / sizeof *schemes) {
    const struct scheme *types = &schemes[iteration];
    sketch g = start_sketch(iteration);
    int32_t odd = typed_input(&g, types->values, FERRY_SHAPE(2, 5, 4, 3));
    int32_t deep = typed_input(&g, types->values, FERRY_SHAPE(1, 2, 3, 36));
    const ferry_params *plain = FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU);
    const ferry_params *strided = FERRY_PARAMS(.stride_h = 2, .dilation_w = 2);
    output(&g, add_layer(&g, types, FERRY_OP_CONV_2D, odd, FERRY_SHAPE(5, 3, 2, 3), strided));
    output(&g, add_layer(&g, types, FERRY_OP_CONV_2D, deep, FERRY_SHAPE(6, 1, 1, 18), plain));
    output(&g, add_layer(&g, types, FERRY_OP_FULLY_CONNECTED, deep, FERRY_SHAPE(9, 72), plain));
    output(&g,
           add_layer(&g, types, FERRY_OP_DEPTHWISE_CONV_2D, odd, FERRY_SHAPE(1, 3, 2, 6), strided));
    output(&g,
           add_layer(&g, types, FERRY_OP_DEPTHWISE_CONV_2D, deep, FERRY_SHAPE(1, 2, 2, 36), plain));
    if (types->weights != FERRY_INT4) {
        int32_t filter = integer_weights(&g, types->weights, FERRY_SHAPE(2, 3, 2, 3), 0);
        output(&g, scaled(&g,
                          APPLY(&g, TRANSPOSE_CONV, OF(INTEGERS(&g, 2, 10, 12, 2), filter, odd),
                                .stride_h = 2, .stride_w = 3),
                          2));
    }
    expect_right(&g, NULL, TOLERANCE);
}

TEST(a_quantized_layer_takes_over_its_residual_and_multiplies_activations) {
    sketch g = start_sketch(1);
    int32_t x = typed_input(&g, FERRY_INT8, FERRY_SHAPE(2, 1, 5, 7));
    int32_t y = add_layer(&g, schemes, FERRY_OP_CONV_2D, x, FERRY_SHAPE(7, 1, 3, 7), NULL);
    output(&g, scaled(&g, APPLY(&g, ADD, OF(x, y), .activation = FERRY_ACTIVATION_RELU), 2));
    int32_t other = typed_input(&g, FERRY_INT8, FERRY_SHAPE(3, 6, 5));
    output(
        &g,
        scaled(&g, APPLY(&g, BATCH_MATMUL, OF(x, other), .adjoint_x = true, .adjoint_y = true), 2));
    expect_right(&g, NULL, 0);
}

TEST_LOOP(other_quantized_operators_match, 3) {
    static const ferry_type types[] = {FERRY_INT8, FERRY_UINT8, FERRY_INT16};
    sketch g = start_sketch(iteration);
    int32_t x = typed_input(&g, types[iteration], FERRY_SHAPE(1, 3, 4, 5));
    int32_t row = typed_input(&g, types[iteration], FERRY_SHAPE(4, 1));
    output(&g, scaled(&g, APPLY(&g, SUB, OF(x, row), 0), 1.5F));
    output(&g, scaled(&g, APPLY(&g, MUL, OF(x, row), .activation = FERRY_ACTIVATION_RELU), 1));
    output(&g, APPLY(&g, PAD, OF(x, margins(&g, 4, (int32_t[]){0, 0, 1, 0, 0, 2, 1, 1})), 0));
    output(&g, APPLY(&g, TRANSPOSE, OF(x, INTEGERS(&g, 0, 3, 1, 2)), 0));
    output(&g, scaled(&g, APPLY(&g, MEAN, OF(x, INTEGERS(&g, 1, 2)), 0), 0.5F));
    output(&g, APPLY(&g, AVERAGE_POOL_2D, OF(x), .filter_h = 2, .filter_w = 3));
    output(&g, scaled(&g, APPLY(&g, AVERAGE_POOL_2D, OF(x), .filter_h = 2, .filter_w = 2), 0.7F));
    output(&g, APPLY(&g, MAX_POOL_2D, OF(x), .filter_h = 2, .filter_w = 2, .stride_w = 2));
    output(&g, scaled(&g, APPLY(&g, SOFTMAX, OF(x), .beta = 3), 1));
    /* The reference takes long over a table of int16. */
    if (types[iteration] != FERRY_INT16)
        output(&g, scaled(&g, APPLY(&g, GELU, OF(x), 0), 1));
    expect_right(&g, NULL, 0);
}

TEST(positions_and_masks_are_computed_on_the_device) {
    sketch g = start_sketch(2);
    int32_t x = typed_input(&g, FERRY_INT32, FERRY_SHAPE(3, 1));
    int32_t apart = APPLY(&g, SUB, OF(x, INTEGERS(&g, 0, 2, 5, 1 << 30, -(1 << 25) - 1)), 0);
    int32_t divisors = INTEGERS(&g, 3, -2, 2, 7, 5);
    output(&g, APPLY(&g, FLOOR_MOD, OF(apart, divisors), 0));
    output(&g, APPLY(&g, FLOOR_DIV, OF(apart, divisors), 0));
    int32_t seen = APPLY(&g, LOGICAL_AND,
                         OF(APPLY(&g, GREATER, OF(apart, INTEGERS(&g, 0)), 0),
                            APPLY(&g, NOT_EQUAL, OF(x, INTEGERS(&g, 2)), 0)),
                         0);
    output(&g, APPLY(&g, SELECT_V2, OF(seen, apart, x), 0));
    output(&g, APPLY(&g, SIN, OF(APPLY(&g, CAST, OF(x), .out_type = FERRY_FLOAT32)), 0));
    output(&g, APPLY(&g, ONE_HOT,
                     OF(x, INTEGERS(&g, 4), weight(&g, FERRY_SCALAR), weight(&g, FERRY_SCALAR)),
                     .axis = 1));
    int32_t cache = typed_input(&g, FERRY_INT8, FERRY_SHAPE(6, 3));
    int32_t line = APPLY(&g, SLICE, OF(cache, INTEGERS(&g, 0, 0), INTEGERS(&g, 1, 3)), 0);
    output(&g, APPLY(&g, DYNAMIC_UPDATE_SLICE,
                     OF(cache, line, typed_input(&g, FERRY_INT32, FERRY_SHAPE(2))), 0));
    expect_right(&g, NULL, 1e-5);
}
