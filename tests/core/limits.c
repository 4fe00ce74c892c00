/* What a session has met before does not count against its memory limit. */
#include "support/graphs.h"

enum { LIMIT_STEP = 64 << 10, LARGEST_SIDE = 24, CHANNELS = 48 };

/* Its weights are packed one way for small pictures, and another for large ones. */
static ferry_model *convolutions(void) {
    test_random random = {11};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, -1, -1, CHANNELS));
    for (int layer = 0; layer < 3; layer++)
        x = add_unary(b, FERRY_OP_TANH, add_conv(b, &random, x, CHANNELS, 3));
    return finish_model(b, x);
}

static ferry_status work_at(ferry_session *session, int32_t side, bool trains) {
    FERRY_TRY(
        ferry_session_resize_input(session, 0, FERRY_SHAPE(1, side, side, CHANNELS), &test_error));
    FERRY_TRY(ferry_session_prepare(session, &test_error));
    set_random_inputs(session, 1);
    if (!trains)
        return ferry_session_run(session, &test_error);
    set_random_targets(session, 1);
    return ferry_session_train_step(session, NULL, &test_error);
}

static ferry_status open_limited(const ferry_model *model, size_t limit, bool trains,
                                 ferry_session **session) {
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    options.memory_limit = limit;
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .batch = 1);
    return trains
               ? ferry_session_create_for_training(model, &options, &training, session, &test_error)
               : ferry_session_create(model, &options, session, &test_error);
}

TEST_LOOP(a_limit_that_fits_a_shape_in_a_fresh_session_fits_it_after_others, 2) {
    bool trains = iteration;
    ferry_model *model = convolutions();
    ferry_session *fresh = NULL, *used = NULL;
    size_t limit = 0;
    for (ferry_status status = FERRY_NO_MEMORY; status != FERRY_OK;) {
        ck_assert_int_eq(status, FERRY_NO_MEMORY);
        ferry_session_destroy(fresh);
        limit += LIMIT_STEP;
        status = open_limited(model, limit, trains, &fresh);
        if (status == FERRY_OK)
            status = work_at(fresh, LARGEST_SIDE, trains);
    }
    ASSERT_OK(open_limited(model, limit, trains, &used));
    static const int32_t sides[] = {2, 4, LARGEST_SIDE, 3, 5, 6, 7, 8, 9, 10, LARGEST_SIDE};
    for (size_t i = 0; i < sizeof sides / sizeof *sides; i++)
        ASSERT_OK(work_at(used, sides[i], trains));
    if (!trains)
        expect_same_outputs(used, fresh, 0);
    ferry_session_destroy(fresh);
    ferry_session_destroy(used);
    ferry_model_destroy(model);
}
