#include "gradient_check.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct function {
    ferry_operator_type type;
    float low, high;
    bool has_kinks;
    ferry_params params;
} function;

static const function unary_functions[] = {
    {FERRY_OP_RELU, -1, 1, true},
    {FERRY_OP_RELU6, -3, 9, true},
    {FERRY_OP_RELU_N1_TO_1, -2, 2, true},
    {FERRY_OP_RELU_0_TO_1, -1, 2, true},
    {FERRY_OP_LEAKY_RELU, -1, 1, true, {.alpha = 0.2F}},
    {FERRY_OP_LEAKY_RELU, -1, 1, true, {.alpha = -0.5F}},
    {FERRY_OP_LOGISTIC, -4, 4},
    {FERRY_OP_TANH, -3, 3},
    {FERRY_OP_HARD_SWISH, -5, 5, true},
    {FERRY_OP_GELU, -4, 4},
    {FERRY_OP_GELU, -4, 4, false, {.approximate = true}},
    {FERRY_OP_ELU, -3, 2},
    {FERRY_OP_RSQRT, 0.5F, 3},
    {FERRY_OP_SQRT, 0.5F, 3},
    {FERRY_OP_EXP, -2, 2},
    {FERRY_OP_LOG, 0.5F, 3},
    {FERRY_OP_NEG, -1, 1},
    {FERRY_OP_SQUARE, -2, 2},
    {FERRY_OP_ABS, -1, 1, true},
    {FERRY_OP_SIN, -4, 4},
    {FERRY_OP_COS, -4, 4},
    {FERRY_OP_SOFTMAX, -2, 2, false, {.beta = 0.7F}},
    {FERRY_OP_LOG_SOFTMAX, -2, 2},
    {FERRY_OP_L2_NORMALIZATION, -2, 2},
};

TEST_LOOP(unary_derivatives_match_differences, 6 * COUNT(unary_functions)) {
    const function *f = &unary_functions[iteration / 6];
    trial t = begin_trial(iteration);
    t.has_kinks = f->has_kinks;
    ferry_params params = f->params;
    params.size = sizeof params;
    int32_t x = variable_between(&t, pick_shape(&t, pick(&t, 1, 4)), f->low, f->high);
    check_operator(&t, f->type, FERRY_LIST(x), &params);
}

/* Drops some leading axes, and shrinks some of the others to 1. */
static ferry_shape pick_broadcast(trial *t, ferry_shape full) {
    ferry_shape shape = {pick(t, 0, 2) ? full.rank : pick(t, 0, full.rank), {0}};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = pick(t, 0, 2) ? full.dims[full.rank - shape.rank + axis] : 1;
    return shape;
}

static const function binary_functions[] = {
    {FERRY_OP_ADD, -1, 1},           {FERRY_OP_SUB, -1, 1},
    {FERRY_OP_MUL, -2, 2},           {FERRY_OP_DIV, 0.5F, 2},
    {FERRY_OP_POW, 0.5F, 2},         {FERRY_OP_SQUARED_DIFFERENCE, -1, 1},
    {FERRY_OP_MAXIMUM, -1, 1, true}, {FERRY_OP_MINIMUM, -1, 1, true},
    {FERRY_OP_PRELU, -1, 1, true},
};

TEST_LOOP(binary_derivatives_match_differences, EVERY_SETTING *COUNT(binary_functions)) {
    int which = iteration / EVERY_SETTING;
    const function *f = &binary_functions[which];
    trial t = begin_trial(iteration);
    t.has_kinks = f->has_kinks;
    ferry_shape full = pick_shape(&t, pick(&t, 1, 4));
    ferry_shape first = f->type == FERRY_OP_PRELU ? full : pick_broadcast(&t, full);
    int32_t a = variable_between(&t, first, f->low, f->high);
    int32_t b = variable_between(&t, pick_broadcast(&t, full), f->low, f->high);
    check_operator(&t, f->type, FERRY_LIST(a, b),
                   FERRY_PARAMS(.activation = which < 4 ? pick_activation(&t) : 0));
}

TEST_LOOP(large_broadcasts_are_shared_among_threads, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_shape full = FERRY_SHAPE(5, 23, 19, 35);
    int32_t a = variable(&t, full), b = variable(&t, pick_broadcast(&t, full));
    check_operator(&t, FERRY_OP_MUL, FERRY_LIST(a, b), NULL);
}

TEST_LOOP(a_tensor_read_twice_gets_both_derivatives, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, pick_shape(&t, 2));
    check_operator(&t, iteration < 6 ? FERRY_OP_MUL : FERRY_OP_ADD, FERRY_LIST(x, x),
                   FERRY_PARAMS(.activation = pick_activation(&t)));
}

