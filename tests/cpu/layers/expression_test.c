#include "harness.h"

static const ferry_operator_type unary_types[] = {
    FERRY_OP_RELU,     FERRY_OP_RELU6, FERRY_OP_RELU_N1_TO_1, FERRY_OP_RELU_0_TO_1,
    FERRY_OP_LOGISTIC, FERRY_OP_TANH,  FERRY_OP_ELU,          FERRY_OP_HARD_SWISH,
    FERRY_OP_GELU,     FERRY_OP_ABS,   FERRY_OP_NEG,          FERRY_OP_LEAKY_RELU,
    FERRY_OP_SIGN,     FERRY_OP_FLOOR, FERRY_OP_CEIL,         FERRY_OP_ROUND,
    FERRY_OP_SQUARE,   FERRY_OP_EXP,   FERRY_OP_SIN,          FERRY_OP_COS,
};

TEST_LOOP(unary_operators_match_the_reference, COUNT(unary_types)) {
    graph g = begin_graph(iteration);
    int32_t x = APPLY(&g, MUL, add_input(&g, FERRY_SHAPE(3, 1237)), add_scalar(&g, 8));
    const ferry_params *params = FERRY_PARAMS(.alpha = 0.3F);
    check_graph(&g, ferry_builder_apply(g.builder, unary_types[iteration], &x, 1, params),
                "elementwise");
}

TEST(roots_logarithms_and_powers_match_the_reference) {
    graph g = begin_graph(0);
    int32_t x = APPLY(&g, EXP, add_input(&g, FERRY_SHAPE(77)));
    ferry_builder_output(g.builder, APPLY(&g, SQRT, x));
    ferry_builder_output(g.builder, APPLY(&g, RSQRT, x));
    for (int32_t exponent = 1; exponent <= 4; exponent++)
        ferry_builder_output(g.builder, APPLY(&g, POW, x, add_scalar(&g, (float)exponent)));
    check_graph(&g, APPLY(&g, LOG, x), NULL);
}

static ferry_shape random_broadcast(graph *g, ferry_shape shape) {
    ferry_shape result = {.rank = between(g, 0, 2) ? shape.rank : between(g, 0, shape.rank)};
    for (int32_t axis = 0; axis < result.rank; axis++)
        result.dims[axis] = between(g, 0, 2) ? shape.dims[shape.rank - result.rank + axis] : 1;
    return result;
}

static const ferry_operator_type binary_types[] = {
    FERRY_OP_ADD,     FERRY_OP_SUB,           FERRY_OP_MUL,   FERRY_OP_DIV,
    FERRY_OP_MAXIMUM, FERRY_OP_MINIMUM,       FERRY_OP_PRELU, FERRY_OP_SQUARED_DIFFERENCE,
    FERRY_OP_ATAN2,   FERRY_OP_FLOOR_MOD,     FERRY_OP_LESS,  FERRY_OP_LESS_EQUAL,
    FERRY_OP_GREATER, FERRY_OP_GREATER_EQUAL, FERRY_OP_EQUAL, FERRY_OP_NOT_EQUAL,
};

TEST_LOOP(binary_operators_broadcast_both_inputs, 4 * COUNT(binary_types)) {
    graph g = begin_graph(iteration);
    ferry_shape shape = random_shape(&g, 5, 50000);
    int32_t inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = add_input(&g, random_broadcast(&g, shape));
    ferry_activation activation = iteration < 16 ? between(&g, 0, FERRY_ACTIVATION_TANH) : 0;
    check_graph(&g,
                ferry_builder_apply(g.builder, binary_types[iteration / 4], inputs, 2,
                                    FERRY_PARAMS(.activation = activation)),
                "elementwise");
}

TEST(masks_are_made_and_used_in_one_pass) {
    graph g = begin_graph(0);
    int32_t x = add_input(&g, FERRY_SHAPE(9, 70));
    int32_t allowed = add_typed_input(&g, FERRY_BOOL, FERRY_SHAPE(9, 1));
    int32_t bytes = APPLY_WITH(&g, CAST, FERRY_PARAMS(.out_type = FERRY_FLOAT32),
                               add_typed_input(&g, FERRY_UINT8, FERRY_SHAPE(9, 70)));
    int32_t positive = APPLY(&g, GREATER, x, add_scalar(&g, 0));
    int32_t chosen = APPLY(&g, LOGICAL_OR, positive, APPLY(&g, LOGICAL_NOT, allowed));
    check_graph(&g, APPLY(&g, SELECT_V2, chosen, x, bytes), "elementwise");
}

