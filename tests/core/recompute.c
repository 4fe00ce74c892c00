/* Training under a memory limit recomputes activations, and changes nothing else. */
#include "support/graphs.h"
#include "support/ledger.h"

#include <stdlib.h>

static const ferry_training with_momentum = {
    .size = sizeof with_momentum, .loss = FERRY_LOSS_MSE, .learning_rate = 0.01F, .momentum = 0.5F};

/* Residual blocks, after a layer that `last:N` can freeze. `gate` names a custom operator that
 * makes a factor for each block. */
static ferry_model *deep_net(int32_t blocks, int32_t side, const char *gate) {
    test_random random = {5};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t input = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(4, side, side, 8));
    int32_t x = add_conv(b, &random, input, 8, 1);
    for (int32_t block = 0; block < blocks; block++) {
        int32_t y = add_unary(b, FERRY_OP_RELU, add_conv(b, &random, x, 8, 1));
        if (gate) {
            ferry_tensor like = *ferry_builder_get(b, input);
            int32_t factor = ferry_builder_tensor(b, &like);
            ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                        .type = FERRY_OP_CUSTOM,
                                                        .custom_name = gate,
                                                        .input_count = 1,
                                                        .inputs = &input,
                                                        .output_count = 1,
                                                        .outputs = &factor});
            y = add_binary(b, FERRY_OP_MUL, y, factor);
        }
        x = add_unary(b, FERRY_OP_TANH, add_binary(b, FERRY_OP_ADD, x, y));
    }
    return finish_model(b, x);
}

static size_t arena_bytes(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    size_t bytes = 0;
    for (int32_t i = 0; i < report->memory_count; i++)
        bytes += report->memory[i]->arena_bytes;
    return bytes;
}

/* How many operators from `first` on run again; on any backend if that is NULL. */
static int32_t count_repeats(ferry_session *session, int32_t first, const char *backend) {
    const ferry_plan_report *report = session_report(session);
    bool *counted = test_allocate((size_t)report->operator_count);
    int32_t count = 0;
    for (int32_t i = 0; i < report->step_count; i++) {
        const ferry_step_report *step = report->steps[i];
        if (strcmp(step->phase, "recompute") != 0 ||
            (backend && strcmp(step->backend, backend) != 0))
            continue;
        for (int32_t j = 0; j < step->operator_count; j++) {
            count += step->operators[j] >= first && !counted[step->operators[j]];
            counted[step->operators[j]] = true;
        }
    }
    return count;
}

/* Lowers the limit until the session is refused, and reads the need from the message. Gives 0 if
 * the plan itself stops fitting first. */
static size_t leanest_need(const ferry_model *model, ferry_options options,
                           const ferry_training *training, size_t start) {
    ferry_session *session = NULL;
    for (options.memory_limit = start;
         ferry_session_create_for_training(model, &options, training, &session, &test_error) ==
         FERRY_OK;
         options.memory_limit -= options.memory_limit / 3)
        ferry_session_destroy(session);
    ck_assert_int_eq(test_error.status, FERRY_NO_MEMORY);
    ck_assert_ptr_nonnull(strstr(test_error.message, "memory limit"));
    const char *words = "the leanest training plan needs ";
    const char *found = strstr(test_error.message, words);
    return found ? strtoull(found + strlen(words), NULL, 10) : 0;
}

static void train(ferry_session *session, float losses[2]) {
    set_random_inputs(session, 1);
    set_random_targets(session, 2);
    for (int step = 0; step < 2; step++)
        ASSERT_OK(ferry_session_train_step(session, &losses[step], &test_error));
}

TEST(a_deep_net_recomputes_more_as_the_limit_falls_and_learns_the_same) {
    ferry_model *model = deep_net(32, 56, NULL);
    ferry_options options = test_options("cpu");
    ferry_session *plain = open_training(model, &options, &with_momentum);
    size_t ordinary = arena_bytes(plain);
    float expected[2];
    train(plain, expected);
    int32_t repeats = -1;
    const size_t limits[] = {2 * ordinary, ordinary, ordinary * 2 / 3, ordinary / 2};
    const int32_t most_repeats[] = {0, 48, 96, 120}; /* of 129 operators */
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        ledger account = {0};
        ferry_allocator allocator = ledger_allocator(&account);
        options.allocator = &allocator;
        options.memory_limit = limits[i];
        ferry_session *lean = open_training(model, &options, &with_momentum);
        float losses[2];
        train(lean, losses);
        ASSERT_CLOSE(losses, expected, 2, 1e-6);
        expect_same_weights(lean, plain, 1e-6);
        ck_assert_uint_le(account.bytes, limits[i]);
        ck_assert_int_gt(count_repeats(lean, 0, NULL), repeats);
        repeats = count_repeats(lean, 0, NULL);
        ck_assert_int_le(repeats, most_repeats[i]);
        ferry_session_destroy(lean);
    }
    ferry_session_destroy(plain);
    ferry_model_destroy(model);
}

