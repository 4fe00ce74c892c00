/* Sessions that share a context: what they share, and how they take turns. */
#include "ferry/backend.h"
#include "support/graphs.h"
#include "support/ledger.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static ferry_options in_new_context(ferry_options options) {
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    return FERRY_OPTIONS(.context = context);
}

enum { SIDE = 64, CHANNELS = 16, IMAGE_BYTES = SIDE * SIDE * CHANNELS * 4 };

/* Its arena holds an image for each of the batch. */
static ferry_model *two_convolutions(void) {
    test_random random = {5};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, SIDE, SIDE, 1));
    return finish_model(b, add_conv(b, &random, add_conv(b, &random, x, CHANNELS, 1), 1, 1));
}

static ferry_status run_batch(ferry_session *session, int32_t batch) {
    ASSERT_OK(
        ferry_session_resize_input(session, 0, FERRY_SHAPE(batch, SIDE, SIDE, 1), &test_error));
    set_random_inputs(session, 1);
    return ferry_session_run(session, &test_error);
}

TEST(sessions_of_a_context_have_one_pool_of_threads_and_one_arena) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = test_options("example;cpu");
    options.allocator = &allocator;
    options.threads = 3;
    ferry_model *model = two_convolutions();
    ferry_session *alone = open_session(model, &options);
    ASSERT_OK(run_batch(alone, 1));
    int threads = count_entries("/proc/self/task");
    options = in_new_context(options);
    ferry_session *first = open_session(model, &options);
    long bytes = account.bytes;
    ferry_session *second = open_session(model, &options);
    ck_assert_int_eq(count_entries("/proc/self/task"), threads + 2);
    ck_assert_int_lt(account.bytes - bytes, IMAGE_BYTES / 2);
    const ferry_plan_report *report = session_report(second);
    ck_assert_uint_ge(report->memory[report->memory_count - 1]->arena_bytes, IMAGE_BYTES);
    ck_assert_int_eq(report->threads, 3);

    /* The arena moves under the first, whose next run still allocates nothing. */
    ASSERT_OK(run_batch(first, 1));
    ASSERT_OK(run_batch(second, 3));
    ferry_context_destroy(options.context);
    ferry_session_destroy(second);
    long calls = account.calls;
    ASSERT_OK(run_batch(first, 1));
    ck_assert_int_eq(account.calls, calls);
    expect_same_outputs(first, alone, 0);
    ferry_session_destroy(first);
    ferry_session_destroy(alone);
    ferry_model_destroy(model);
    ck_assert_int_eq(account.blocks, 0);
}

TEST(a_memory_limit_counts_a_sessions_own_part_of_the_arena) {
    ferry_model *model = two_convolutions();
    ferry_options options = in_new_context(test_options("builtin"));
    ferry_session *large = open_session(model, &options);
    ASSERT_OK(run_batch(large, 8));
    options.memory_limit = (size_t)3 * IMAGE_BYTES;
    ferry_session *small = open_session(model, &options);
    ASSERT_FAILS(run_batch(small, 4), FERRY_NO_MEMORY, "memory limit");
    ASSERT_OK(run_batch(small, 1));
    ASSERT_OK(run_batch(large, 1));
    expect_same_outputs(small, large, 0);
    ferry_session_destroy(large);
    ferry_session_destroy(small);
    ferry_context_destroy(options.context);
    ferry_model_destroy(model);
}

TEST(sessions_of_one_model_share_its_weights_on_a_device) {
    enum { WIDTH = 256, FILTER_BYTES = WIDTH * WIDTH * 4 };
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_options alone = test_options("example");
    alone.allocator = &allocator;
    ferry_options options = in_new_context(alone);
    ferry_model *models[2];
    for (int i = 0; i < 2; i++) {
        ferry_builder *b = ferry_builder_create(NULL);
        int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 1, WIDTH));
        models[i] = finish_model(b, add_conv(b, &(test_random){(uint64_t)i + 1}, x, WIDTH, 1));
    }
    ferry_session *sessions[3];
    for (int i = 0; i < 3; i++) {
        long bytes = account.bytes;
        sessions[i] = open_session(models[i / 2], &options);
        ck_assert_int_eq((account.bytes - bytes) / FILTER_BYTES, i != 1);
    }
    ferry_session_destroy(sessions[0]);
    for (int i = 1; i < 3; i++) {
        ferry_session *expected = open_session(models[i / 2], &alone);
        set_random_inputs(expected, 1);
        set_random_inputs(sessions[i], 1);
        ASSERT_OK(ferry_session_run(expected, &test_error));
        ASSERT_OK(ferry_session_run(sessions[i], &test_error));
        expect_same_outputs(sessions[i], expected, 0);
        ferry_session_destroy(expected);
        ferry_session_destroy(sessions[i]);
        ferry_model_destroy(models[i / 2]);
    }
    ck_assert_int_lt(account.bytes, FILTER_BYTES);
    ferry_context_destroy(options.context);
    ck_assert_int_eq(account.blocks, 0);
}

