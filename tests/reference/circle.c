/* circle's own operators. */
#include "support/literal.h"

/* The channels are {1, 3} and {10, 30}: with variances 1 and 100. */
TEST(instance_norm_treats_each_image_and_channel_alone) {
    expect_operator(OPERATOR(INSTANCE_NORM, .epsilon = 3),
                    ALL(FLOATS(S(2, 1, 2, 2), 1, 10, 3, 30, 5, 0, 5, 2), FLOATS(S(2), 2, 1),
                        FLOATS(S(2), 0, 5)),
                    ALL(FLOATS(S(2, 1, 2, 2), -1, 4.0146707F, 1, 5.9853293F, 0, 4.5F, 0, 5.5F)));
}

TEST(instance_norm_of_a_sequence_has_its_channels_second) {
    expect_operator(OPERATOR(INSTANCE_NORM, .epsilon = 3, .activation = FERRY_ACTIVATION_RELU),
                    ALL(FLOATS(S(1, 2, 2), 1, 3, 7, 5), FLOATS(S(2), 2, 4), FLOATS(S(1), 0)),
                    ALL(FLOATS(S(1, 2, 2), 0, 1, 2, 0)));
}

TEST(rms_norm_divides_by_the_root_mean_square) {
    expect_operator(OPERATOR(RMS_NORM, .epsilon = 3.5F),
                    ALL(FLOATS(S(2, 2), 3, -4, 0, 1), FLOATS(S(2), 2, 1)),
                    ALL(FLOATS(S(2, 2), 1.5F, -1, 0, 0.5F)));
}

/* The first position is turned by nothing, and the second by a quarter. */
TEST(rope_pairs_halves_or_neighbours) {
    literals inputs =
        ALL(FLOATS(S(1, 1, 2, 4), 1, 2, 3, 4, 5, 6, 7, 8), FLOATS(S(2, 4), 0, 0, 0, 0, 1, 1, 1, 1),
            FLOATS(S(2, 4), 1, 1, 1, 1, 0, 0, 0, 0));
    expect_operator(OPERATOR(ROPE, .mode = 0), inputs,
                    ALL(FLOATS(S(1, 1, 2, 4), 1, 2, 3, 4, -7, -8, 5, 6)));
    expect_operator(OPERATOR(ROPE, .mode = 1), inputs,
                    ALL(FLOATS(S(1, 1, 2, 4), 1, 2, 3, 4, -6, 5, -8, 7)));
}

/* The answers are those of Keras's GRU. */
TEST(gru_matches_keras) {
    literals inputs =
        ALL(sine_wave(S(3, 1, 3), 0.7), sine_wave(S(6, 3), 1.1), sine_wave(S(6), 0.5),
            sine_wave(S(6, 2), 1.3), sine_wave(S(6), 0.9), FLOATS(S(1, 2), 0.5F, -0.5F));
    expect_operator(OPERATOR(GRU, .return_sequences = true), inputs,
                    ALL(FLOATS(S(3, 1, 2), 0.4676894F, -0.5892711F, 0.2673507F, -0.6086295F,
                               -0.2163308F, -0.5857129F)));
    expect_operator(OPERATOR(GRU, .return_sequences = false), inputs,
                    ALL(FLOATS(S(1, 1, 2), -0.2163308F, -0.5857129F)));
}
