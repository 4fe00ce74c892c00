#include "reference/rescale.h"
#include "support/literal.h"

#include <math.h>

/* [[1, -2, 7], [-8, 0, 3]], with the scales 0.5 and 2. Its second row starts in mid-byte. */
static literal int4_matrix(void) {
    static const uint8_t nibbles[] = {0xE1, 0x87, 0x30};
    static const float scales[] = {0.5F, 2};
    static const int32_t zeros[] = {0, 0};
    return (literal){LITERAL_CONSTANT, FERRY_INT4, S(2, 3), nibbles, {2, 0, scales, zeros}};
}

TEST(int4_constants_dequantize_by_channel) {
    expect_operator(OPERATOR(DEQUANTIZE, 0), ALL(int4_matrix()),
                    ALL(FLOATS(S(2, 3), 0.5F, -1, 3.5F, -16, 0, 6)));
    expect_operator(OPERATOR(EMBEDDING_LOOKUP, 0), ALL(INT32S(S(2), 1, 0), int4_matrix()),
                    ALL(FLOATS(S(2, 3), -16, 0, 6, 0.5F, -1, 3.5F)));
}

TEST(int4_weights_meet_int8_inputs) {
    expect_operator(OPERATOR(FULLY_CONNECTED, 0),
                    ALL(scaled(INT8S(S(1, 3), 3, 5, 7), 1, 1), int4_matrix(), INT32S(S(2), 4, 1)),
                    ALL(scaled(INT8S(S(1, 2), 10, -4), 1, -10)));
}

/* The inputs span 255, so they round to whole numbers, whatever the file says of symmetry. */
TEST_LOOP(dynamic_range_rounds_its_inputs_to_the_8_bits_that_span_them, 2) {
    expect_operator(OPERATOR(FULLY_CONNECTED, .asymmetric_inputs = iteration),
                    ALL(FLOATS(S(2, 3), -2, 253, 0.75F, 1, NAN, 2), int4_matrix()),
                    ALL(FLOATS(S(2, 2), -250.5F, 38, NAN, NAN)));
}

TEST(a_quantised_scatter_adds_real_values_to_a_real_zero) {
    expect_operator(OPERATOR(SCATTER_ND, 0),
                    ALL(INT32S(S(4, 1), 1, 2, 2, 2),
                        scaled(INT8S(S(4), 10, 95, 95, -105), 0.1F, -5), constant(INT32S(S(1), 4))),
                    ALL(scaled(INT8S(S(4), -5, 10, 95, -5), 0.1F, -5)));
}

TEST(the_zero_of_a_quantised_tensor_is_its_zero_point) {
    literal x = scaled(INT8S(S(3), 0, -7, 9), 0.5F, -7);
    expect_operator(OPERATOR(WHERE, 0), ALL(x), ALL(LITERAL(FERRY_INT64, int64_t, S(2, 1), 0, 2)));
    expect_operator(OPERATOR(ZEROS_LIKE, 0), ALL(x),
                    ALL(scaled(INT8S(S(3), -7, -7, -7), 0.5F, -7)));
    expect_operator(
        OPERATOR(HASHTABLE_LOOKUP, 0), ALL(INT32S(S(2), 3, 5), INT32S(S(3), 1, 2, 3), x),
        ALL(scaled(INT8S(S(2), 9, -7), 0.5F, -7), LITERAL(FERRY_UINT8, uint8_t, S(2), 1, 0)));
}

TEST(quantize_rounds_halves_away_from_zero_and_saturates) {
    expect_operator(OPERATOR(QUANTIZE, 0),
                    ALL(FLOATS(S(6), 0.25F, -0.25F, 0.7F, 1e30F, -INFINITY, NAN)),
                    ALL(scaled(INT8S(S(6), 4, 2, 4, 127, -128, 3), 0.5F, 3)));
}

TEST(a_fused_activation_clamps_in_the_outputs_scale) {
    expect_operator(
        OPERATOR(ADD, .activation = FERRY_ACTIVATION_RELU6),
        ALL(scaled(INT8S(S(3), -40, 4, 100), 0.25F, 0), scaled(INT8S(S(1), 12), 0.5F, 10)),
        ALL(scaled(INT8S(S(3), -100, -80, -40), 0.1F, -100)));
}

/* 1 * 0.25 is first 0.5, which becomes 1, and then 0.5 again. */
TEST(rescaling_rounds_twice) {
    ck_assert_int_eq(rescale(1, multiplier_of(0.25)), 1);
    ck_assert_int_eq(rescale(-6, multiplier_of(0.25)), -2);
    ck_assert_int_eq(rescale_wide(1, multiplier_of(0.25)), 0);
}

TEST(rescaling_stays_within_a_step_at_any_size) {
    test_random random = {1};
    for (int i = 0; i < 2000; i++) {
        double factor = ldexp(random_between(&random, 1, 1000), random_between(&random, -50, 10));
        int64_t value = (int64_t)random_bits(&random) >> random_between(&random, 25, 62);
        double exact = (double)value * factor;
        if (factor < 0x1p-31 || fabs(exact) > 0x1p30)
            continue;
        ck_assert_double_eq_tol((double)rescale(value, multiplier_of(factor)), exact, 1.3);
    }
}