static int openings;

static ferry_status open_if_named(const ferry_host *host, void **context) {
    (void)context;
    openings += host->named;
    return host->named ? FERRY_OK : FERRY_UNSUPPORTED;
}

static bool claim_all(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                      ferry_claim *claim) {
    (void)context, (void)node, (void)tensors, (void)claim;
    return true;
}

static ferry_status generate_references(void *context, ferry_partition *partition) {
    (void)context;
    for (int32_t i = 0; i < partition->node_count; i++)
        FERRY_TRY(partition->add_reference(partition, i));
    return FERRY_OK;
}

TEST(a_backend_is_opened_once_and_used_only_by_the_sessions_that_would_alone) {
    static const ferry_kernel_generator generator = {sizeof generator, claim_all,
                                                     generate_references};
    static const ferry_backend shy = {FERRY_BACKEND_HEADER, .name = "shy", .version = "1",
                                      .create = open_if_named, .generator = &generator};
    ferry_model *model = two_convolutions();
    ferry_options options = test_options(NULL);
    options.linked_backends = (const ferry_backend *[]){&shy, NULL};
    options = in_new_context(options);
    for (int i = 0; i < 3; i++) {
        options.backends = i == 1 ? NULL : "shy";
        ferry_session *session = open_session(model, &options);
        ck_assert_int_eq(strcmp(placement_of(session), "shy shy") == 0, i != 1);
        ferry_session_destroy(session);
    }
    ck_assert_int_eq(openings, 1);
    ferry_context_destroy(options.context);
    ferry_model_destroy(model);
}

TEST(a_session_cannot_ask_for_what_its_context_has_settled) {
    ferry_model *model = two_convolutions();
    ferry_options options = test_options("cpu");
    options.context = in_new_context(options).context;
    ferry_session_destroy(open_session(model, &options));
    ferry_session *session = NULL;
    ferry_options other = FERRY_OPTIONS(.context = options.context, .threads = 2);
    ASSERT_FAILS(ferry_session_create(model, &other, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "threads differs from the context's");
    other = FERRY_OPTIONS(.context = options.context, .backend_options = "cpu.isa=portable");
    ASSERT_FAILS(ferry_session_create(model, &other, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "backend_options differs");
    ferry_context *context = NULL;
    ASSERT_FAILS(ferry_context_create(&FERRY_OPTIONS(.memory_limit = 1), &context, &test_error),
                 FERRY_BAD_ARGUMENT, "give one to each session");
    ferry_context_destroy(options.context);
    ferry_model_destroy(model);
}

/* ---- Threads ---- */

typedef struct client {
    const ferry_model *model;
    ferry_options options;
    int32_t batch;
    ferry_session *session;
} client;

/* Every kind of call that reaches the backends, with sessions coming and going. */
static void *train_and_run(void *user) {
    client *self = user;
    for (int round = 0; round < 3; round++) {
        ferry_session_destroy(self->session);
        self->session = open_training(self->model, &self->options,
                                      &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .momentum = 0.5F));
        ASSERT_OK(ferry_session_set_batch(self->session, self->batch, &test_error));
        static const float zeros[4 * 4];
        static const float ramp[4 * 6 * 5 * 3] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
        size_t rows = (size_t)self->batch;
        ASSERT_OK(
            ferry_session_set_input(self->session, 0, ramp, sizeof ramp / 4 * rows, &test_error));
        ASSERT_OK(ferry_session_set_target(self->session, 0, FERRY_FLOAT32, zeros,
                                           sizeof zeros / 4 * rows, &test_error));
        for (int step = 0; step < 10; step++) {
            float values[1024];
            size_t bytes = ferry_tensor_bytes(ferry_session_weight(self->session, 0));
            ASSERT_OK(ferry_session_train_step(self->session, NULL, &test_error));
            ASSERT_OK(ferry_session_read_weight(self->session, 0, values, bytes, &test_error));
            session_report(self->session);
            ASSERT_OK(ferry_session_run(self->session, &test_error));
        }
    }
    return NULL;
}

TEST(threads_that_share_a_context_get_the_results_that_each_would_alone) {
    enum { CLIENTS = 4 };
    ferry_model *model = small_classifier(1);
    ferry_options alone = test_options("example;cpu");
    alone.threads = 2;
    ferry_options shared = in_new_context(alone);
    client clients[CLIENTS];
    pthread_t threads[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = (client){model, shared, i + 1};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, train_and_run, &clients[i]), 0);
    }
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < CLIENTS; i++) {
        client expected = {model, alone, i + 1};
        train_and_run(&expected);
        expect_same_outputs(clients[i].session, expected.session, 0);
        expect_same_weights(clients[i].session, expected.session, 0);
        ferry_session_destroy(clients[i].session);
        ferry_session_destroy(expected.session);
    }
    ferry_context_destroy(shared.context);
    ferry_model_destroy(model);
}