TEST_LOOP(add_n_passes_its_derivative_to_every_input, 6) {
    trial t = begin_trial(iteration);
    ferry_shape shape = pick_shape(&t, 2);
    int32_t a = variable(&t, shape), b = variable(&t, shape);
    check_operator(&t, FERRY_OP_ADD_N, FERRY_LIST(a, b, a), NULL);
}

TEST_LOOP(select_passes_its_derivative_to_the_chosen_side, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    bool broadcasts = iteration >= 6;
    ferry_shape full = pick_shape(&t, 3);
    ferry_shape shape = iteration % 2 ? full : FERRY_SHAPE(full.dims[0]);
    if (broadcasts)
        shape = pick_broadcast(&t, full);
    uint8_t *choices = test_allocate(ferry_shape_elements(&shape));
    for (size_t i = 0; i < ferry_shape_elements(&shape); i++)
        choices[i] = (uint8_t)pick(&t, 0, 1);
    int32_t condition = ferry_builder_constant(t.builder, "condition", FERRY_BOOL, shape, choices);
    int32_t a = variable(&t, full), b = variable(&t, broadcasts ? pick_broadcast(&t, full) : full);
    check_operator(&t, broadcasts ? FERRY_OP_SELECT_V2 : FERRY_OP_SELECT,
                   FERRY_LIST(condition, a, b), NULL);
}

static const function reductions[] = {
    {FERRY_OP_MEAN, -1, 1},
    {FERRY_OP_SUM, -1, 1},
    {FERRY_OP_REDUCE_MAX, -9, 9, true},
    {FERRY_OP_REDUCE_MIN, -9, 9, true},
    {FERRY_OP_REDUCE_PROD, 0.8F, 1.2F},
};

TEST_LOOP(reduction_derivatives_match_differences, EVERY_SETTING *COUNT(reductions)) {
    const function *f = &reductions[iteration / EVERY_SETTING];
    trial t = begin_trial(iteration);
    t.has_kinks = f->has_kinks;
    int32_t x = variable_between(&t, pick_shape(&t, 4), f->low, f->high);
    int32_t axes[] = {pick(&t, 0, 3), pick(&t, -4, -1)};
    int32_t list = ferry_builder_integers(t.builder, axes, pick(&t, 1, 2));
    check_operator(&t, f->type, FERRY_LIST(x, list), FERRY_PARAMS(.keep_dims = pick(&t, 0, 1)));
}

static void expect_row_gradient(int iteration, ferry_operator_type type, const float values[9],
                                const float expected[9]) {
    trial t = begin_trial(iteration);
    int32_t x = variable_of(&t, FERRY_SHAPE(3, 3), values);
    int32_t axis = ferry_builder_integers(t.builder, FERRY_LIST(1));
    expect_gradient_of_sum(&t, ferry_builder_apply(t.builder, type, FERRY_LIST(x, axis), NULL),
                           expected);
}

TEST_LOOP(a_product_with_zeros_has_a_finite_derivative, 3) {
    expect_row_gradient(iteration, FERRY_OP_REDUCE_PROD, (float[]){2, 3, 4, 2, 0, 5, 0, 7, 0},
                        (float[]){12, 8, 6, 0, 10, 0, 0, 0, 0});
}

TEST_LOOP(equal_maxima_share_the_derivative, 3) {
    expect_row_gradient(iteration, FERRY_OP_REDUCE_MAX, (float[]){1, 3, 2, 5, 0, 5, 4, 4, 4},
                        (float[]){0, 1, 0, 0.5F, 0, 0.5F, 1 / 3.F, 1 / 3.F, 1 / 3.F});
}

TEST_LOOP(a_tie_in_maximum_or_minimum_goes_to_the_first_input, 6) {
    trial t = begin_trial(iteration);
    bool maximum = iteration < 3;
    int32_t a = variable_of(&t, FERRY_SHAPE(3), (float[]){1, 2, 3});
    int32_t b = variable_of(&t, FERRY_SHAPE(1), (float[]){2});
    int32_t y = ferry_builder_apply(t.builder, maximum ? FERRY_OP_MAXIMUM : FERRY_OP_MINIMUM,
                                    FERRY_LIST(a, b), NULL);
    expect_gradient_of_sum(&t, y, (float[]){!maximum, 1, maximum});
}

TEST_LOOP(relu6_passes_nothing_at_its_bounds, 3) {
    trial t = begin_trial(iteration);
    int32_t x = variable_of(&t, FERRY_SHAPE(3), (float[]){0, 3, 6});
    expect_gradient_of_sum(&t, ferry_builder_apply(t.builder, FERRY_OP_RELU6, FERRY_LIST(x), NULL),
                           (float[]){0, 1, 0});
}
