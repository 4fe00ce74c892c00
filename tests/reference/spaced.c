/* StableHLO's pad and bit operators, windows, and the two directions of a layer. */
#include "support/literal.h"

#define FLOAT(value) FLOATS(FERRY_SCALAR, value)

TEST(a_pad_spaces_elements_out_and_crops) {
    expect_operator(
        OPERATOR(STABLEHLO_PAD, .low_padding = S(-1), .high_padding = S(2), .spacing = S(1)),
        ALL(FLOATS(S(3), 1, 2, 3), FLOAT(9)), ALL(FLOATS(S(6), 9, 2, 9, 3, 9, 9)));
}

TEST(windows_start_from_the_initial_value) {
    literal x = FLOATS(S(6), 1, 2, 3, 4, 5, 6), two = constant(INT32S(S(1), 2));
    expect_operator(OPERATOR(REDUCE_WINDOW, .mode = 1), ALL(x, FLOAT(10), two, two, two),
                    ALL(FLOATS(S(2), 14, 18)));
    expect_operator(OPERATOR(REDUCE_WINDOW, .mode = 3), ALL(x, FLOAT(2), two, two, two),
                    ALL(FLOATS(S(2), 1, 2)));
}

TEST(a_shift_past_the_width_gives_zero) {
    expect_operator(OPERATOR(STABLEHLO_SHIFT_LEFT, 0),
                    ALL(INT32S(S(4), 3, -1, 1, 1), INT32S(S(4), 2, 31, 32, -1)),
                    ALL(INT32S(S(4), 12, INT32_MIN, 0, 0)));
    expect_operator(OPERATOR(STABLEHLO_AND, 0), ALL(INT32S(S(2), 6, -1), INT32S(S(2), 3, 5)),
                    ALL(INT32S(S(2), 2, 5)));
}

TEST(a_bidirectional_layer_sums_from_both_ends) {
    literal one = FLOATS(S(1, 1), 1), bias = FLOATS(S(1), 0), none = {LITERAL_ABSENT};
    expect_operator(OPERATOR(BIDIRECTIONAL_SEQUENCE_RNN, .merge_outputs = true),
                    ALL(FLOATS(S(1, 3, 1), 1, 2, 4), one, one, bias, STATE(S(1, 1)), one, one, bias,
                        STATE(S(1, 1)), none, none, none),
                    ALL(FLOATS(S(1, 3, 2), 1, 7, 3, 6, 7, 4)));
}

TEST(a_transposed_convolution_without_padding_spreads_all_of_its_input) {
    expect_operator(OPERATOR(TRANSPOSE_CONV, .padding = FERRY_PADDING_VALID),
                    ALL(constant(INT32S(S(4), 1, 1, 3, 1)), FLOATS(S(1, 1, 2, 1), 1, 10),
                        FLOATS(S(1, 1, 3, 1), 1, 2, 3)),
                    ALL(FLOATS(S(1, 1, 4, 1), 1, 12, 23, 30)));
}
