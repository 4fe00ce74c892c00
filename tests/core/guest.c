/* Ferry inside someone else's process: its memory, its threads and its floating-point mode. */
#include "support/graphs.h"
#include "support/ledger.h"

#include <fenv.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

TEST_LOOP(a_run_and_a_training_step_make_no_call_to_the_allocator, 4) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_model *model = small_classifier(2);
    ferry_options options = test_options(iteration / 2 ? "example;cpu" : "cpu");
    options.allocator = &allocator;
    options.threads = 2;
    options.check_backends = false;
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .optimizer = FERRY_OPTIMIZER_ADAM);
    bool trains = iteration % 2;
    ferry_session *session =
        trains ? open_training(model, &options, &training) : open_session(model, &options);
    set_random_inputs(session, 1);
    if (trains)
        set_random_targets(session, 1);
    long calls = account.calls;
    ck_assert_int_gt(calls, 0);
    for (int run = 0; run < 3; run++)
        ASSERT_OK(trains ? ferry_session_train_step(session, NULL, &test_error)
                         : ferry_session_run(session, &test_error));
    ck_assert_int_eq(account.calls, calls);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    ck_assert_int_eq(account.blocks, 0);
}

enum { SESSIONS = 8, WIDTH = 512, WEIGHT_BYTES = WIDTH * WIDTH * 4 };

static ferry_model *wide_layer(const ferry_allocator *allocator) {
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(allocator);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, 2, 4, WIDTH));
    return finish_model(b, add_conv(b, &random, x, WIDTH, 1));
}

typedef struct client {
    const ferry_model *model;
    const ferry_options *options;
    ferry_session *session;
    ferry_status status;
} client;

static void *serve(void *user) {
    static const float zeros[8 * WIDTH];
    client *self = user;
    self->status = ferry_session_create(self->model, self->options, &self->session, NULL);
    if (self->status == FERRY_OK)
        self->status = ferry_session_set_input(self->session, 0, zeros, sizeof zeros, NULL);
    for (int run = 0; run < 5 && self->status == FERRY_OK; run++)
        self->status = ferry_session_run(self->session, NULL);
    return NULL;
}

TEST(eight_threads_with_a_session_each_share_one_copy_of_the_packed_weights) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_model *model = wide_layer(&allocator);
    ferry_options options = test_options("cpu");
    options.allocator = &allocator;
    options.threads = 2;
    long unpacked = account.bytes;
    client clients[SESSIONS];
    pthread_t threads[SESSIONS];
    for (int i = 0; i < SESSIONS; i++) {
        clients[i] = (client){model, &options};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, serve, &clients[i]), 0);
    }
    for (int i = 0; i < SESSIONS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(clients[i].status, FERRY_OK);
        expect_same_outputs(clients[i].session, clients[0].session, 0);
    }
    ck_assert_int_ge(account.bytes - unpacked, WEIGHT_BYTES);
    ck_assert_int_lt(account.bytes - unpacked, 2L * WEIGHT_BYTES);
    for (int i = 0; i < SESSIONS; i++)
        ferry_session_destroy(clients[i].session);
    ferry_model_destroy(model);
    ck_assert_int_eq(account.bytes, 0);
}

TEST(other_shapes_and_going_back_pack_nothing_again) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_model *model = wide_layer(&allocator);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    long packed = account.bytes;
    for (int32_t round = 0; round < 6; round++) {
        ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(1 + round % 3, 2, 4, WIDTH),
                                             &test_error));
        ASSERT_OK(ferry_session_prepare(session, &test_error));
    }
    ck_assert_int_eq(account.bytes, packed);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(the_memory_limit_refuses_a_shape_and_keeps_the_session) {
    ferry_model *model = wide_layer(NULL);
    ferry_options options = test_options("cpu");
    ferry_session *session = NULL;
    options.memory_limit = WEIGHT_BYTES / 2;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_NO_MEMORY,
                 "memory limit");
    options.memory_limit = (size_t)2 * WEIGHT_BYTES;
    session = open_session(model, &options);
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(1000, 2, 4, WIDTH), &test_error));
    ASSERT_FAILS(ferry_session_prepare(session, &test_error), FERRY_NO_MEMORY, "memory limit");
    ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(1, 2, 4, WIDTH), &test_error));
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(the_floating_point_mode_is_left_as_it_was_and_idle_threads_sleep) {
    ferry_model *model = wide_layer(NULL);
    ferry_options options = test_options("cpu");
    options.threads = 4;
    fesetround(FE_UPWARD);
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    volatile float tiny = 0x1p-140F;
    ck_assert(fegetround() == FE_UPWARD && tiny * 2 != 0);
    fesetround(FE_TONEAREST);
    bool slept = false;
    for (int attempt = 0; attempt < 100 && !slept; attempt++) {
        clock_t start = clock();
        usleep(50000);
        slept = clock() - start < CLOCKS_PER_SEC / 500;
    }
    ck_assert(slept);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