/* An earlier tensor that broadcasts to the shape, or else a new one. */
static int32_t find_partner(graph *g, const int32_t *tensors, int32_t count, ferry_shape shape) {
    for (int32_t attempt = 0; attempt < count; attempt++) {
        int32_t tensor = tensors[between(g, 0, count - 1)];
        ferry_shape other = shape_of(g, tensor);
        bool fits = other.rank <= shape.rank;
        for (int32_t back = 1; fits && back <= other.rank; back++)
            fits = other.dims[other.rank - back] == 1 ||
                   other.dims[other.rank - back] == shape.dims[shape.rank - back];
        if (fits && between(g, 0, 1))
            return tensor;
    }
    return (between(g, 0, 1) ? add_input : add_weights)(g, random_broadcast(g, shape));
}

/* Only operators that neither amplify rounding nor shrink values to nothing. */
static int32_t add_random_operator(graph *g, const int32_t *tensors, int32_t count) {
    static const ferry_operator_type unary[] = {FERRY_OP_LOGISTIC, FERRY_OP_TANH, FERRY_OP_ABS,
                                                FERRY_OP_RELU_N1_TO_1, FERRY_OP_SOFTMAX};
    static const ferry_operator_type binary[] = {FERRY_OP_ADD, FERRY_OP_ADD, FERRY_OP_MUL,
                                                 FERRY_OP_MAXIMUM};
    int32_t x = tensors[between(g, 0, 3) ? count - 1 : between(g, 0, count - 1)];
    ferry_shape shape = shape_of(g, x);
    int32_t kind = between(g, 0, 11);
    if (kind < 4)
        return add_random_move(g, x);
    if (kind < 6)
        return ferry_builder_apply(g->builder, unary[between(g, 0, COUNT(unary) - 1)], &x, 1, NULL);
    if (kind == 6) {
        int32_t axes = INTEGERS(g, between(g, 0, 2) ? -1 : 0);
        int32_t spread = APPLY_WITH(g, MEAN, FERRY_PARAMS(.keep_dims = true),
                                    APPLY(g, SQUARE, APPLY(g, TANH, x)), axes);
        return APPLY(g, SUB, x, spread);
    }
    if (kind == 7)
        return APPLY_WITH(g, CONCATENATION, FERRY_PARAMS(.axis = 0), x);
    int32_t inputs[] = {x, find_partner(g, tensors, count, shape)};
    return ferry_builder_apply(g->builder, binary[between(g, 0, COUNT(binary) - 1)], inputs, 2,
                               NULL);
}

TEST_LOOP(random_graphs_of_fusable_operators_match_the_reference, 200) {
    graph g = begin_graph(iteration);
    int32_t tensors[24] = {add_input(&g, random_shape(&g, 4, 6000))};
    int32_t count = between(&g, 3, COUNT(tensors));
    for (int32_t i = 1; i < count; i++) {
        tensors[i] = add_random_operator(&g, tensors, i);
        if (i < count - 1 && between(&g, 0, 9) == 0)
            ferry_builder_output(g.builder, tensors[i]);
    }
    check_graph(&g, tensors[count - 1], NULL);
}

