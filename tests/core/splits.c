/* Any split of any model across backends gives the same answers, and the same gradients. */
#include "support/graphs.h"

enum { GRAPHS_PER_CASE = 12 };

TEST_LOOP(random_splits_match_cpu_alone, 4) {
    SKIP_UNLESS(iteration || has_opencl(), "there is no OpenCL device");
    ferry_options alone = test_options("cpu");
    const char *backends = all_backends();
    for (uint64_t seed = (uint64_t)iteration * GRAPHS_PER_CASE, end = seed + GRAPHS_PER_CASE;
         seed < end; seed++) {
        ferry_model *model = random_graph(seed);
        ferry_options split = test_options(iteration ? "example;cpu;builtin" : backends);
        split.op_backend = random_pins(model, &split, NULL, seed);
        split.check_backends = seed % 2;
        split.threads = 1 + (int32_t)(seed % 3);
        ferry_session *sessions[] = {open_session(model, &split), open_session(model, &alone)};
        for (int run = 0; run < 4; run++) {
            set_random_inputs(sessions[run % 2], seed + run / 2);
            ASSERT_OK(ferry_session_run(sessions[run % 2], &test_error));
        }
        expect_same_outputs(sessions[0], sessions[1], 1e-4);
        ferry_session_destroy(sessions[0]);
        ferry_session_destroy(sessions[1]);
        ferry_model_destroy(model);
    }
}

static ferry_session *train_twice(const ferry_model *model, const ferry_options *options,
                                  const ferry_training *training, float *loss) {
    ferry_session *session = open_training(model, options, training);
    set_random_inputs(session, 1);
    set_random_targets(session, 2);
    for (int step = 0; step < 2; step++)
        ASSERT_OK(ferry_session_train_step(session, loss, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    return session;
}

static int32_t count_crossing_derivatives(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    int32_t count = 0;
    for (int32_t i = 0; i < report->permute_count; i++)
        count += report->permutes[i]->backward && report->permutes[i]->bytes > 0;
    return count;
}

TEST_LOOP(random_splits_train_like_cpu_alone, 4) {
    SKIP_UNLESS(iteration || has_opencl(), "there is no OpenCL device");
    ferry_options alone = test_options("cpu");
    const char *backends = all_backends();
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 0.02F, .momentum = 0.5F);
    int32_t crossings = 0;
    for (uint64_t seed = (uint64_t)iteration * GRAPHS_PER_CASE, end = seed + GRAPHS_PER_CASE;
         seed < end; seed++) {
        ferry_model *model = random_graph(seed + 1000);
        ferry_options split = test_options(iteration ? "example;cpu" : backends);
        split.op_backend = random_pins(model, &split, &training, seed);
        split.check_backends = seed % 2;
        float losses[2] = {0};
        ferry_session *got = train_twice(model, &split, &training, &losses[0]);
        ferry_session *expected = train_twice(model, &alone, &training, &losses[1]);
        ASSERT_CLOSE(&losses[0], &losses[1], 1, 1e-4);
        expect_same_weights(got, expected, 2e-4);
        expect_same_outputs(got, expected, 1e-3);
        crossings += count_crossing_derivatives(got);
        ferry_session_destroy(got);
        ferry_session_destroy(expected);
        ferry_model_destroy(model);
    }
    ck_assert_int_gt(crossings, GRAPHS_PER_CASE);
}

/* With SGD, a weight moves by the rate times its gradient. */
TEST_LOOP(gradients_of_random_graphs_match_finite_differences, 12) {
    const float rate = 1.0F / 64;
    const float nudge = 1.0F / 512;
    ferry_model *model = random_graph(2000 + (uint64_t)iteration);
    ferry_options options = test_options("example;cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = rate);
    ferry_session *session = open_training(model, &options, &training);
    set_random_inputs(session, 1);
    set_random_targets(session, 2);
    float *before = read_weight(session, 0);
    size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, 0));
    size_t at = bytes / sizeof(float) / 2;
    float original = before[at];
    float losses[2] = {0};
    for (int side = 0; side < 3; side++) {
        before[at] = original + (side == 0 ? nudge : side == 1 ? -nudge : 0);
        ASSERT_OK(ferry_session_write_weight(session, 0, before, bytes, &test_error));
        ASSERT_OK(side < 2 ? ferry_session_evaluate(session, &losses[side], &test_error)
                           : ferry_session_train_step(session, NULL, &test_error));
    }
    ck_assert_float_eq_tol((original - read_weight(session, 0)[at]) / rate,
                           (losses[0] - losses[1]) / (2 * nudge), 5e-3F * (1 + losses[0]));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
