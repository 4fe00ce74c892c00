/* Random numbers and hashes. The values are those that LiteRT gives. */
#include "ferry/train.h"
#include "support/literal.h"

#include <math.h>
#include <string.h>

#define SEEDS .seeds = {{5, 0}, {7, 1}}
#define UINT64S(shape, ...) LITERAL(FERRY_UINT64, uint64_t, shape, __VA_ARGS__)

static void expect_stream(ferry_operator op, literals inputs, literal first, literal second) {
    ferry_session *session = NULL;
    ASSERT_OK(open_operator(op, inputs, ALL(first), &session));
    expect_run(session, ALL(first));
    expect_run(session, ALL(second));
    ASSERT_OK(ferry_session_reset_state(session, &test_error));
    expect_run(session, ALL(first));
    ferry_session_destroy(session);
}

TEST(seeded_numbers_go_on_from_run_to_run_until_a_reset) {
    expect_stream(OPERATOR(RANDOM_UNIFORM, SEEDS), ALL(constant(INT32S(S(1), 3))),
                  FLOATS(S(3), 0.44746375F, 0.62075698F, 0.25906932F),
                  FLOATS(S(3), 0.20554817F, 0.58325720F, 0.51164818F));
    expect_stream(OPERATOR(RANDOM_STANDARD_NORMAL, SEEDS), ALL(INT32S(S(1), 2)),
                  FLOATS(S(2), -0.87252676F, -0.92033499F),
                  FLOATS(S(2), -0.88866597F, -1.5409162F));
    expect_stream(
        OPERATOR(MULTINOMIAL, SEEDS),
        ALL(constant(FLOATS(S(1, 4), 0, 1, -INFINITY, 0.5F)), constant(INT32S(FERRY_SCALAR, 5))),
        INT32S(S(1, 5), 1, 0, 1, 0, 1), INT32S(S(1, 5), 3, 1, 1, 1, 3));
}

TEST(unseeded_numbers_differ_between_sessions) {
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(open_operator(OPERATOR(RANDOM_UNIFORM, 0), ALL(constant(INT32S(S(1), 8))),
                                ALL(FLOATS(S(1), 0)), &sessions[i]));
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
    }
    ck_assert_mem_ne(ferry_session_output_data(sessions[0], 0),
                     ferry_session_output_data(sessions[1], 0), 8 * sizeof(float));
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
}

TEST(each_sample_of_a_batch_gets_its_own_noise) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, S(1, 3));
    int32_t shape = ferry_builder_integers(b, FERRY_LIST(1, 3));
    int32_t noise = ferry_builder_apply(b, FERRY_OP_RANDOM_UNIFORM, &shape, 1, FERRY_PARAMS(SEEDS));
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(x, noise), NULL));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    float zeros[6] = {0};
    ASSERT_OK(ferry_session_set_batch(session, 2, &test_error));
    ASSERT_OK(ferry_session_set_input(session, 0, zeros, sizeof zeros, &test_error));
    expect_run(session, ALL(FLOATS(S(2, 3), 0.44746375F, 0.62075698F, 0.25906932F, 0.20554817F,
                                   0.58325720F, 0.51164818F)));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(the_bit_generator_advances_its_state) {
    literal state = UINT64S(S(2), 3, 9);
    expect_operator(OPERATOR(STABLEHLO_RNG_BIT_GENERATOR, .mode = 1, .dims = S(3)), ALL(state),
                    ALL(UINT64S(S(2), 3, 10), INT32S(S(3), -757833735, -322813138, 1098771480)));
    expect_operator(OPERATOR(STABLEHLO_RNG_BIT_GENERATOR, .mode = 2, .dims = S(3)), ALL(state),
                    ALL(UINT64S(S(2), 3, 11), INT32S(S(3), -2031012961, 1016631374, 167328752)));
}

/* FarmHash has a way of its own for each of these lengths. */
TEST(lsh_projection_hashes_items_of_any_length) {
    static const int32_t cases[][2] = {{1, 8328456},  {8, 15511941},  {20, 2063657},
                                       {40, 2099863}, {124, 7138881}, {200, 16466271}};
    float seeds[24];
    uint8_t item[200];
    for (int i = 0; i < 200; i++) {
        seeds[i % 24] = (float)(i % 24);
        item[i] = (uint8_t)i;
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect_operator(OPERATOR(LSH_PROJECTION, .mode = 1),
                        ALL({LITERAL_INPUT, FERRY_FLOAT32, S(1, 24), seeds},
                            {LITERAL_INPUT, FERRY_UINT8, S(1, cases[i][0]), item}),
                        ALL(INT32S(S(1), cases[i][1])));
}
