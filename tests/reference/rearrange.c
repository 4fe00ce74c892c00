/* Operators that only move elements, on cases small enough to follow from their definitions. */
#include "support/literal.h"

#define LIST_OF(...)                                                                               \
    constant(INT32S(S(sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)), __VA_ARGS__))
#define SIX(shape) INT32S(shape, 1, 2, 3, 4, 5, 6)
#define EIGHT(shape) INT32S(shape, 1, 2, 3, 4, 5, 6, 7, 8)

TEST(a_slice_of_size_minus_one_runs_to_the_end) {
    expect_operator(OPERATOR(SLICE, 0), ALL(SIX(S(2, 3)), LIST_OF(0, 1), LIST_OF(2, -1)),
                    ALL(INT32S(S(2, 2), 2, 3, 5, 6)));
    ASSERT_FAILS(
        try_operator(OPERATOR(SLICE, 0), ALL(SIX(S(6)), LIST_OF(4), LIST_OF(3)), ALL(SIX(S(3)))),
        FERRY_BAD_MODEL, "SLICE");
}

TEST(a_strided_slice_follows_numpy) {
    literal x = SIX(S(2, 3));
    /* x[-1, ::-2] */
    expect_operator(OPERATOR(STRIDED_SLICE, .begin_mask = 2, .end_mask = 2, .shrink_axis_mask = 1),
                    ALL(x, LIST_OF(-1, 0), LIST_OF(0, 0), LIST_OF(1, -2)), ALL(INT32S(S(2), 6, 4)));
    /* x[..., None, 1:99] */
    expect_operator(OPERATOR(STRIDED_SLICE, .ellipsis_mask = 1, .new_axis_mask = 2),
                    ALL(x, LIST_OF(0, 0, 1), LIST_OF(0, 0, 99), LIST_OF(1, 1, 1)),
                    ALL(INT32S(S(2, 1, 2), 2, 3, 5, 6)));
}

TEST(an_offset_counts_from_where_the_slice_begins) {
    ferry_operator op = OPERATOR(STRIDED_SLICE, .end_is_offset = true);
    literal x = SIX(S(6));
    expect_operator(op, ALL(x, LIST_OF(-2), LIST_OF(2), LIST_OF(1)), ALL(INT32S(S(2), 5, 6)));
    expect_operator(op, ALL(x, LIST_OF(-9), LIST_OF(3), LIST_OF(2)), ALL(INT32S(S(2), 1, 3)));
    expect_operator(op, ALL(x, LIST_OF(2), LIST_OF(-3), LIST_OF(-1)), ALL(INT32S(S(3), 3, 2, 1)));
    op.params.begin_mask = 1;
    expect_operator(op, ALL(x, LIST_OF(3), LIST_OF(2), LIST_OF(1)), ALL(INT32S(S(2), 1, 2)));
}

TEST(splits_and_packs_are_inverses) {
    literal whole = SIX(S(3, 2)), odd = INT32S(S(3), 1, 3, 5), even = INT32S(S(3), 2, 4, 6);
    expect_operator(OPERATOR(PACK, .axis = -1, .count = 2), ALL(odd, even), ALL(whole));
    expect_operator(OPERATOR(UNPACK, .axis = 1, .count = 2), ALL(whole), ALL(odd, even));
    expect_operator(OPERATOR(SPLIT, .count = 2), ALL(LIST_OF(1), whole),
                    ALL(INT32S(S(3, 1), 1, 3, 5), INT32S(S(3, 1), 2, 4, 6)));
    expect_operator(OPERATOR(SPLIT_V, .count = 2), ALL(whole, LIST_OF(-1, 1), LIST_OF(0)),
                    ALL(INT32S(S(2, 2), 1, 2, 3, 4), INT32S(S(1, 2), 5, 6)));
}

TEST(padding_fills_reflects_or_repeats_the_edge) {
    literal x = INT32S(S(3), 1, 2, 3), widths = constant(INT32S(S(1, 2), 2, 1));
    expect_operator(OPERATOR(PAD, 0), ALL(x, widths), ALL(INT32S(S(6), 0, 0, 1, 2, 3, 0)));
    expect_operator(OPERATOR(PADV2, 0), ALL(x, widths, LIST_OF(9)),
                    ALL(INT32S(S(6), 9, 9, 1, 2, 3, 9)));
    expect_operator(OPERATOR(MIRROR_PAD, .mode = 0), ALL(x, widths),
                    ALL(INT32S(S(6), 3, 2, 1, 2, 3, 2)));
    expect_operator(OPERATOR(MIRROR_PAD, .mode = 1), ALL(x, widths),
                    ALL(INT32S(S(6), 2, 1, 1, 2, 3, 3)));
}

TEST(space_moves_to_depth_and_back) {
    literal space = EIGHT(S(1, 2, 4, 1)), depth = INT32S(S(1, 1, 2, 4), 1, 2, 5, 6, 3, 4, 7, 8);
    expect_operator(OPERATOR(SPACE_TO_DEPTH, .block_size = 2), ALL(space), ALL(depth));
    expect_operator(OPERATOR(DEPTH_TO_SPACE, .block_size = 2), ALL(depth), ALL(space));
}

TEST(space_moves_to_the_batch_and_back) {
    literal space = SIX(S(1, 2, 3, 1)), batch = INT32S(S(4, 1, 2, 1), 0, 2, 1, 3, 0, 5, 4, 6);
    literal margins = constant(INT32S(S(2, 2), 0, 0, 1, 0));
    expect_operator(OPERATOR(SPACE_TO_BATCH_ND, 0), ALL(space, LIST_OF(2, 2), margins), ALL(batch));
    expect_operator(OPERATOR(BATCH_TO_SPACE_ND, 0), ALL(batch, LIST_OF(2, 2), margins), ALL(space));
}

TEST(axes_are_swapped_reversed_and_repeated) {
    literal x = SIX(S(2, 3)), column = INT32S(S(2, 1), 1, 2);
    expect_operator(OPERATOR(TRANSPOSE, 0), ALL(x, LIST_OF(1, 0)),
                    ALL(INT32S(S(3, 2), 1, 4, 2, 5, 3, 6)));
    expect_operator(OPERATOR(REVERSE_V2, 0), ALL(x, LIST_OF(-1)),
                    ALL(INT32S(S(2, 3), 3, 2, 1, 6, 5, 4)));
    expect_operator(OPERATOR(TILE, 0), ALL(column, LIST_OF(2, 2)),
                    ALL(INT32S(S(4, 2), 1, 1, 2, 2, 1, 1, 2, 2)));
    expect_operator(OPERATOR(BROADCAST_TO, 0), ALL(column, LIST_OF(1, 2, 2)),
                    ALL(INT32S(S(1, 2, 2), 1, 1, 2, 2)));
}

TEST(axes_of_one_come_and_go) {
    expect_operator(OPERATOR(EXPAND_DIMS, 0), ALL(SIX(S(2, 3)), LIST_OF(-1)), ALL(SIX(S(2, 3, 1))));
    expect_operator(OPERATOR(SQUEEZE, 0), ALL(SIX(S(1, 6, 1))), ALL(SIX(S(6))));
    expect_operator(OPERATOR(SQUEEZE, .dims = {1, {-1}}), ALL(SIX(S(1, 6, 1))), ALL(SIX(S(1, 6))));
}
