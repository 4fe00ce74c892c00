/* Sessions in a child of fork(), which has none of its parent's threads. */
#include "ferry/backend.h"
#include "support/graphs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

/* qemu 7.2 and ThreadSanitizer abort if the child of a process with threads starts one.
 * AddressSanitizer's own locks stay held in the child if a starting thread had them. */
#if defined(IS_EMULATED) || defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
enum { THREADS = 1 };
#else
enum { THREADS = 2 };
#endif

/* A child's failed assertion ends it with another status than 0. */
static void expect_success(pid_t child) {
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == 0, "the child ended with %#x",
                  (unsigned)status);
}

/* Large enough for the workers to share. */
static ferry_model *two_convolutions(void) {
    test_random random = {5};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(4, 32, 32, 8));
    return finish_model(b, add_conv(b, &random, add_conv(b, &random, x, 8, 3), 8, 3));
}

static ferry_session *open_trained(const ferry_model *model, int steps) {
    ferry_options options = test_options("cpu");
    options.threads = THREADS;
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .batch = 4));
    set_random_inputs(session, 1);
    set_random_targets(session, 2);
    for (int i = 0; i < steps; i++)
        ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    return session;
}

TEST(a_child_trains_runs_and_destroys_a_session_as_its_parent_would) {
    ferry_model *model = two_convolutions();
    ferry_session *expected = open_trained(model, 2), *session = open_trained(model, 1);
    ASSERT_OK(ferry_session_run(expected, &test_error));
    pid_t child = fork();
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_same_weights(session, expected, 0);
    expect_same_outputs(session, expected, 0);
    ferry_session_destroy(session);
    ferry_session_destroy(expected); /* whose workers a child never started */
    ferry_model_destroy(model);
    if (child == 0)
        _exit(0);
    expect_success(child);
}

typedef struct gate {
    atomic_bool is_reached, is_open;
} gate;

static ferry_status infer_wait(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                               ferry_error *error) {
    (void)user, (void)error;
    *scratch_bytes = 0;
    operands->outputs[0]->shape = operands->inputs[0]->shape;
    return FERRY_OK;
}

static ferry_status run_wait(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)error;
    gate *self = user;
    self->is_reached = true;
    while (!self->is_open)
        usleep(1000);
    *(float *)operands->output_data[0] = 7;
    return FERRY_OK;
}

static void *run_once(void *session) {
    return ferry_session_run(session, NULL) == FERRY_OK ? session : NULL;
}

TEST(a_session_that_another_thread_was_running_fails_in_the_child_and_a_new_one_works) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t y = ferry_builder_tensor(b, ferry_builder_get(b, x));
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_CUSTOM,
                                                .custom_name = "Wait",
                                                .params.size = sizeof(ferry_params),
                                                .inputs = &x,
                                                .input_count = 1,
                                                .outputs = &y,
                                                .output_count = 1});
    ferry_model *model = finish_model(b, y);
    gate inside = {0};
    ferry_custom_operator waits = {sizeof waits, "Wait", &inside, 0, infer_wait, run_wait};
    ferry_options options = test_options("cpu");
    options.custom_operators = (const ferry_custom_operator *[]){&waits, NULL};
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    pthread_t runner;
    ck_assert_int_eq(pthread_create(&runner, NULL, run_once, session), 0);
    while (!inside.is_reached)
        usleep(1000);

    pid_t child = fork();
    inside.is_open = true;
    if (child == 0) {
        ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_ARGUMENT, "make a new one");
        ferry_session_destroy(session);
        session = open_session(model, &options);
        set_random_inputs(session, 1);
        ASSERT_OK(ferry_session_run(session, &test_error));
        _exit(*(const float *)ferry_session_output_data(session, 0) != 7);
    }
    void *result;
    pthread_join(runner, &result);
    ck_assert_ptr_eq(result, session);
    expect_success(child);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static int driver_calls;

static ferry_status start_driver(const ferry_host *host, void **context) {
    (void)host, (void)context;
    driver_calls++;
    return FERRY_OK;
}

static void stop_driver(void *context) {
    (void)context;
    driver_calls++;
}

static bool claim_nothing(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                          ferry_claim *claim) {
    (void)context, (void)node, (void)tensors, (void)claim;
    driver_calls++;
    return false;
}

static ferry_status generate_nothing(void *context, ferry_partition *partition) {
    (void)context, (void)partition;
    return FERRY_OK;
}

TEST(a_child_makes_no_call_into_a_driver_that_it_lost) {
    static const ferry_kernel_generator generator = {sizeof generator, claim_nothing,
                                                     generate_nothing};
    static const ferry_backend device = {FERRY_BACKEND_HEADER,    .name = "device",
                                         .create = start_driver,  .destroy = stop_driver,
                                         .generator = &generator, .lost_in_fork = true};
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("device;cpu");
    options.linked_backends = (const ferry_backend *[]){&device, NULL};
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    pid_t child = fork();
    if (child == 0) {
        driver_calls = 0;
        ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BACKEND_ERROR, "before fork()");
        ferry_session_destroy(session);
        expect_reference_results(model, &options, 1, 1e-5);
        _exit(driver_calls != 0);
    }
    expect_success(child);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
