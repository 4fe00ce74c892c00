/* TensorFlow's operators, as onert reads them from custom operators. */
#include "options.h"

#define MATRIX FLOATS(S(2, 2), 1, 2, 3, 4)

TEST(renamed_operators_run_as_the_builtin_ones) {
    expect_operator(PLAIN_CUSTOM("AddV2"), ALL(MATRIX, FLOATS(S(2), 10, 20)),
                    ALL(FLOATS(S(2, 2), 11, 22, 13, 24)));
    expect_operator(CUSTOM("All", {"keep_dims", 1}),
                    ALL(BOOLS(S(2, 2), 1, 0, 1, 1), INT32S(S(1), 1)), ALL(BOOLS(S(2, 1), 0, 1)));
    expect_operator(CUSTOM("BatchMatMulV2", {"adj_x", 0}, {"adj_y", 1}), ALL(MATRIX, MATRIX),
                    ALL(FLOATS(S(2, 2), 5, 11, 11, 25)));
    expect_operator(PLAIN_CUSTOM("BroadcastTo"), ALL(FLOATS(S(2, 1), 1, 2), INT32S(S(2), 2, 2)),
                    ALL(FLOATS(S(2, 2), 1, 1, 2, 2)));
}

TEST(erf_is_the_error_function) {
    expect_operator(PLAIN_CUSTOM("Erf"), ALL(FLOATS(S(3), -1, 0, 0.5F)),
                    ALL(FLOATS(S(3), -0.8427008F, 0, 0.5204999F)));
}

TEST(band_part_keeps_the_diagonals_asked_for) {
    literal x = INT32S(S(3, 3), 1, 2, 3, 4, 5, 6, 7, 8, 9);
    expect_operator(PLAIN_CUSTOM("MatrixBandPart"), ALL(x, INT32S(S(1), -1), INT32S(S(1), 0)),
                    ALL(INT32S(S(3, 3), 1, 0, 0, 4, 5, 0, 7, 8, 9)));
    expect_operator(PLAIN_CUSTOM("MatrixBandPart"), ALL(x, INT32S(S(1), 0), INT32S(S(1), 1)),
                    ALL(INT32S(S(3, 3), 1, 2, 0, 0, 5, 6, 0, 0, 9)));
}

#define EINSUM(text) CUSTOM("Einsum", {"equation", 0, text})

TEST(einsum_contracts_broadcasts_and_takes_diagonals) {
    expect_operator(EINSUM("ij, jk -> ki"), ALL(MATRIX, MATRIX),
                    ALL(FLOATS(S(2, 2), 7, 15, 10, 22)));
    expect_operator(EINSUM("...i,...i->..."), ALL(FLOATS(S(2, 1, 2), 1, 0, 0, 1), MATRIX),
                    ALL(FLOATS(S(2, 2), 1, 3, 2, 4)));
    expect_operator(EINSUM("ii->i"), ALL(MATRIX), ALL(FLOATS(S(2), 1, 4)));
    expect_operator(EINSUM("ij->"), ALL(MATRIX), ALL(FLOATS(FERRY_SCALAR, 10)));
}

TEST_LOOP(einsum_refuses_a_bad_equation, 7) {
    static const char *const equations[] = {"ij,jk",   "i,jk->k",   "ij,jk->ii", "ij,jk->z",
                                            "ij->j,k", "i1,jk->ik", "ij,kj->ik"};
    ASSERT_FAILS(
        try_operator(EINSUM(equations[iteration]), ALL(MATRIX, sine_wave(S(2, 3), 1)), ALL(MATRIX)),
        FERRY_BAD_MODEL, "equation");
}

TEST(batch_norm_uses_the_given_statistics) {
    expect_operator(CUSTOM("FusedBatchNormV3", {"epsilon", 1}, {"data_format", 0, "NCHW"}),
                    ALL(FLOATS(S(1, 2, 1, 2), 1, 3, 10, 16), FLOATS(S(2), 2, 1), FLOATS(S(2), 0, 5),
                        FLOATS(S(2), 1, 10), FLOATS(S(2), 3, 8)),
                    ALL(FLOATS(S(1, 2, 1, 2), 0, 2, 5, 7)));
}

/* The answers in the next two are TensorFlow's. */
TEST(batch_norm_in_training_measures_the_batch) {
    literal none = FLOATS(S(0), 0);
    expect_operator(
        CUSTOM("FusedBatchNormV3", {"epsilon", 0.01F}, {"is_training", 1}),
        ALL(sine_wave(S(1, 2, 2, 2), 0.7), FLOATS(S(2), 2, 3), FLOATS(S(2), 1, -1), none, none),
        ALL(FLOATS(S(1, 2, 2, 2), 3.177359F, 3.44032F, 2.745026F, -0.4979338F, -0.6075338F,
                   -4.722314F, -1.314851F, -2.220072F),
            FLOATS(S(2), 0.005405396F, -0.07954033F), FLOATS(S(2), 0.7730231F, 0.6850568F)));
}

TEST(stateless_random_numbers_are_tensorflows) {
    ferry_operator op = PLAIN_CUSTOM("StatelessRandomUniform");
    expect_operator(op, ALL(INT32S(S(2), 2, 3), INT32S(S(2), 1, 2)),
                    ALL(FLOATS(S(2, 3), 0.8440604F, 0.1920453F, 0.9962232F, 0.1603874F, 0.2719902F,
                               0.649346F)));
    expect_operator(op, ALL(INT32S(S(1), 3), INT32S(S(2), -7, 123456)),
                    ALL(FLOATS(S(3), 0.2478169F, 0.7602015F, 0.3443469F)));
}
