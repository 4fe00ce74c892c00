/* Types that are widened first, and mixes of types that only the reference kernels have. */
#include "base/memory.h"
#include "support/literal.h"

#define INT16S(shape, ...) LITERAL(FERRY_INT16, int16_t, shape, __VA_ARGS__)
#define UINT8S(shape, ...) LITERAL(FERRY_UINT8, uint8_t, shape, __VA_ARGS__)
#define HALVES(shape, ...) LITERAL(FERRY_FLOAT16, uint16_t, shape, __VA_ARGS__)
#define BFLOATS(shape, ...) LITERAL(FERRY_BFLOAT16, uint16_t, shape, __VA_ARGS__)
#define UINT64S(shape, ...) LITERAL(FERRY_UINT64, uint64_t, shape, __VA_ARGS__)
#define PACKED(type, shape, ...) LITERAL(FERRY_##type, uint8_t, shape, __VA_ARGS__)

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

TEST(sixteen_bit_floats_go_through_any_float_operator) {
    expect_operator(OPERATOR(SQRT, 0), ALL(HALVES(S(2), ONE, FOUR)), ALL(HALVES(S(2), ONE, TWO)));
    expect_operator(OPERATOR(LESS, 0), ALL(BFLOATS(S(2), 0x3F80, 0x4040), BFLOATS(S(1), 0x4000)),
                    ALL(BOOLS(S(2), 1, 0)));
    expect_operator(OPERATOR(FULLY_CONNECTED, 0),
                    ALL(HALVES(S(1, 2), ONE, TWO), constant(HALVES(S(1, 2), TWO, HALF)),
                        constant(FLOATS(S(1), 1))),
                    ALL(HALVES(S(1, 1), FOUR)));
    /* 257 and 259 lie halfway between two bfloat16 values. */
    expect_operator(OPERATOR(ADD, 0), ALL(BFLOATS(S(2), 0x3F80, 0x4040), BFLOATS(S(1), 0x4380)),
                    ALL(BFLOATS(S(2), 0x4380, 0x4382)));
}

TEST_LOOP(each_float16_result_is_rounded, 2) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT16, S(1));
    int32_t large = ferry_builder_constant(b, "1024", FERRY_FLOAT16, S(1), (uint16_t[]){0x6400});
    int32_t sum = ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(x, large), NULL);
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_SUB, FERRY_LIST(sum, large), NULL));
    ferry_options options = test_options(iteration ? "cpu" : "builtin");
    ferry_session *session = open_session(model, &options);
    const uint16_t given = ONE_AND_A_HALF;
    ASSERT_OK(ferry_session_set_input(session, 0, &given, sizeof given, &test_error));
    expect_run(session, ALL(HALVES(S(1), TWO)));
    ck_assert_int_eq(session_report(session)->operator_count, 2);
    ck_assert_str_eq(session_report(session)->operators[1]->backend, options.backends);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(int2_weights_are_signed_and_start_in_the_lowest_bits) {
    /* 0, 1, -2, -1, 1, -2 */
    literal weights = constant(scaled(PACKED(INT2, S(2, 3), 0xE4, 0x09), 0.5F, 0));
    expect_operator(OPERATOR(FULLY_CONNECTED, 0),
                    ALL(scaled(INT8S(S(1, 3), 2, 4, 8), 1, 0), weights),
                    ALL(scaled(INT8S(S(1, 2), -6, -7), 1, 0)));
    expect_operator(OPERATOR(EMBEDDING_LOOKUP, 0), ALL(INT32S(S(1), 1), weights),
                    ALL(FLOATS(S(1, 3), -0.5F, 0.5F, -1)));
    expect_operator(OPERATOR(DEQUANTIZE, 0), ALL(weights),
                    ALL(FLOATS(S(2, 3), 0, 0.5F, -1, -0.5F, 0.5F, -1)));
}

TEST(four_bit_activations_are_made_and_moved) {
    expect_operator(OPERATOR(QUANTIZE, 0), ALL(FLOATS(S(3), -9, 1.3F, 9)),
                    ALL(scaled(PACKED(UINT4, S(3), 0x50, 0x0F), 0.5F, 2)));
    expect_operator(OPERATOR(CAST, 0), ALL(FLOATS(S(3), -9, 1.7F, -1)),
                    ALL(PACKED(INT4, S(3), 0x18, 0x0F)));
    expect_operator(OPERATOR(CONCATENATION, 0),
                    ALL(PACKED(INT4, S(3), 0x21, 0xF3), PACKED(INT4, S(2), 0x54)),
                    ALL(PACKED(INT4, S(5), 0x21, 0x43, 0x05)));
    expect_operator(OPERATOR(DYNAMIC_UPDATE_SLICE, 0),
                    ALL(PACKED(INT4, S(4), 0x21, 0x43), PACKED(INT4, S(2), 0xBA), INT32S(S(1), 1)),
                    ALL(PACKED(INT4, S(4), 0xA1, 0x4B)));
}