/* Two sessions of one context. The first is a custom operator that calls `inside`. */
typedef struct pair {
    void (*inside)(struct pair *self);
    atomic_bool is_inside, may_leave, has_ended;
    ferry_custom_operator custom;
    ferry_context *context;
    ferry_session *first, *second;
    ferry_status status; /* of the second's run on another thread */
} pair;

static ferry_status run_inside(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)error;
    pair *self = user;
    self->inside(self);
    *(float *)operands->output_data[0] = 7;
    return FERRY_OK;
}

static void open_pair(pair *self, ferry_options options) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t y = ferry_builder_tensor(b, ferry_builder_get(b, x));
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_CUSTOM,
                                                .custom_name = "Inside",
                                                .params.size = sizeof(ferry_params),
                                                .inputs = &x,
                                                .input_count = 1,
                                                .outputs = &y,
                                                .output_count = 1});
    ferry_model *models[] = {finish_model(b, y), two_convolutions()};
    self->custom = (ferry_custom_operator){sizeof self->custom, "Inside", self, .run = run_inside};
    options.custom_operators = (const ferry_custom_operator *[]){&self->custom, NULL};
#ifdef IS_EMULATED /* qemu 7.2 aborts if the child of a process with threads starts one */
    options.threads = 1;
#else
    options.threads = 2;
#endif
    options = in_new_context(options);
    self->context = options.context;
    self->first = open_session(models[0], &options);
    self->second = open_session(models[1], &options);
    set_random_inputs(self->first, 1);
    set_random_inputs(self->second, 1);
    ferry_model_destroy(models[0]);
    ferry_model_destroy(models[1]);
}

static void close_pair(pair *self) {
    ferry_session_destroy(self->first);
    ferry_session_destroy(self->second);
    ferry_context_destroy(self->context);
}

static void stay_inside(pair *self) {
    self->is_inside = true;
    while (!self->may_leave)
        usleep(1000);
}

static void *run_first(void *user) {
    ASSERT_OK(ferry_session_run(((pair *)user)->first, &test_error));
    return NULL;
}

static void *run_second(void *user) {
    pair *self = user;
    self->status = ferry_session_run(self->second, NULL);
    self->has_ended = true;
    return NULL;
}

static pthread_t occupy(pair *self) {
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, run_first, self), 0);
    while (!self->is_inside)
        usleep(1000);
    return thread;
}

TEST(a_run_that_waits_for_its_turn_can_be_cancelled_by_itself) {
    pair self = {stay_inside};
    open_pair(&self, test_options("cpu"));
    pthread_t holder = occupy(&self), waiter;
    ck_assert_int_eq(pthread_create(&waiter, NULL, run_second, &self), 0);
    for (; !self.has_ended; usleep(1000))
        ferry_session_cancel(self.second);
    pthread_join(waiter, NULL);
    ck_assert_int_eq(self.status, FERRY_CANCELLED);
    self.may_leave = true;
    pthread_join(holder, NULL);
    ASSERT_OK(ferry_session_run(self.second, &test_error));
    close_pair(&self);
}

static void use_and_destroy_second(pair *self) {
    ASSERT_FAILS(ferry_session_run(self->second, &test_error), FERRY_BAD_ARGUMENT,
                 "a context of its own");
    ferry_session_destroy(self->second);
    self->second = NULL;
}

TEST(a_callback_cannot_run_a_session_of_its_context_but_can_destroy_one) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = test_options("cpu");
    options.allocator = &allocator;
    pair self = {use_and_destroy_second};
    open_pair(&self, options);
    ASSERT_OK(ferry_session_run(self.first, &test_error));
    ck_assert_ptr_null(self.second);
    close_pair(&self);
    ck_assert_int_eq(account.blocks, 0);
}

TEST_LOOP(a_child_of_fork_can_use_a_context_unless_a_thread_was_in_it, 2) {
    bool is_busy = iteration;
    pair self = {stay_inside};
    open_pair(&self, test_options("cpu"));
    pthread_t holder = occupy(&self);
    self.may_leave = !is_busy;
    if (!is_busy)
        pthread_join(holder, NULL);
    pid_t child = fork();
    if (child == 0) {
        if (is_busy)
            ASSERT_FAILS(ferry_session_run(self.second, &test_error), FERRY_BAD_ARGUMENT,
                         "using the context at fork()");
        else
            ASSERT_OK(run_batch(self.second, 2));
        close_pair(&self);
        _exit(0);
    }
    self.may_leave = true;
    if (is_busy)
        pthread_join(holder, NULL);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 0);
    ASSERT_OK(ferry_session_run(self.second, &test_error));
    close_pair(&self);
}
