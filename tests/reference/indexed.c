/* Segments, diagonals, steps, bits, suppression and 3-D convolutions, on values worked by hand. */
#include "support/literal.h"

#include <math.h>

#define UINT8S(shape, ...) LITERAL(FERRY_UINT8, uint8_t, shape, __VA_ARGS__)
#define FLOAT(value) FLOATS(FERRY_SCALAR, value)
#define INT32(value) INT32S(FERRY_SCALAR, value)

TEST(segments_combine_their_rows) {
    literal x = INT32S(S(4), 2, 3, 5, 7);
    literal ids = INT32S(S(4), 2, -1, 0, 2);
    literal count = constant(INT32(3));
    expect_operator(OPERATOR(UNSORTED_SEGMENT_SUM, 0), ALL(x, ids, count),
                    ALL(INT32S(S(3), 5, 0, 9)));
    expect_operator(OPERATOR(UNSORTED_SEGMENT_PROD, 0), ALL(x, ids, count),
                    ALL(INT32S(S(3), 5, 1, 14)));
    expect_operator(OPERATOR(UNSORTED_SEGMENT_MAX, 0), ALL(x, ids, count),
                    ALL(INT32S(S(3), 5, INT32_MIN, 7)));
    expect_operator(OPERATOR(UNSORTED_SEGMENT_MIN, 0), ALL(x, ids, count),
                    ALL(INT32S(S(3), 5, INT32_MAX, 2)));
    expect_operator(OPERATOR(SEGMENT_SUM, 0), ALL(x, INT32S(S(4), 0, 0, 2, 2)),
                    ALL(INT32S(S(3), 5, 0, 12)));
    ASSERT_FAILS(try_operator(OPERATOR(SEGMENT_SUM, 0), ALL(x, ids), ALL(x)), FERRY_BAD_DATA,
                 "out of order");
    ASSERT_FAILS(
        try_operator(OPERATOR(UNSORTED_SEGMENT_SUM, 0), ALL(x, ids, constant(INT32(2))), ALL(x)),
        FERRY_BAD_DATA, "out of range");
}

TEST(diagonals_and_dilations_are_laid_out) {
    expect_operator(OPERATOR(MATRIX_DIAG, 0), ALL(scaled(INT8S(S(2), 1, 2), 1, -5)),
                    ALL(scaled(INT8S(S(2, 2), 1, -5, -5, 2), 1, -5)));
    expect_operator(OPERATOR(MATRIX_SET_DIAG, 0),
                    ALL(FLOATS(S(3, 2), 1, 2, 3, 4, 5, 6), FLOATS(S(2), 8, 9)),
                    ALL(FLOATS(S(3, 2), 8, 2, 3, 9, 5, 6)));
    expect_operator(OPERATOR(DILATE, 0), ALL(FLOATS(S(2), 1, 2), INT32S(S(1), 3), FLOAT(7)),
                    ALL(FLOATS(S(4), 1, 7, 7, 2)));
}

TEST(each_sequence_is_reversed_up_to_its_length) {
    literal x = FLOATS(S(2, 3), 1, 2, 3, 4, 5, 6);
    ferry_operator reverse = OPERATOR(REVERSE_SEQUENCE, .axis = 1);
    expect_operator(reverse, ALL(x, INT32S(S(2), 2, 3)), ALL(FLOATS(S(2, 3), 2, 1, 3, 6, 5, 4)));
    ASSERT_FAILS(try_operator(reverse, ALL(x, INT32S(S(2), 2, 4)), ALL(x)), FERRY_BAD_DATA,
                 "out of range");
}

