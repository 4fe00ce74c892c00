/* MediaPipe's operators. */
#include "options.h"

#include <math.h>

enum { SAME = 1, VALID = 2 };

/* The options are the padding, the strides and the window across and down, and the activation. */
#define POOLING(name, ...)                                                                         \
    ((ferry_operator){.type = FERRY_OP_CUSTOM,                                                     \
                      .custom_name = (name),                                                       \
                      .custom_options = (const uint8_t *)(const int32_t[10]){__VA_ARGS__},         \
                      .custom_option_bytes = 40})
#define POOL(...) POOLING("MaxPoolingWithArgmax2D", __VA_ARGS__)
#define UNPOOL(...) POOLING("MaxUnpooling2D", __VA_ARGS__)

TEST(a_pool_gives_the_first_maximum_and_its_place_in_the_window) {
    literal x = FLOATS(S(1, 3, 3, 1), 1, 7, -2, 7, 3, -1, 4, 9, -5);
    literal places = FLOATS(S(1, 2, 2, 1), 1.1F, 2.1F, 1.1F, 0.1F);
    expect_operator(POOL(SAME, 2, 2, 2, 2), ALL(x),
                    ALL(FLOATS(S(1, 2, 2, 1), 7, -1, 9, -5), places));
    expect_operator(POOL(SAME, 2, 2, 2, 2, FERRY_ACTIVATION_RELU6), ALL(x),
                    ALL(FLOATS(S(1, 2, 2, 1), 6, 0, 6, 0), places));
    expect_operator(POOL(VALID, 1, 2, 3, 1), ALL(x),
                    ALL(FLOATS(S(1, 2, 1, 1), 7, 9), FLOATS(S(1, 2, 1, 1), 1.1F, 1.1F)));
    /* The padding counts among a window's places. */
    expect_operator(
        POOL(SAME, 3, 1, 3, 1), ALL(FLOATS(S(2, 1, 1, 2), -1, 2, 3, -4)),
        ALL(FLOATS(S(2, 1, 1, 2), -1, 2, 3, -4), FLOATS(S(2, 1, 1, 2), 1.1F, 1.1F, 1.1F, 1.1F)));
    ASSERT_FAILS(try_operator(PLAIN_CUSTOM("MaxPoolingWithArgmax2D"), ALL(x), ALL(x, x)),
                 FERRY_BAD_MODEL, "strides");
}

TEST(unpooling_puts_each_value_at_its_place) {
    literal x = FLOATS(S(1, 1, 2, 2), 1, 2, 3, 4);
    literal y = FLOATS(S(1, 2, 4, 2), 1, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 2, 0, 4, 0, 0);
    ferry_operator op = UNPOOL(SAME, 2, 2, 2, 2);
    expect_operator(op, ALL(x, FLOATS(S(1, 1, 2, 2), 0.1F, 3.1F, 1.1F, 2)), ALL(y));
    const float outside[] = {4, -1, NAN};
    for (int i = 0; i < 3; i++)
        ASSERT_FAILS(try_operator(op, ALL(x, FLOATS(S(1, 1, 2, 2), 0, 0, 0, outside[i])), ALL(y)),
                     FERRY_BAD_DATA, "outside");
    ASSERT_FAILS(try_operator(op, ALL(x, y), ALL(y)), FERRY_BAD_MODEL, "must have");
}

#define FRAME(angle, ...)                                                                          \
    CUSTOM("Landmarks2TransformMatrix", {"left_rotation_idx", 0}, {"right_rotation_idx", 1},       \
           {"output_height", 2}, {"output_width", 4}, {"scale_x", 2}, {"scale_y", 3},              \
           {"target_rotation_radians", angle},                                                     \
           {"subset_idxs", .list = (const int32_t[]){__VA_ARGS__, -1}})

/* The line between the first two landmarks points down, and the box is 2 across and 4 down. */
TEST(a_crop_frames_its_landmarks_along_the_line_between_two) {
    literal x = FLOATS(S(1, 4, 3), 5, 1, 9, 5, 5, 9, 3, 2, 9, 100, 100, 9);
    literal along = FLOATS(S(1, 4, 4), 0, -3, 0, 7, 2, 0, 0, -1, 0, 0, 1, 0, 0, 0, 0, 1);
    expect_operator(FRAME(0, 0, 1, 2), ALL(x), ALL(along));
    expect_operator(FRAME(M_PI_2, 0, 1, 2), ALL(x),
                    ALL(FLOATS(S(1, 4, 4), 1, 0, 0, 2, 0, 6, 0, -3, 0, 0, 1, 0, 0, 0, 0, 1)));
    ASSERT_FAILS(try_operator(FRAME(0, 0, 4), ALL(x), ALL(along)), FERRY_BAD_MODEL, "from 0 to 3");
}

TEST(landmarks_move_by_their_samples_matrix_and_keep_their_depth) {
    literal matrices = FLOATS(S(2, 4, 4), 0, -3, 9, 7, 2, 0, 9, -1, [16] = 1, [21] = 2, [31] = 1);
    ferry_operator op = PLAIN_CUSTOM("TransformLandmarks");
    expect_operator(op, ALL(FLOATS(S(2, 1, 3), 1, 2, 3, 4, 5, 6), matrices),
                    ALL(FLOATS(S(2, 1, 3), 1, 1, 3, 4, 10, 6)));
    expect_operator(op, ALL(FLOATS(S(2, 1, 2), 1, 2, 4, 5), matrices),
                    ALL(FLOATS(S(2, 1, 2), 1, 1, 4, 10)));
}

TEST(a_crop_is_sampled_at_its_pixels_centres_and_is_zero_outside) {
    literal x = FLOATS(S(1, 2, 3, 1), 1, 2, 4, 10, 20, 40);
    ferry_operator op =
        CUSTOM("TransformTensorBilinear", {"output_height", 1}, {"output_width", 3});
    expect_operator(op, ALL(x, FLOATS(S(1, 4, 4), 1, 0, 0, 0.5F, 0, 2, [15] = 1)),
                    ALL(FLOATS(S(1, 1, 3, 1), 8.25F, 16.5F, 0)));
    expect_operator(op, ALL(x, FLOATS(S(1, 4, 4), NAN, [15] = 1)),
                    ALL(FLOATS(S(1, 1, 3, 1), 0, 0, 0)));
}

TEST(a_resampled_picture_fades_out_past_its_edge) {
    literal x = FLOATS(S(1, 2, 2, 2), 1, -1, 2, -2, 4, -4, 8, -8);
    literal points = FLOATS(S(1, 2, 2, 2), 0.5F, 0.5F, 1.75F, 0, 0, -0.5F, 1e30F, 0);
    expect_operator(PLAIN_CUSTOM("Resampler"), ALL(x, points),
                    ALL(FLOATS(S(1, 2, 2, 2), 3.75F, -3.75F, 0.5F, -0.5F, 0.5F, -0.5F, 0, 0)));
}