TEST(the_need_that_a_refusal_names_is_enough_for_a_short_batch_and_evaluations_too) {
    ferry_model *model = deep_net(16, 48, NULL);
    ferry_options options = test_options("cpu");
    options.memory_limit = leanest_need(model, options, &with_momentum, 8 << 20);
    ck_assert_uint_gt(options.memory_limit, 0);
    ferry_session *session = open_training(model, &options, &with_momentum);
    for (int32_t batch = 4; batch >= 3; batch--) {
        float losses[3];
        ASSERT_OK(ferry_session_set_batch(session, batch, &test_error));
        train(session, losses);
        ASSERT_OK(ferry_session_evaluate(session, &losses[2], &test_error));
        ck_assert_float_lt(losses[2], losses[0]);
    }
    ASSERT_OK(ferry_session_set_batch(session, 400, &test_error));
    ASSERT_FAILS(ferry_session_prepare(session, &test_error), FERRY_NO_MEMORY, "leanest");
    ASSERT_OK(ferry_session_set_batch(session, 4, &test_error));
    train(session, (float[2]){0});
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static ferry_status draw_mask(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)error;
    random_floats(user, operands->output_data[0], ferry_tensor_elements(operands->outputs[0]), 0,
                  1);
    return FERRY_OK;
}

TEST(neither_a_random_operator_nor_a_frozen_layer_runs_twice) {
    enum { BLOCKS = 16 };
    ferry_model *model = deep_net(BLOCKS, 32, "Mask");
    test_random draws[2] = {{1}, {1}};
    ferry_session *sessions[2];
    float losses[2][2];
    ferry_training training = with_momentum;
    training.trainable = "last:16";
    ferry_custom_operator masks[2];
    for (int i = 0; i < 2; i++) {
        masks[i] = (ferry_custom_operator){sizeof masks[i], "Mask", &draws[i], .run = draw_mask};
        ferry_options options = test_options("cpu");
        options.custom_operators = (const ferry_custom_operator *[]){&masks[i], NULL};
        options.memory_limit = i ? arena_bytes(sessions[0]) * 9 / 10 : 0;
        sessions[i] = open_training(model, &options, &training);
        train(sessions[i], losses[i]);
    }
    ck_assert_int_gt(count_repeats(sessions[1], 1, NULL), 0);
    ck_assert_int_eq(count_repeats(sessions[1], 0, NULL), count_repeats(sessions[1], 1, NULL));
    ck_assert_uint_eq(draws[1].state, draws[0].state);
    ASSERT_CLOSE(losses[1], losses[0], 2, 1e-6);
    expect_same_weights(sessions[1], sessions[0], 1e-6);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

TEST_LOOP(random_splits_train_the_same_under_a_limit, 10) {
    enum { GRAPHS = 3 };
    int32_t repeats_on_device = 0;
    for (uint64_t seed = (uint64_t)iteration * GRAPHS, end = seed + GRAPHS; seed < end; seed++) {
        ferry_model *model = deep_random_graph(3000 + seed, 4, 24);
        ferry_options options =
            test_options(seed < 9 && seed % 3 == 0 ? all_backends() : "example;cpu");
        options.op_backend = random_pins(model, &options, &with_momentum, seed);
        options.check_backends = seed % 2;
        ferry_session *plain = open_training(model, &options, &with_momentum);
        options.memory_limit = leanest_need(model, options, &with_momentum, arena_bytes(plain));
        options.memory_limit += options.memory_limit / 16 * (seed % 3);
        ferry_session *lean = open_training(model, &options, &with_momentum);
        float losses[2][2];
        train(plain, losses[0]);
        train(lean, losses[1]);
        ASSERT_CLOSE(losses[1], losses[0], 2, 1e-5);
        expect_same_weights(lean, plain, 1e-5);
        repeats_on_device += count_repeats(lean, 0, "example");
        ferry_session_destroy(lean);
        ferry_session_destroy(plain);
        ferry_model_destroy(model);
    }
    ck_assert_int_ge(repeats_on_device, GRAPHS);
}

TEST(each_allocation_of_the_search_for_a_plan_can_fail_cleanly) {
    ferry_model *model = deep_net(12, 96, NULL);
    ferry_options options = test_options("example;cpu");
    ferry_session *session = open_training(model, &options, &with_momentum);
    options.memory_limit = arena_bytes(session);
    ferry_session_destroy(session);
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    options.allocator = &allocator;
    session = open_training(model, &options, &with_momentum);
    long calls = account.calls;
    ck_assert_int_gt(count_repeats(session, 0, NULL), 0);
    ferry_session_destroy(session);
    for (long call = 1; call <= calls; call++) {
        account = (ledger){.failing_call = call};
        ferry_status status = ferry_session_create_for_training(model, &options, &with_momentum,
                                                                &session, &test_error);
        ck_assert_msg(status == FERRY_OK || (status == FERRY_NO_MEMORY && !session), "%s",
                      test_error.message);
        ferry_session_destroy(session);
        ck_assert_int_eq(account.blocks, 0);
    }
    ferry_model_destroy(model);
}
