/* Indices out of range, integers that overflow, and empty tensors. */
#include "graph/operator_table.h"
#include "reference/reference.h"
#include "support/literal.h"

#include <math.h>

TEST(every_operator_with_a_shape_rule_has_a_kernel) {
    int covered = 0;
    for (int type = FERRY_OP_ROPE; type < 256; type++) {
        const operator_info *info = operator_find((ferry_operator_type)type);
        ferry_operator op = {.type = (ferry_operator_type)type};
        if (info && info->shape_rule) {
            ck_assert_msg(reference_run_with(&(ferry_operands){.op = &op}, NULL, NULL) == FERRY_OK,
                          "%s", info->name);
            covered++;
        }
    }
    ck_assert_int_gt(covered, 100);
}

TEST_LOOP(an_index_out_of_range_is_an_error, 3) {
    int32_t index = (int32_t[]){-1, 3, INT32_MAX}[iteration];
    literal table = FLOATS(S(3), 1, 2, 3);
    literal one = FLOATS(S(1), 1);
    literal length = constant(INT32S(S(1), 3));
    ASSERT_FAILS(try_operator(OPERATOR(GATHER, 0), ALL(table, INT32S(S(1), index)), ALL(one)),
                 FERRY_BAD_DATA, "out of range");
    ASSERT_FAILS(try_operator(OPERATOR(GATHER_ND, 0), ALL(table, INT32S(S(1), index)), ALL(one)),
                 FERRY_BAD_DATA, "out of range");
    ASSERT_FAILS(
        try_operator(OPERATOR(EMBEDDING_LOOKUP, 0), ALL(INT32S(S(1), index), table), ALL(one)),
        FERRY_BAD_DATA, "out of range");
    ASSERT_FAILS(
        try_operator(OPERATOR(SCATTER_ND, 0), ALL(INT32S(S(1, 1), index), one, length), ALL(one)),
        FERRY_BAD_DATA, "out of range");
    ASSERT_FAILS(try_operator(OPERATOR(SPARSE_TO_DENSE, 0),
                              ALL(INT32S(S(1), index), length, one, one), ALL(one)),
                 FERRY_BAD_DATA, "out of range");
    expect_operator(OPERATOR(ONE_HOT, .axis = -1),
                    ALL(INT32S(S(1), index), length, one, FLOATS(S(1), 7)),
                    ALL(FLOATS(S(1, 3), 7, 7, 7)));
}

TEST(an_update_is_moved_until_it_fits) {
    expect_operator(
        OPERATOR(DYNAMIC_UPDATE_SLICE, 0),
        ALL(INT32S(S(2, 3), 1, 2, 3, 4, 5, 6), INT32S(S(1, 2), 8, 9), INT32S(S(2), -5, 99)),
        ALL(INT32S(S(2, 3), 1, 8, 9, 4, 5, 6)));
}

TEST(integer_division_floors_wraps_and_refuses_zero) {
    literals inputs = ALL(INT32S(S(4), 7, -7, 7, INT32_MIN), INT32S(S(4), 2, 2, -2, -1));
    expect_operator(OPERATOR(DIV, 0), inputs, ALL(INT32S(S(4), 3, -3, -3, INT32_MIN)));
    expect_operator(OPERATOR(FLOOR_DIV, 0), inputs, ALL(INT32S(S(4), 3, -4, -4, INT32_MIN)));
    expect_operator(OPERATOR(FLOOR_MOD, 0), inputs, ALL(INT32S(S(4), 1, 1, -1, 0)));
    literal zero = INT32S(S(1), 0);
    ASSERT_FAILS(try_operator(OPERATOR(FLOOR_MOD, 0), ALL(zero, zero), ALL(zero)), FERRY_BAD_DATA,
                 "divided by zero");
}

/* 0.1F and 0.2F are a little more than a tenth and a fifth. */
TEST(float_division_floors_the_exact_quotient) {
    literals inputs = ALL(FLOATS(S(4), 1, 6, -1, -1e-30F), FLOATS(S(4), 0.1F, 0.2F, 0.1F, 1e30F));
    expect_operator(OPERATOR(FLOOR_DIV, 0), inputs, ALL(FLOATS(S(4), 9, 29, -10, -1)));
    expect_operator(OPERATOR(FLOOR_MOD, 0), ALL(FLOATS(S(2), 1, -1), FLOATS(S(1), 0.1F)),
                    ALL(FLOATS(S(2), 0.1F, 0)));
}