TEST(bits_are_shifted_and_reinterpreted) {
    expect_operator(OPERATOR(RIGHT_SHIFT, 0),
                    ALL(INT32S(S(4), -9, -9, 9, 9), INT32S(S(4), 1, 99, -1, 32)),
                    ALL(INT32S(S(4), -5, -1, 9, 0)));
    expect_operator(OPERATOR(RIGHT_SHIFT, 0), ALL(UINT8S(S(1), 200), UINT8S(S(2), 2, 9)),
                    ALL(UINT8S(S(2), 50, 1)));
    expect_operator(OPERATOR(BITCAST, 0), ALL(FLOAT(1)), ALL(UINT8S(S(4), 0, 0, 0x80, 0x3f)));
    expect_operator(OPERATOR(BITCAST, 0), ALL(UINT8S(S(4), 0, 0, 0x80, 0x3f)), ALL(FLOAT(1)));
    ASSERT_FAILS(try_operator(OPERATOR(BITCAST, 0), ALL(UINT8S(S(3), 0, 0, 0)), ALL(FLOAT(1))),
                 FERRY_BAD_MODEL, "must end in 4");
}

TEST(values_fall_onto_steps) {
    ferry_operator bucketize = OPERATOR(BUCKETIZE, 0);
    bucketize.custom_options = (const uint8_t *)(const float[]){0, 10, 100};
    bucketize.custom_option_bytes = 3 * sizeof(float);
    expect_operator(bucketize, ALL(FLOATS(S(4), -5, 10, 99, 150)), ALL(INT32S(S(4), 0, 2, 2, 3)));
    expect_operator(OPERATOR(FAKE_QUANT, .alpha = -0.9F, .beta = 2.1F, .count = 2),
                    ALL(FLOATS(S(4), -7, 0.4F, 0.6F, 2.1F)), ALL(FLOATS(S(4), -1, 0, 1, 2)));
}

/* The first two boxes overlap by a half, and the last has no area. */
TEST(overlapping_boxes_are_suppressed) {
    literal boxes = FLOATS(S(3, 4), 0, 0, 1, 1, 1, 2, 0, 0, 5, 5, 5, 5);
    literal scores = FLOATS(S(3), 0.8F, 0.9F, 0.7F);
    literal most = constant(INT32(4));
    expect_operator(OPERATOR(NON_MAX_SUPPRESSION_V4, 0),
                    ALL(boxes, scores, most, FLOAT(0.4F), FLOAT(0)),
                    ALL(INT32S(S(4), 1, 2, 0, 0), INT32(2)));
    expect_operator(
        OPERATOR(NON_MAX_SUPPRESSION_V5, 0),
        ALL(boxes, scores, most, FLOAT(0.9F), FLOAT(0), FLOAT(0.5F)),
        ALL(INT32S(S(4), 1, 2, 0, 0), FLOATS(S(4), 0.9F, 0.7F, 0.8F * expf(-0.25F), 0), INT32(3)));
}

TEST(a_volume_is_convolved_along_its_depth) {
    literal filter = constant(FLOATS(S(2, 1, 1, 1, 1), 1, 10));
    literal bias = constant(FLOATS(S(1), 100));
    expect_operator(OPERATOR(CONV_3D, .dilation_d = 2),
                    ALL(FLOATS(S(1, 3, 1, 1, 1), 1, 2, 3), filter, bias),
                    ALL(FLOATS(S(1, 3, 1, 1, 1), 120, 131, 102)));
    expect_operator(
        OPERATOR(CONV_3D_TRANSPOSE, .stride_d = 2),
        ALL(constant(INT32S(S(5), 1, 4, 1, 1, 1)), filter, FLOATS(S(1, 2, 1, 1, 1), 1, 2), bias),
        ALL(FLOATS(S(1, 4, 1, 1, 1), 101, 110, 102, 120)));
}

TEST(a_gathered_window_is_moved_until_it_fits) {
    ferry_operator gather = OPERATOR(STABLEHLO_GATHER, .axis = 1, .dims = {1, {2}},
                                     .window_axes = {1, {1}}, .indexed_axes = {1, {0}});
    literal inputs[] = {FLOATS(S(4), 1, 2, 3, 4), INT32S(S(3), -1, 1, INT32_MAX)};
    literal windows = FLOATS(S(3, 2), 1, 2, 2, 3, 3, 4);
    expect_operator(gather, (literals){inputs, 2}, ALL(windows));
    gather.params.window_axes.dims[0] = 2;
    ASSERT_FAILS(try_operator(gather, (literals){inputs, 2}, ALL(windows)), FERRY_BAD_MODEL,
                 "out of range");
}
