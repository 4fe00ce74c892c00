#include "support/literal.h"

#define COMPLEX(shape, ...) LITERAL(FERRY_COMPLEX64, float, shape, __VA_ARGS__)
#define LENGTHS(height, width) constant(INT32S(S(2), height, width))

TEST(a_real_transform_gives_half_of_the_spectrum) {
    literal x = FLOATS(S(2, 4), 1, 2, 3, 4, 0, 1, 0, 0);
    expect_operator(OPERATOR(RFFT2D, 0), ALL(x, LENGTHS(1, 4)),
                    ALL(COMPLEX(S(1, 3), 10, 0, -2, 2, -2, 0)));
    expect_operator(OPERATOR(RFFT2D, 0), ALL(x, LENGTHS(2, 4)),
                    ALL(COMPLEX(S(2, 3), 11, 0, -2, 1, -3, 0, 9, 0, -2, 3, -1, 0)));
}

TEST(a_transform_cuts_or_pads_its_input) {
    literal x = FLOATS(S(2, 3), 1, 2, 3, 4, 5, 6);
    expect_operator(OPERATOR(RFFT2D, 0), ALL(x, LENGTHS(1, 4)),
                    ALL(COMPLEX(S(1, 3), 6, 0, -2, -2, 2, 0)));
    expect_operator(OPERATOR(RFFT2D, 0), ALL(x, LENGTHS(4, 1)),
                    ALL(COMPLEX(S(4, 1), 5, 0, 1, -4, -3, 0, 1, 4)));
    ASSERT_FAILS(try_operator(OPERATOR(RFFT2D, 0), ALL(x, LENGTHS(1, 3)), ALL(COMPLEX(S(1), 0, 0))),
                 FERRY_UNSUPPORTED, "power of two");
}

TEST(complex_values_are_taken_apart_and_cast) {
    literal z = COMPLEX(S(2), 3, -4, -5.5F, 0), reals = FLOATS(S(2), 3, -5.5F);
    expect_operator(OPERATOR(REAL, 0), ALL(z), ALL(reals));
    expect_operator(OPERATOR(IMAG, 0), ALL(z), ALL(FLOATS(S(2), -4, 0)));
    expect_operator(OPERATOR(COMPLEX_ABS, 0), ALL(z), ALL(FLOATS(S(2), 5, 5.5F)));
    expect_operator(OPERATOR(CAST, 0), ALL(z), ALL(reals));
    expect_operator(OPERATOR(CAST, 0), ALL(z), ALL(INT32S(S(2), 3, -5)));
    expect_operator(OPERATOR(CAST, 0), ALL(z), ALL(z));
    expect_operator(OPERATOR(CAST, 0), ALL(INT32S(S(2), 1, -2)), ALL(COMPLEX(S(2), 1, 0, -2, 0)));
}

TEST(complex_values_are_moved_whole_and_not_added) {
    literal z = COMPLEX(S(2), 1, 2, 3, 4);
    expect_operator(OPERATOR(PAD, 0), ALL(z, constant(INT32S(S(1, 2), 1, 0))),
                    ALL(COMPLEX(S(3), 0, 0, 1, 2, 3, 4)));
    expect_operator(OPERATOR(ZEROS_LIKE, 0), ALL(z), ALL(COMPLEX(S(2), 0, 0, 0, 0)));
    ASSERT_FAILS(try_operator(OPERATOR(ADD, 0), ALL(z, z), ALL(z)), FERRY_UNSUPPORTED, "complex64");
}