TEST(paddings_and_top_indices_may_be_short) {
    expect_operator(OPERATOR(PAD, 0), ALL(FLOATS(S(1), 5), constant(INT8S(S(1, 2), 1, 2))),
                    ALL(FLOATS(S(4), 0, 5, 0, 0)));
    expect_operator(OPERATOR(TOPK_V2, 0), ALL(FLOATS(S(3), 5, 1, 7), constant(INT16S(S(1), 2))),
                    ALL(FLOATS(S(2), 7, 5), INT16S(S(2), 2, 0)));
}

TEST(a_float16_variable_is_widened_too) {
    expect_operator(OPERATOR(TANH, 0), ALL((literal){LITERAL_STATE, FERRY_FLOAT16, S(2)}),
                    ALL(HALVES(S(2), 0, 0)));
}

TEST(uint64_has_no_sign) {
    expect_operator(OPERATOR(STABLEHLO_MAXIMUM, 0),
                    ALL(UINT64S(S(2), UINT64_MAX, 1), UINT64S(S(2), 1, 2)),
                    ALL(UINT64S(S(2), UINT64_MAX, 2)));
    expect_operator(OPERATOR(CAST, 0), ALL(UINT64S(S(1), UINT64_MAX)), ALL(FLOATS(S(1), 0x1p64F)));
}

TEST(complex_values_are_multiplied_and_taken_apart_in_both_widths) {
    expect_operator(OPERATOR(MUL, 0),
                    ALL(LITERAL(FERRY_COMPLEX64, float, S(2), 1, 2, 0, 1),
                        LITERAL(FERRY_COMPLEX64, float, S(1), 3, 4)),
                    ALL(LITERAL(FERRY_COMPLEX64, float, S(2), -5, 10, -4, 3)));
    expect_operator(OPERATOR(COMPLEX_ABS, 0), ALL(LITERAL(FERRY_COMPLEX128, double, S(1), 3, -4)),
                    ALL(LITERAL(FERRY_FLOAT64, double, S(1), 5)));
}

TEST(plain_bytes_are_averaged_resized_and_multiplied) {
    expect_operator(OPERATOR(AVERAGE_POOL_2D, .padding = FERRY_PADDING_VALID, .filter_h = 1,
                             .filter_w = 2, .stride_h = 1, .stride_w = 2),
                    ALL(UINT8S(S(1, 1, 2, 1), 3, 200)), ALL(UINT8S(S(1, 1, 1, 1), 102)));
    expect_operator(OPERATOR(RESIZE_BILINEAR, .align_corners = true),
                    ALL(UINT8S(S(1, 1, 2, 1), 0, 10), constant(INT32S(S(2), 1, 4))),
                    ALL(UINT8S(S(1, 1, 4, 1), 0, 3, 7, 10)));
    expect_operator(OPERATOR(BATCH_MATMUL, 0),
                    ALL(INT8S(S(1, 2), 100, 50), INT8S(S(2, 1), 100, -2)),
                    ALL(INT32S(S(1, 1), 9900)));
}

TEST(one_refusal_lists_operators_and_types_together) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_INT64, S(4));
    const ferry_operator_type types[] = {FERRY_OP_CUSTOM, FERRY_OP_TANH, FERRY_OP_SIN};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        ferry_tensor like = *ferry_builder_get(b, x);
        int32_t y = ferry_builder_tensor(b, &like);
        ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                    .type = types[i],
                                                    .input_count = 1,
                                                    .output_count = 1,
                                                    .inputs = &x,
                                                    .outputs = &y,
                                                    .custom_name = i ? NULL : "FlexRoll"});
        x = y;
    }
    ferry_model *model = finish_model(b, x);
    ferry_options options = test_options("builtin");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_UNSUPPORTED,
                 "\"FlexRoll\" (operator 0); operator 1 (\"TANH\"): it does not take int64; "
                 "operator 2 (\"SIN\"): it does not take int64. A Flex operator");
    ferry_model_destroy(model);
}

TEST(builtin_runs_a_rare_mix_whatever_the_list_and_the_pins) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT64, S(4));
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_MUL, FERRY_LIST(x, x), NULL));
    ferry_options options = test_options("cpu");
    options.op_backend = "MUL=cpu";
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(session_report(session)->operators[0]->backend, "builtin");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
