#include "support/literal.h"

TEST(rnn_state_lasts_between_runs_until_it_is_reset) {
    ferry_session *session = NULL;
    literals first = ALL(FLOATS(S(1, 2), 4, 1));
    ASSERT_OK(open_operator(OPERATOR(RNN, .activation = FERRY_ACTIVATION_RELU),
                            ALL(FLOATS(S(1, 1), 3), constant(FLOATS(S(2, 1), 1, 0)),
                                constant(FLOATS(S(2, 2), 0.5F, 0, -1, 2)),
                                constant(FLOATS(S(2), 1, 1)), STATE(S(1, 2))),
                            first, &session));
    expect_run(session, first);
    expect_run(session, ALL(FLOATS(S(1, 2), 6, 0)));
    expect_run(session, ALL(FLOATS(S(1, 2), 7, 0)));
    ASSERT_OK(ferry_session_reset_state(session, &test_error));
    expect_run(session, first);
    ferry_session_destroy(session);
}

TEST(svdf_remembers_its_last_responses) {
    ferry_session *session = NULL;
    literals first = ALL(FLOATS(S(1, 1), 601));
    ASSERT_OK(open_operator(OPERATOR(SVDF, .rank = 1),
                            ALL(FLOATS(S(1, 1), 3), FLOATS(S(1, 1), 2), FLOATS(S(1, 3), 1, 10, 100),
                                FLOATS(S(1), 1), STATE(S(1, 3))),
                            first, &session));
    expect_run(session, first);
    expect_run(session, ALL(FLOATS(S(1, 1), 661)));
    expect_run(session, ALL(FLOATS(S(1, 1), 667)));
    expect_run(session, ALL(FLOATS(S(1, 1), 667)));
    ferry_session_destroy(session);
}

static literal quarter(literal whole, size_t gate) {
    whole.shape.dims[0] /= 4;
    whole.values = (const float *)whole.values + gate * ferry_shape_elements(&whole.shape);
    return constant(whole);
}

/* The answers are those of Keras's LSTM on all four steps at once. */
TEST(lstm_continues_a_sequence_in_its_next_run) {
    literal steps = sine_wave(S(1, 4, 3), 0.7);
    literal inputs[20] = {steps, [18] = STATE(S(1, 2)), STATE(S(1, 2))};
    inputs[0].shape.dims[1] = 2;
    for (size_t gate = 0; gate < 4; gate++) {
        inputs[1 + gate] = quarter(sine_wave(S(8, 3), 1.1), gate);
        inputs[5 + gate] = quarter(sine_wave(S(8, 2), 1.3), gate);
        inputs[12 + gate] = quarter(sine_wave(S(8), 0.5), gate);
    }
    ferry_session *session = NULL;
    literals first = ALL(FLOATS(S(1, 2, 2), 0.2277576F, -0.07524127F, 0.285189F, -0.07414154F));
    ASSERT_OK(
        open_operator(OPERATOR(UNIDIRECTIONAL_SEQUENCE_LSTM, .activation = FERRY_ACTIVATION_TANH),
                      (literals){inputs, 20}, first, &session));
    expect_run(session, first);
    ASSERT_OK(ferry_session_set_input(session, 0, (const float *)steps.values + 6,
                                      6 * sizeof(float), &test_error));
    expect_run(session,
               ALL(FLOATS(S(1, 2, 2), -0.01767368F, 0.05313063F, 0.1935193F, -0.06512798F)));
    ferry_session_destroy(session);
}
