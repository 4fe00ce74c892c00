/* Graphs of many stages: their cost, and training after one. */
#include "support/graphs.h"
#include "support/ledger.h"

/* x + the sum of `length` ones, where the length is data. */
static int32_t add_counted(ferry_builder *b, int32_t x, int32_t length) {
    int32_t one = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SCALAR, &(float){1});
    int32_t ones = ferry_builder_tensor(
        b, &(ferry_tensor){sizeof(ferry_tensor), "", .type = FERRY_FLOAT32, .shape = {1, {1}}});
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_FILL,
                                                .params.size = sizeof(ferry_params),
                                                .input_count = 2,
                                                .inputs = (int32_t[]){length, one},
                                                .output_count = 1,
                                                .outputs = &ones});
    int32_t axis = ferry_builder_integers(b, FERRY_LIST(0));
    return add_binary(b, FERRY_OP_ADD, x, add_binary(b, FERRY_OP_SUM, ones, axis));
}

typedef struct chain {
    ledger account;
    ferry_allocator allocator;
    ferry_session *session;
    int32_t stages, lengths[4];
} chain;

static void open_chain(chain *self) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t lengths[4];
    for (int i = 0; i < 4; i++)
        lengths[i] = ferry_builder_input(b, "", FERRY_INT32, FERRY_SHAPE(1));
    int32_t x = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SHAPE(1), &(float){0});
    for (int32_t i = 0; i < self->stages; i++)
        x = add_counted(b, x, lengths[i % 4]);
    ferry_model *model = finish_model(b, x);
    ferry_options options = test_options("cpu");
    self->allocator = ledger_allocator(&self->account);
    options.allocator = &self->allocator;
    self->session = open_session(model, &options);
    ferry_model_destroy(model);
    for (int i = 0; i < 4; i++)
        ASSERT_OK(ferry_session_set_input(self->session, i, &self->lengths[i], 4, &test_error));
}

static void run_chain(chain *self, test_random *random) {
    int32_t sum = 0;
    for (int i = 0; i < 4; i++)
        sum += self->lengths[i] = random_between(random, 0, 7);
    ASSERT_OK(ferry_session_run(self->session, &test_error));
    ck_assert_int_eq((int32_t) * (const float *)ferry_session_output_data(self->session, 0),
                     sum * self->stages / 4);
}

TEST(ten_times_the_stages_take_ten_times_the_memory) {
    chain chains[] = {{.stages = 40}, {.stages = 400}};
    for (int i = 0; i < 2; i++) {
        open_chain(&chains[i]);
        run_chain(&chains[i], &(test_random){1});
    }
    ck_assert_int_le(chains[1].account.bytes, 11 * chains[0].account.bytes);
    for (int i = 0; i < 2; i++)
        ferry_session_destroy(chains[i].session);
}

TEST(shapes_that_keep_changing_do_not_pile_up_plans) {
    chain changing = {.stages = 8};
    test_random random = {1};
    long most[2] = {0};
    open_chain(&changing);
    for (int run = 0; run < 1000; run++) {
        run_chain(&changing, &random);
        long *peak = &most[run >= 200];
        *peak = changing.account.bytes > *peak ? changing.account.bytes : *peak;
    }
    ck_assert_int_le(most[1], most[0] + most[0] / 4);
    ferry_session_destroy(changing.session);
}

TEST(a_later_stage_that_runs_out_of_memory_leaks_nothing_and_can_run_again) {
    ferry_status status = FERRY_NO_MEMORY;
    int failures = 0;
    for (; status != FERRY_OK; failures++) {
        chain failing = {.stages = 4, .lengths = {1, 2, 0, 3}};
        open_chain(&failing);
        failing.account.failing_call = failing.account.calls + failures + 1;
        status = ferry_session_run(failing.session, &test_error);
        ck_assert(status == FERRY_OK || status == FERRY_NO_MEMORY);
        failing.account.failing_call = 0;
        run_chain(&failing, &(test_random){1});
        ferry_session_destroy(failing.session);
        ck_assert_int_eq(failing.account.blocks, 0);
    }
    ck_assert_int_gt(failures, 10);
}

static ferry_session *train_once(bool staged, float *loss) {
    static const float inputs[2][6] = {{2, 3, 4, 1, 0, -1}, {0, 1, 2, -1, -2, -3}};
    static const int32_t length = 2;
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2, 3));
    if (staged)
        x = add_counted(b, x, ferry_builder_input(b, "length", FERRY_INT32, FERRY_SHAPE(1)));
    x = add_dense(b, &random, add_dense(b, &random, x, 4), 2);
    ferry_model *model = finish_model(b, add_unary(b, FERRY_OP_SOFTMAX, x));
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options,
                      &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM));
    ferry_model_destroy(model);
    ASSERT_OK(ferry_session_set_input(session, 0, inputs[staged], sizeof inputs[0], &test_error));
    if (staged)
        ASSERT_OK(ferry_session_set_input(session, 1, &length, sizeof length, &test_error));
    set_random_targets(session, 1);
    ASSERT_OK(ferry_session_train_step(session, loss, &test_error));
    return session;
}

TEST(layers_after_a_stage_s_end_train_as_they_would_alone) {
    float losses[2];
    ferry_session *alone = train_once(false, &losses[0]);
    ferry_session *staged = train_once(true, &losses[1]);
    ck_assert_float_eq(losses[1], losses[0]);
    expect_same_weights(staged, alone, 0);
    ferry_session_destroy(alone);
    ferry_session_destroy(staged);
}