TEST_LOOP(chains_and_trees_past_the_limits_of_one_step_are_cut, 2) {
    graph g = begin_graph(0);
    int32_t terms[128];
    for (size_t i = 0; i < COUNT(terms); i++)
        terms[i] =
            APPLY(&g, ADD, add_input(&g, FERRY_SHAPE(3, 5)), add_weights(&g, FERRY_SHAPE(5)));
    for (size_t i = 1; iteration == 0 && i < COUNT(terms); i++)
        terms[0] = APPLY(&g, ADD, APPLY(&g, TANH, terms[0]), terms[i]);
    for (size_t half = COUNT(terms) / 2; iteration == 1 && half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            terms[i] = APPLY(&g, ADD_N, terms[i], terms[i + half]);
    check_graph(&g, terms[0], NULL);
}

TEST_LOOP(a_layer_norm_is_one_step_in_each_form, 3) {
    graph g = begin_graph(iteration);
    int32_t x = APPLY(&g, TRANSPOSE, add_input(&g, FERRY_SHAPE(50, 6, 83)), INTEGERS(&g, 1, 0, 2));
    int32_t gamma = add_weights(&g, FERRY_SHAPE(83)), beta = add_weights(&g, FERRY_SHAPE(83));
    const ferry_params *keep = FERRY_PARAMS(.keep_dims = iteration != 2);
    int32_t mean = APPLY_WITH(&g, MEAN, keep, x, INTEGERS(&g, -1));
    if (iteration == 2)
        mean = add_reshape(&g, mean, FERRY_SHAPE(6, 50, 1));
    int32_t centred = iteration == 0 ? APPLY(&g, SUB, x, mean) : FERRY_NO_TENSOR;
    int32_t squares =
        iteration == 0 ? APPLY(&g, MUL, centred, centred) : APPLY(&g, SQUARED_DIFFERENCE, x, mean);
    int32_t variance = APPLY_WITH(&g, MEAN, keep, squares, INTEGERS(&g, -1));
    int32_t scale = APPLY(&g, RSQRT, APPLY(&g, ADD, variance, add_scalar(&g, 1e-5F)));
    if (iteration == 2)
        scale = add_reshape(&g, scale, FERRY_SHAPE(6, 50, 1));
    scale = APPLY(&g, MUL, scale, gamma);
    int32_t offset = iteration == 0 ? beta : APPLY(&g, SUB, beta, APPLY(&g, MUL, mean, scale));
    int32_t scaled = APPLY(&g, MUL, iteration == 0 ? centred : x, scale);
    check_graph(&g, APPLY(&g, ADD, scaled, offset), "normalize_rows");
}

TEST_LOOP(operators_on_rows_match_the_reference, 32) {
    static const int32_t lengths[] = {2, 7, 8, 31, 64, 100, 2049, 9000};
    graph g = begin_graph(iteration);
    int32_t length = lengths[iteration / 4];
    int32_t x = APPLY(&g, MUL, add_input(&g, FERRY_SHAPE(length < 1000 ? 37 : 3, length)),
                      add_scalar(&g, 60));
    if (iteration % 4 == 0)
        check_graph(&g, APPLY_WITH(&g, SOFTMAX, FERRY_PARAMS(.beta = length % 2 ? -0.5F : 2), x),
                    "softmax");
    else if (iteration % 4 == 1)
        check_graph(&g, APPLY(&g, LOG_SOFTMAX, x), "softmax");
    else if (iteration % 4 == 2)
        check_graph(&g, APPLY(&g, L2_NORMALIZATION, x), "normalize_rows");
    else
        check_graph(&g,
                    APPLY_WITH(&g, RMS_NORM, FERRY_PARAMS(.epsilon = 50), x,
                               add_weights(&g, FERRY_SHAPE(length))),
                    "normalize_rows");
}

TEST(a_gate_between_transposes_is_one_step) {
    graph g = begin_graph(0);
    int32_t order = INTEGERS(&g, 0, 2, 1), size = INTEGERS(&g, 4, 20, 33);
    int32_t x = APPLY(&g, TRANSPOSE, add_input(&g, FERRY_SHAPE(4, 33, 40)), order);
    int32_t values = APPLY(&g, SLICE, x, INTEGERS(&g, 0, 0, 0), size);
    int32_t gate = APPLY(&g, LOGISTIC, APPLY(&g, SLICE, x, INTEGERS(&g, 0, 20, 0), size));
    check_graph(&g, APPLY(&g, TRANSPOSE, APPLY(&g, MUL, values, gate), order), "elementwise");
}

TEST(a_tensor_is_not_overwritten_while_its_transpose_is_read) {
    graph g = begin_graph(0);
    int32_t x = APPLY(&g, PAD, add_input(&g, FERRY_SHAPE(9999)), INTEGERS(&g, 0, 1));
    int32_t square = add_reshape(&g, x, FERRY_SHAPE(100, 100));
    int32_t sum = APPLY(&g, ADD, square, APPLY(&g, TRANSPOSE, square, INTEGERS(&g, 1, 0)));
    check_graph(&g, APPLY_WITH(&g, CONCATENATION, FERRY_PARAMS(.axis = 0), sum, sum),
                "pad elementwise join");
}

TEST_LOOP(sines_are_right_at_small_and_large_angles, 4) {
    static const float magnitudes[] = {1e-6F, 50, 7000, 1e9F};
    graph g = begin_graph(iteration);
    int32_t x =
        APPLY(&g, MUL, add_input(&g, FERRY_SHAPE(999)), add_scalar(&g, magnitudes[iteration]));
    ferry_builder_output(g.builder, APPLY(&g, SIN, x));
    check_graph(&g, APPLY(&g, COS, x), NULL);
}

TEST_LOOP(a_softmax_of_short_rows_works_in_place, 32) {
    graph g = begin_graph(iteration);
    int32_t x = APPLY(&g, PAD, add_input(&g, FERRY_SHAPE(200 + iteration, 2 + iteration)),
                      INTEGERS(&g, 0, 1, 0, 0));
    check_graph(&g, APPLY(&g, PAD, APPLY(&g, SOFTMAX, x), INTEGERS(&g, 0, 1, 0, 0)),
                "pad softmax pad");
}

TEST_LOOP(integer_operators_broadcast_both_inputs, 22) {
    static const ferry_operator_type types[] = {
        FERRY_OP_ADD,     FERRY_OP_SUB,        FERRY_OP_MUL,          FERRY_OP_MAXIMUM,
        FERRY_OP_MINIMUM, FERRY_OP_EQUAL,      FERRY_OP_NOT_EQUAL,    FERRY_OP_LESS,
        FERRY_OP_GREATER, FERRY_OP_LESS_EQUAL, FERRY_OP_GREATER_EQUAL};
    graph g = begin_graph(iteration);
    ferry_shape shape = random_shape(&g, 4, 20000);
    int32_t inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = add_typed_input(&g, iteration % 2 ? FERRY_INT64 : FERRY_INT32,
                                    random_broadcast(&g, shape));
    int32_t result = ferry_builder_apply(g.builder, types[iteration / 2], inputs, 2, NULL);
    if (ferry_builder_get(g.builder, result)->type == FERRY_BOOL)
        result = APPLY(&g, SELECT_V2, result, inputs[1], inputs[0]);
    check_graph(&g, result, iteration < 10 ? "integers" : "integers integers");
}

TEST_LOOP(casts_truncate_saturate_and_wrap, 4) {
    static const ferry_type narrow[] = {FERRY_INT16, FERRY_UINT8, FERRY_BOOL, FERRY_INT32};
    graph g = begin_graph(iteration);
    int32_t x = APPLY(&g, MUL, add_input(&g, FERRY_SHAPE(700)), add_scalar(&g, 80));
    int32_t wide = APPLY_WITH(
        &g, CAST, FERRY_PARAMS(.out_type = iteration % 2 ? FERRY_INT64 : FERRY_INT32),
        APPLY(&g, MUL, APPLY(&g, SIGN, x), APPLY(&g, POW, add_scalar(&g, 2), APPLY(&g, FLOOR, x))));
    ferry_builder_output(g.builder, wide);
    check_graph(&g, APPLY_WITH(&g, CAST, FERRY_PARAMS(.out_type = narrow[iteration]), wide),
                "elementwise integers integers");
}

static const ferry_operator_type divisions[] = {FERRY_OP_DIV, FERRY_OP_FLOOR_DIV,
                                                FERRY_OP_FLOOR_MOD};
static const ferry_type signed_types[] = {FERRY_INT8, FERRY_INT16, FERRY_INT32, FERRY_INT64};

/* The values wrap to the type. An input less itself keeps them from being folded. */
static int32_t add_integers(graph *g, ferry_type type, const int64_t *values, ferry_shape shape) {
    int32_t any = add_typed_input(g, FERRY_INT64, FERRY_SCALAR);
    int32_t list = ferry_builder_constant(g->builder, "", FERRY_INT64, shape, values);
    return APPLY_WITH(g, CAST, FERRY_PARAMS(.out_type = type),
                      APPLY(g, ADD, list, APPLY(g, SUB, any, any)));
}

TEST_LOOP(integer_divisions_round_and_wrap_as_the_reference_does, 24) {
    graph g = begin_graph(iteration);
    const ferry_type type = signed_types[iteration / 3 % 4];
    const int64_t largest =
        ((int64_t[]){INT8_MAX, INT16_MAX, INT32_MAX, INT64_MAX})[iteration / 3 % 4];
    const int64_t values[] = {-largest - 1, -largest, -21, -7, -2, -1, 1, 2, 3, 7, 21, largest, 0};
    const int32_t count = COUNT(values), turns = iteration / 12;
    int32_t inputs[] = {
        add_integers(&g, type, values, FERRY_SHAPE(turns ? 1 : count, turns ? count : 1)),
        add_integers(&g, type, values, FERRY_SHAPE(turns ? count - 1 : 1, turns ? 1 : count - 1))};
    check_graph(&g, ferry_builder_apply(g.builder, divisions[iteration % 3], inputs, 2, NULL),
                "integers integers integers integers integers integers integers");
}

TEST_LOOP(an_integer_division_by_zero_fails_the_run, 12) {
    graph g = begin_graph(iteration);
    const ferry_type type = signed_types[iteration / 3];
    int32_t inputs[] = {add_integers(&g, type, (int64_t[]){5}, FERRY_SHAPE(1)),
                        add_integers(&g, type, (int64_t[]){4, -1, 0}, FERRY_SHAPE(3))};
    ferry_model *model = finish_model(
        g.builder, ferry_builder_apply(g.builder, divisions[iteration % 3], inputs, 2, NULL));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_DATA, "divided by zero");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(a_division_of_no_integers_meets_no_zero, 3) {
    graph g = begin_graph(iteration);
    int32_t inputs[] = {add_typed_input(&g, FERRY_INT32, FERRY_SHAPE(0, 2)), INTEGERS(&g, 0, 0)};
    check_graph(&g, ferry_builder_apply(g.builder, divisions[iteration], inputs, 2, NULL), "");
}
