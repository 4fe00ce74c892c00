/* Mixes of types that only the reference kernels have. */
#include "support/literal.h"

#define INT16S(shape, ...) LITERAL(FERRY_INT16, int16_t, shape, __VA_ARGS__)
#define UINT8S(shape, ...) LITERAL(FERRY_UINT8, uint8_t, shape, __VA_ARGS__)
#define HALVES(shape, ...) LITERAL(FERRY_FLOAT16, uint16_t, shape, __VA_ARGS__)

enum {
    HALF = 0x3800,
    ONE = 0x3C00,
    ONE_AND_A_HALF = 0x3E00,
    TWO = 0x4000,
    THREE = 0x4200,
    FOUR = 0x4400
};

TEST(quantize_heeds_the_scale_of_an_int32) {
    expect_operator(OPERATOR(QUANTIZE, 0), ALL(scaled(INT32S(S(3), 402, -38, INT32_MIN), 0.25F, 2)),
                    ALL(scaled(INT8S(S(3), 101, -9, -128), 1, 1)));
    expect_operator(OPERATOR(QUANTIZE, 0), ALL(scaled(INT16S(S(2), 30000, -3), 1, 0)),
                    ALL(scaled(INT32S(S(2), 120005, -7), 0.25F, 5)));
    ASSERT_FAILS(try_operator(OPERATOR(QUANTIZE, 0), ALL(INT32S(S(1), 1)),
                              ALL(scaled(INT8S(S(1), 1), 1, 0))),
                 FERRY_UNSUPPORTED, "without a scale");
}

TEST(int8_products_may_have_wider_results) {
    expect_operator(OPERATOR(FULLY_CONNECTED, 0),
                    ALL(scaled(INT8S(S(1, 2), 101, 51), 1, 1),
                        constant(scaled(INT8S(S(1, 2), 100, -2), 0.5F, 0))),
                    ALL(scaled(INT16S(S(1, 1), 4950), 1, 0)));
    expect_operator(
        OPERATOR(BATCH_MATMUL, 0),
        ALL(scaled(INT8S(S(1, 2), 100, 50), 0.5F, 0), scaled(INT8S(S(2, 1), 100, -2), 0.5F, 0)),
        ALL(scaled(INT32S(S(1, 1), 9900), 0.25F, 0)));
    ASSERT_FAILS(try_operator(OPERATOR(BATCH_MATMUL, 0),
                              ALL(scaled(INT8S(S(1, 2), 100, 50), 0.5F, 0),
                                  scaled(INT8S(S(2, 1), 100, -2), 0.5F, 0)),
                              ALL(scaled(INT32S(S(1, 1), 0), 1, 0))),
                 FERRY_UNSUPPORTED, "product of their scales");
}

TEST(bytes_without_a_scale_are_pooled) {
    expect_operator(OPERATOR(MAX_POOL_2D, .padding = FERRY_PADDING_VALID, .filter_h = 1,
                             .filter_w = 2, .stride_h = 1, .stride_w = 2),
                    ALL(UINT8S(S(1, 1, 4, 1), 3, 200, 7, 0)), ALL(UINT8S(S(1, 1, 2, 1), 200, 7)));
}

TEST(float16_has_arithmetic_and_tables) {
    expect_operator(OPERATOR(ADD, 0), ALL(HALVES(S(2), ONE, THREE), HALVES(S(1), ONE)),
                    ALL(HALVES(S(2), TWO, FOUR)));
    expect_operator(OPERATOR(DIV, 0), ALL(HALVES(S(2), ONE, THREE), HALVES(S(1), TWO)),
                    ALL(HALVES(S(2), HALF, ONE_AND_A_HALF)));
    expect_operator(OPERATOR(EMBEDDING_LOOKUP, 0),
                    ALL(INT32S(S(1), 1), constant(HALVES(S(2, 2), ONE, TWO, HALF, THREE))),
                    ALL(FLOATS(S(1, 2), 0.5F, 3)));
}

TEST(builtin_runs_a_rare_mix_whatever_the_list_and_the_pins) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT16, S(4));
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_MUL, FERRY_LIST(x, x), NULL));
    ferry_options options = test_options("cpu");
    options.op_backend = "MUL=cpu";
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(session_report(session)->operators[0]->backend, "builtin");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
