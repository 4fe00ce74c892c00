/* Inputs whose fixed axes are resized. */
#include "support/graphs.h"

typedef enum tail { ROWS, ONE_ROW, WHOLE, DENSE, FLAT_DENSE, SLICE, SHIFT, CONVOLUTION } tail;

/* The same operators on a picture of any shape, with constants that are made for [1, 4, 2, 2]. */
static ferry_model *build(tail kind, ferry_shape shape) {
    ferry_builder *b = ferry_builder_create(NULL);
    test_random random = {1};
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    x = ferry_builder_apply(b, FERRY_OP_TANH, FERRY_LIST(x), NULL);
    if (kind == FLAT_DENSE) {
        int32_t target = ferry_builder_integers(b, FERRY_LIST(1, -1));
        x = ferry_builder_apply(b, FERRY_OP_RESHAPE, FERRY_LIST(x, target), NULL);
        kind = DENSE;
    }
    if (kind == ROWS || kind == ONE_ROW || kind == WHOLE) {
        int32_t target =
            ferry_builder_integers(b, FERRY_LIST(kind == ROWS ? -1 : 1, kind == ONE_ROW ? -1 : 16));
        x = ferry_builder_apply(b, FERRY_OP_RESHAPE, FERRY_LIST(x, target), NULL);
    } else if (kind == DENSE) {
        int32_t weights = random_constant(b, &random, "w", FERRY_SHAPE(3, 16), 1);
        x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, weights), NULL);
    } else if (kind == SLICE) {
        int32_t begin = ferry_builder_integers(b, FERRY_LIST(0, 0, 0, 0));
        int32_t size = ferry_builder_integers(b, FERRY_LIST(1, -1, 2, 1));
        x = ferry_builder_apply(b, FERRY_OP_SLICE, FERRY_LIST(x, begin, size), NULL);
    } else if (kind == SHIFT) {
        int32_t shift = random_constant(b, &random, "shift", FERRY_SHAPE(4, 1, 2), 1);
        x = ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(shift, x), NULL);
    } else if (kind == CONVOLUTION) {
        int32_t filter = random_constant(b, &random, "w", FERRY_SHAPE(4, 1, 1, 2), 1);
        x = ferry_builder_apply(b, FERRY_OP_CONV_2D, FERRY_LIST(x, filter), NULL);
    }
    return finish_model(b, x);
}

static ferry_status run_at(ferry_session *session, ferry_shape shape) {
    ASSERT_OK(ferry_session_resize_input(session, 0, shape, &test_error));
    set_random_inputs(session, 1);
    return ferry_session_run(session, &test_error);
}

static void expect_as_if_built(ferry_session *session, tail kind, ferry_shape shape) {
    ferry_options options = test_options("builtin");
    ferry_model *model = build(kind, shape);
    ferry_session *built = open_session(model, &options);
    ASSERT_OK(run_at(built, shape));
    ASSERT_OK(run_at(session, shape));
    expect_same_outputs(session, built, 1e-5);
    ferry_session_destroy(built);
    ferry_model_destroy(model);
}

TEST(fixed_axes_are_resized_unless_a_constant_holds_their_length) {
    const ferry_shape in_file = {4, {1, 4, 2, 2}}, batch = {4, {3, 4, 2, 2}},
                      tall = {4, {1, 8, 2, 2}};
    const struct {
        tail kind;
        ferry_shape fits, misfits;
    } cases[] = {{ROWS, batch, tall},
                 {ONE_ROW, tall, batch},
                 {WHOLE, in_file, {4, {1, 2, 4, 2}}},
                 {WHOLE, in_file, batch},
                 {DENSE, batch, tall},
                 {FLAT_DENSE, batch, tall},
                 {SLICE, tall, batch},
                 {SHIFT, {4, {2, 4, 5, 2}}, {4, {1, 1, 2, 2}}},
                 {CONVOLUTION, {4, {2, 5, 7, 2}}, {4, {1, 4, 2, 4}}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ferry_options options = test_options("cpu");
        ferry_model *model = build(cases[i].kind, in_file);
        ferry_session *session = open_session(model, &options);
        ASSERT_FAILS(run_at(session, cases[i].misfits), FERRY_BAD_DATA,
                     "has the shape [1, 4, 2, 2], and cannot be");
        expect_as_if_built(session, cases[i].kind, cases[i].fits);
        expect_as_if_built(session, cases[i].kind, in_file);
        ferry_session_destroy(session);
        ferry_model_destroy(model);
    }
}

TEST(a_batch_keeps_its_axis_while_others_are_resized) {
    ferry_options options = test_options("cpu");
    ferry_model *model = build(ONE_ROW, FERRY_SHAPE(1, 4, 2, 2));
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(ferry_session_set_batch(session, 3, &test_error));
    ASSERT_OK(run_at(session, FERRY_SHAPE(3, 8, 2, 2)));
    ck_assert(ferry_shape_equal(&ferry_session_output(session, 0)->shape, &FERRY_SHAPE(3, 32)));
    ASSERT_FAILS(ferry_session_resize_input(session, 0, FERRY_SHAPE(2, 8, 2, 2), &test_error),
                 FERRY_BAD_DATA, "cannot be");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
