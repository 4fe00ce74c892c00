/* AudioSpectrogram and Mfcc. */
#include "options.h"

#define SPECTROGRAM(squared)                                                                       \
    CUSTOM("AudioSpectrogram", {"window_size", 4}, {"stride", 2}, {"magnitude_squared", squared})
#define MFCC(highest)                                                                              \
    CUSTOM("Mfcc", {"upper_frequency_limit", highest}, {"lower_frequency_limit", 20},              \
           {"filterbank_channel_count", 4}, {"dct_coefficient_count", 3})

/* The window is 0, 0.5, 1, 0.5. */
TEST(a_spectrogram_has_windowed_frames_for_each_channel) {
    literal x = FLOATS(S(7, 2), 9, 1, 2, 1, 0, 1, 0, 1, 3, 1, 0, 1, 9, 1);
    expect_operator(SPECTROGRAM(0), ALL(x),
                    ALL(FLOATS(S(2, 2, 3), 1, 1, 1, 3, 3, 3, 2, 1, 0, 2, 1, 0)));
    expect_operator(SPECTROGRAM(1), ALL(x),
                    ALL(FLOATS(S(2, 2, 3), 1, 1, 1, 9, 9, 9, 4, 1, 0, 4, 1, 0)));
    expect_operator(SPECTROGRAM(0), ALL(FLOATS(S(3, 1), 1, 2, 3)), ALL(FLOATS(S(1, 0, 3), 0)));
    ASSERT_FAILS(try_operator(PLAIN_CUSTOM("AudioSpectrogram"), ALL(x), ALL(x)), FERRY_BAD_MODEL,
                 "window_size");
}

/* The answer is TensorFlow's. */
TEST(mfcc_gives_the_cosine_coefficients_of_mel_bands) {
    literal powers = FLOATS(S(1, 1, 9), 1, 2, 3, 4, 5, 6, 7, 8, 9), rate = INT32S(S(1), 8000);
    expect_operator(MFCC(4000), ALL(powers, rate),
                    ALL(FLOATS(S(1, 1, 3), 2.5188987F, -1.4353074F, -0.07594392F)));
    ASSERT_FAILS(try_operator(MFCC(5000), ALL(powers, rate), ALL(powers)), FERRY_BAD_DATA,
                 "a sample rate of 8000");
}