TEST(a_nan_is_both_the_largest_value_and_the_smallest) {
    literal x = FLOATS(S(1, 3, 3, 1), 1, 3, 2, NAN, 5, 4, 6, NAN, NAN);
    literals rows = ALL(x, constant(INT32S(S(1), 2)));
    expect_operator(OPERATOR(REDUCE_MAX, 0), rows, ALL(FLOATS(S(1, 3, 1), 3, NAN, NAN)));
    expect_operator(OPERATOR(REDUCE_MIN, 0), rows, ALL(FLOATS(S(1, 3, 1), 1, NAN, NAN)));
    expect_operator(OPERATOR(ARG_MAX, .out_type = FERRY_INT32), rows,
                    ALL(INT32S(S(1, 3, 1), 1, 0, 1)));
    expect_operator(OPERATOR(ARG_MIN, .out_type = FERRY_INT32), rows,
                    ALL(INT32S(S(1, 3, 1), 0, 0, 1)));
    expect_operator(OPERATOR(MAX_POOL_2D, .padding = FERRY_PADDING_VALID, .stride_h = 1,
                             .stride_w = 1, .filter_h = 1, .filter_w = 2),
                    ALL(x), ALL(FLOATS(S(1, 3, 2, 1), 3, 3, NAN, 5, NAN, NAN)));
    literal a = FLOATS(S(3), 1, NAN, 3), b = FLOATS(S(3), NAN, 2, 4);
    expect_operator(OPERATOR(MAXIMUM, 0), ALL(a, b), ALL(FLOATS(S(3), NAN, NAN, 4)));
    expect_operator(OPERATOR(MINIMUM, 0), ALL(a, b), ALL(FLOATS(S(3), NAN, NAN, 3)));
    expect_operator(OPERATOR(SIGN, 0), ALL(a), ALL(FLOATS(S(3), 1, NAN, 1)));
    expect_operator(OPERATOR(TOPK_V2, 0), ALL(a, constant(INT32S(S(1), 2))),
                    ALL(FLOATS(S(2), NAN, 3), INT32S(S(2), 1, 2)));
}

TEST(large_int64_values_compare_exactly) {
    literals inputs = ALL(LITERAL(FERRY_INT64, int64_t, S(2), INT64_MAX, INT64_MAX - 1),
                          LITERAL(FERRY_INT64, int64_t, S(1), INT64_MAX - 1));
    expect_operator(OPERATOR(EQUAL, 0), inputs, ALL(BOOLS(S(2), 0, 1)));
    expect_operator(OPERATOR(GREATER, 0), inputs, ALL(BOOLS(S(2), 1, 0)));
}

TEST(a_cast_truncates_and_saturates) {
    expect_operator(OPERATOR(CAST, 0), ALL(FLOATS(S(5), 1.9F, -1.9F, 1e20F, -INFINITY, NAN)),
                    ALL(INT32S(S(5), 1, -1, INT32_MAX, INT32_MIN, 0)));
    expect_operator(OPERATOR(CAST, 0), ALL(FLOATS(S(5), 1, -2, 65504, 1e6F, 0x1p-24F)),
                    ALL(LITERAL(FERRY_FLOAT16, uint16_t, S(5), 0x3C00, 0xC000, 0x7BFF, 0x7C00, 1)));
}

TEST(reducing_nothing_gives_the_neutral_value) {
    literals inputs = ALL(FLOATS(S(2, 0), 0), constant(INT32S(S(1), 1)));
    expect_operator(OPERATOR(SUM, 0), inputs, ALL(FLOATS(S(2), 0, 0)));
    expect_operator(OPERATOR(REDUCE_PROD, 0), inputs, ALL(FLOATS(S(2), 1, 1)));
    expect_operator(OPERATOR(CONCATENATION, .axis = 1), ALL(inputs.items[0], FLOATS(S(2, 1), 1, 2)),
                    ALL(FLOATS(S(2, 1), 1, 2)));
}

TEST(top_k_keeps_equal_values_in_order) {
    expect_operator(OPERATOR(TOPK_V2, 0),
                    ALL(FLOATS(S(6), 1, 5, 2, 5, 0, 2), constant(INT32S(S(1), 4))),
                    ALL(FLOATS(S(4), 5, 5, 2, 2), INT32S(S(4), 1, 3, 2, 5)));
}

TEST(a_hashtable_lookup_marks_its_misses) {
    expect_operator(OPERATOR(HASHTABLE_LOOKUP, 0),
                    ALL(INT32S(S(3), 9, 5, -2), INT32S(S(3), -2, 4, 9), FLOATS(S(3), 1, 2, 3)),
                    ALL(FLOATS(S(3), 3, 0, 1), LITERAL(FERRY_UINT8, uint8_t, S(3), 1, 0, 1)));
}
