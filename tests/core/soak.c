/* Long lives and sudden deaths. */
#include "support/graphs.h"
#include "support/ledger.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static ferry_model *tiny_model(const ferry_allocator *allocator) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(allocator);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 4));
    return finish_model(
        b, add_dense(b, &random, add_unary(b, FERRY_OP_TANH, add_dense(b, &random, x, 4)), 2));
}

/* A joined thread stays listed for a moment. */
static bool threads_fall_to(int count) {
    for (int attempt = 0; attempt < 500 && count_entries("/proc/self/task") > count; attempt++)
        usleep(2000);
    return count_entries("/proc/self/task") <= count;
}

TEST(a_thousand_sessions_and_a_hundred_thousand_runs_hold_no_more_than_the_first) {
    static const float input[4 * 12];
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_model *model = tiny_model(&allocator);
    ferry_options options = test_options("cpu");
    options.allocator = &allocator;
    options.threads = 2;
    options.check_backends = false;
    long held = 0;
    int threads = 0;
    int descriptors = 0;
    for (int life = 0; life < 1000; life++) {
        ferry_session *session = open_session(model, &options);
        ferry_status status = FERRY_OK;
        for (int32_t run = 0; run < 100 && status == FERRY_OK; run++) {
            int32_t batch = 1 + (life % 100 ? 0 : run % 12);
            ferry_session_resize_input(session, 0, FERRY_SHAPE(batch, 4), NULL);
            ferry_session_set_input(session, 0, input, (size_t)batch * 4 * sizeof(float), NULL);
            status = ferry_session_run(session, &test_error);
        }
        ASSERT_OK(status);
        ferry_session_destroy(session);
        if (life == 0) {
            held = account.bytes;
            threads = count_entries("/proc/self/task");
            descriptors = count_entries("/proc/self/fd");
        }
    }
    ck_assert_int_eq(account.bytes, held);
    ck_assert(threads_fall_to(threads));
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
    ferry_model_destroy(model);
}

static _Noreturn void train_for_ever(ferry_session *session, const char *path, int started) {
    bool sound = write(started, "", 1) == 1;
    while (sound)
        sound = ferry_session_train_step(session, NULL, NULL) == FERRY_OK &&
                ferry_session_save_checkpoint(session, path, NULL, NULL) == FERRY_OK;
    _exit(1);
}

TEST(training_killed_at_200_random_moments_always_resumes) {
    ferry_model *model = tiny_model(NULL);
    ferry_options options = test_options("cpu");
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .optimizer = FERRY_OPTIMIZER_ADAM);
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = open_training(model, &options, &training);
        set_random_inputs(sessions[i], 1);
        set_random_targets(sessions[i], 2);
    }
    const char *path = test_path("run.checkpoint");
    ASSERT_OK(ferry_session_save_checkpoint(sessions[0], path, NULL, &test_error));
    test_random random = {1};
    ferry_progress progress = {0};
    int started[2];
    ck_assert_int_eq(pipe(started), 0);
    for (int kills = 0; kills < 200 || progress.step == 0; kills++) {
        pid_t child = fork();
        if (child == 0)
            train_for_ever(sessions[0], path, started[1]);
        int status = 0;
        char signal_byte = 0;
        ck_assert(child > 0 && read(started[0], &signal_byte, 1) == 1);
        usleep((useconds_t)random_between(&random, 0, 5000 + 50 * kills));
        ck_assert(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child &&
                  WIFSIGNALED(status));
        uint64_t before = progress.step;
        ASSERT_OK(ferry_session_load_checkpoint(sessions[0], path, &progress, &test_error));
        ck_assert_uint_ge(progress.step, before);
    }
    for (uint64_t step = 0; step < progress.step; step++)
        ferry_session_train_step(sessions[1], NULL, NULL);
    expect_same_weights(sessions[0], sessions[1], 0);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}
