/* Operators that compute, on cases small enough to follow from their definitions. */
#include "support/literal.h"

static const struct {
    ferry_operator_type type;
    float x[2], y[2];
} functions[] = {
    {FERRY_OP_CEIL, {-1.5F, 1.25F}, {-1, 2}},
    {FERRY_OP_ROUND, {2.5F, -3.5F}, {2, -4}},
    {FERRY_OP_SIGN, {-3, 0}, {-1, 0}},
    {FERRY_OP_SQUARE, {-3, 0.5F}, {9, 0.25F}},
    {FERRY_OP_SQRT, {9, 0.25F}, {3, 0.5F}},
    {FERRY_OP_RSQRT, {4, 0.25F}, {0.5F, 2}},
    {FERRY_OP_EXP, {0, 1}, {1, 2.7182818F}},
    {FERRY_OP_LOG, {1, 2}, {0, 0.6931472F}},
    {FERRY_OP_SIN, {0, 1}, {0, 0.8414710F}},
    {FERRY_OP_COS, {0, 1}, {1, 0.5403023F}},
    {FERRY_OP_ELU, {-1, 2}, {-0.6321206F, 2}},
    {FERRY_OP_GELU, {-1, 1}, {-0.1586553F, 0.8413447F}},
    {FERRY_OP_HARD_SWISH, {-1.5F, 4}, {-0.375F, 4}},
    {FERRY_OP_RELU6, {-1, 7}, {0, 6}},
    {FERRY_OP_RELU_0_TO_1, {-1, 7}, {0, 1}},
    {FERRY_OP_RELU_N1_TO_1, {-2, 7}, {-1, 1}},
    {FERRY_OP_L2_NORMALIZATION, {3, -4}, {0.6F, -0.8F}},
    {FERRY_OP_LOG_SOFTMAX, {5, 5}, {-0.6931472F, -0.6931472F}},
};

TEST_LOOP(a_function_has_its_known_values, sizeof functions / sizeof *functions) {
    const float *x = functions[iteration].x, *y = functions[iteration].y;
    expect_operator((ferry_operator){.type = functions[iteration].type},
                    ALL(FLOATS(S(2), x[0], x[1])), ALL(FLOATS(S(2), y[0], y[1])));
}

TEST(both_operands_broadcast) {
    literals inputs = ALL(FLOATS(S(2, 1), -2, 3), FLOATS(S(2), 2, 3));
    expect_operator(OPERATOR(POW, 0), inputs, ALL(FLOATS(S(2, 2), 4, -8, 9, 27)));
    expect_operator(OPERATOR(PRELU, 0), inputs, ALL(FLOATS(S(2, 2), -4, -6, 3, 3)));
    expect_operator(OPERATOR(MINIMUM, 0), inputs, ALL(FLOATS(S(2, 2), -2, -2, 2, 3)));
    expect_operator(OPERATOR(FLOOR_MOD, 0), inputs, ALL(FLOATS(S(2, 2), 0, 1, 1, 0)));
    expect_operator(OPERATOR(SQUARED_DIFFERENCE, 0), inputs, ALL(FLOATS(S(2, 2), 16, 25, 1, 0)));
    expect_operator(OPERATOR(LESS_EQUAL, 0), inputs, ALL(BOOLS(S(2, 2), 1, 1, 0, 1)));
}

TEST(select_picks_rows_and_its_successor_broadcasts) {
    literals inputs =
        ALL(BOOLS(S(2), 1, 0), INT32S(S(2, 2), 1, 2, 3, 4), INT32S(S(2, 2), 5, 6, 7, 8));
    expect_operator(OPERATOR(SELECT, 0), inputs, ALL(INT32S(S(2, 2), 1, 2, 7, 8)));
    expect_operator(OPERATOR(SELECT_V2, 0), inputs, ALL(INT32S(S(2, 2), 1, 6, 3, 8)));
}

TEST(a_running_sum_may_be_exclusive_and_reversed) {
    literals inputs = ALL(INT32S(S(3), 1, 2, 4), constant(INT32S(FERRY_SCALAR, 0)));
    expect_operator(OPERATOR(CUMSUM, 0), inputs, ALL(INT32S(S(3), 1, 3, 7)));
    expect_operator(OPERATOR(CUMSUM, .exclusive = true, .reverse = true), inputs,
                    ALL(INT32S(S(3), 6, 4, 0)));
}

TEST(the_first_of_equal_extremes_wins) {
    literals inputs = ALL(FLOATS(S(4), 1, 3, 3, 1), constant(INT32S(S(1), 0)));
    expect_operator(OPERATOR(ARG_MAX, .out_type = FERRY_INT32), inputs,
                    ALL(INT32S(FERRY_SCALAR, 1)));
    expect_operator(OPERATOR(ARG_MIN, .out_type = FERRY_INT32), inputs,
                    ALL(INT32S(FERRY_SCALAR, 0)));
}

TEST(a_range_stops_short_of_its_limit) {
    expect_operator(OPERATOR(RANGE, 0),
                    ALL(INT32S(FERRY_SCALAR, 7), INT32S(FERRY_SCALAR, 1), INT32S(FERRY_SCALAR, -3)),
                    ALL(INT32S(S(2), 7, 4)));
}

TEST(a_batched_product_broadcasts_and_transposes) {
    expect_operator(OPERATOR(BATCH_MATMUL, .adjoint_y = true),
                    ALL(FLOATS(S(2, 1, 2), 1, 2, 3, 4), FLOATS(S(2, 2), 1, 10, 100, 1000)),
                    ALL(FLOATS(S(2, 1, 2), 21, 2100, 43, 4300)));
}

TEST(resizing_places_its_samples_as_the_options_say) {
    literals inputs = ALL(FLOATS(S(1, 1, 2, 1), 0, 12), constant(INT32S(S(2), 1, 4)));
    ferry_shape wide = S(1, 1, 4, 1);
    expect_operator(OPERATOR(RESIZE_BILINEAR, 0), inputs, ALL(FLOATS(wide, 0, 6, 12, 12)));
    expect_operator(OPERATOR(RESIZE_BILINEAR, .align_corners = true), inputs,
                    ALL(FLOATS(wide, 0, 4, 8, 12)));
    expect_operator(OPERATOR(RESIZE_BILINEAR, .half_pixel_centers = true), inputs,
                    ALL(FLOATS(wide, 0, 3, 9, 12)));
    expect_operator(OPERATOR(RESIZE_NEAREST_NEIGHBOR, 0), inputs, ALL(FLOATS(wide, 0, 0, 12, 12)));
}

TEST(where_lists_the_true_positions) {
    expect_operator(OPERATOR(WHERE, 0), ALL(BOOLS(S(2, 2), 0, 1, 1, 0)),
                    ALL(LITERAL(FERRY_INT64, int64_t, S(2, 2), 0, 1, 1, 0)));
}

TEST(shapes_become_values) {
    literal x = FLOATS(S(1, 3), 7, 8, 9);
    expect_operator(OPERATOR(SHAPE, .out_type = FERRY_INT32), ALL(x), ALL(INT32S(S(2), 1, 3)));
    expect_operator(OPERATOR(RANK, 0), ALL(x), ALL(INT32S(FERRY_SCALAR, 2)));
    expect_operator(OPERATOR(BROADCAST_ARGS, 0), ALL(INT32S(S(3), 4, 1, 3), INT32S(S(2), 5, 1)),
                    ALL(INT32S(S(3), 4, 5, 3)));
}
