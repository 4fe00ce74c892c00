/* Partitions on several devices at once. */
#include "harness.h"
#include "support/ledger.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Goes on only when the other branch has come as far. */
static ferry_status meet(pretend *self) {
    atomic_int *arrivals = self->user;
    int place = (*arrivals)++;
    return await_count(arrivals, place / 2 * 2 + 2) ? FERRY_OK : FERRY_BACKEND_ERROR;
}

static void run_ramp(ferry_session *session, int middle) {
    ASSERT_OK(ferry_session_set_input(session, 0, ramp(middle), BYTES, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_branches(ferry_session_output_data(session, 0), middle);
}

TEST_LOOP(two_branches_are_on_their_devices_at_once_and_allocate_nothing,
          PRETEND_KINDS *PRETEND_KINDS) {
    atomic_int arrivals = 0;
    pretend_pair pair = {{.kind = iteration % PRETEND_KINDS, .on_work = meet, .user = &arrivals},
                         {.kind = iteration / PRETEND_KINDS, .on_work = meet, .user = &arrivals}};
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = pretend_options(&pair, "0=a;1=b;2=cpu");
    options.allocator = &allocator;
    ferry_session *session = open_branches(&options);
    long calls = account.calls;
    run_ramp(session, 10);
    run_ramp(session, 40);
    ck_assert_int_eq(arrivals, 4);
    ck_assert_int_eq(account.calls, calls);
    ferry_session_destroy(session);
    ck_assert_int_eq(account.blocks, 0);
}

static ferry_status check_thread(pretend *self) {
    return pthread_equal(*(pthread_t *)self->user, pthread_self()) ? FERRY_OK : FERRY_BACKEND_ERROR;
}

TEST_LOOP(steps_stay_on_the_apps_thread_unless_their_backend_asks, 2) {
    pthread_t own = pthread_self();
    const pretend bound = {.kind = iteration ? OWN_MEMORY : 0,
                           .is_bound_to_thread = true,
                           .on_work = check_thread,
                           .user = &own};
    pretend_pair pair = {bound, bound};
    ferry_options options = pretend_options(&pair, "0=a;1=b;2=cpu");
    ferry_session *session = open_branches(&options);
    run_ramp(session, 10);
    ferry_session_destroy(session);
}

static ferry_status meet_and_copy(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)error;
    memcpy(operands->output_data[0], operands->input_data[0], BYTES);
    return meet(user);
}

TEST_LOOP(a_device_works_beside_the_processor, PRETEND_KINDS) {
    atomic_int arrivals = 0;
    pretend_pair pair = {{.kind = iteration, .on_work = meet, .user = &arrivals}};
    const ferry_custom_operator copy = {sizeof copy, "Meet", &pair.a, .run = meet_and_copy};
    ferry_options options = pretend_options(&pair, "ABS=a;NEG=cpu;ADD=cpu");
    options.custom_operators = (const ferry_custom_operator *const[]){&copy, NULL};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t met =
        ferry_builder_tensor(b, &(ferry_tensor){sizeof(ferry_tensor), "met", FERRY_FLOAT32,
                                                .shape = FERRY_SHAPE(COUNT)});
    ferry_builder_operator(b, &(ferry_operator){sizeof(ferry_operator), .type = FERRY_OP_CUSTOM,
                                                .custom_name = "Meet", .input_count = 1,
                                                .inputs = &x, .output_count = 1, .outputs = &met});
    int32_t left = add_unary(b, FERRY_OP_NEG, met);
    int32_t right = add_unary(b, FERRY_OP_ABS, x);
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_ADD, left, right));
    ferry_session *session = open_session(model, &options);
    run_ramp(session, 20);
    ck_assert_int_eq(arrivals, 2);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

enum { OPERATORS = 24 };

/* Mostly chains, so that tensors die early and their memory is wanted again. */
static ferry_model *tangle(test_random *random, char *pins, size_t room) {
    static const ferry_operator_type types[] = {FERRY_OP_NEG, FERRY_OP_ABS, FERRY_OP_ADD};
    static const char *const backends[] = {"a", "b", "cpu"};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t ids[OPERATORS + 1] = {ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT))};
    bool is_read[OPERATORS + 1] = {0};
    for (int32_t i = 0, used = 0; i < OPERATORS; i++) {
        int32_t left = random_between(random, i < 4 ? 0 : i - 4, i);
        int32_t right = random_between(random, 0, i);
        ferry_operator_type type = types[random_between(random, 0, 2)];
        is_read[left] = true;
        is_read[right] |= type == FERRY_OP_ADD;
        ids[i + 1] = type == FERRY_OP_ADD ? add_binary(b, type, ids[left], ids[right])
                                          : add_unary(b, type, ids[left]);
        used += snprintf(pins + used, room - (size_t)used, "%d=%s;", i,
                         backends[random_between(random, 0, 2)]);
    }
    for (int32_t i = OPERATORS; i > 0; i--)
        if (!is_read[i])
            ferry_builder_output(b, ids[i]);
    return finish_model(b, FERRY_NO_TENSOR);
}

static ferry_status dawdle(pretend *self) {
    if (!self->is_lazy || !(self->kind & ENQUEUES))
        usleep(100);
    return FERRY_OK;
}

/* A lazy device does everything as late as it may, which is the worst case for the memory plan. */
TEST_LOOP(any_split_gives_the_same_answer_however_late_the_devices_are,
          PRETEND_KINDS *PRETEND_KINDS) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        test_random random = {seed * 100 + (uint64_t)iteration};
        pretend_pair pair = {
            {.kind = iteration % PRETEND_KINDS, .is_lazy = true, .on_work = dawdle},
            {.kind = iteration / PRETEND_KINDS, .is_lazy = seed % 2, .on_work = dawdle}};
        char pins[OPERATORS * 8];
        ferry_model *model = tangle(&random, pins, sizeof pins);
        ferry_options options = pretend_options(&pair, pins);
        ferry_options plain = test_options("builtin");
        ferry_session *sessions[] = {open_session(model, &options), open_session(model, &plain)};
        /* The first output is fed back in place. */
        float *states[] = {ramp(30), ramp(30)};
        for (int i = 0; i < 2; i++) {
            ASSERT_OK(ferry_session_set_input(sessions[i], 0, states[i], BYTES, &test_error));
            if (seed % 3)
                ASSERT_OK(ferry_session_set_output(sessions[i], 0, states[i], BYTES, &test_error));
            for (int run = 0; run < 2; run++)
                ASSERT_OK(ferry_session_run(sessions[i], &test_error));
        }
        expect_same_outputs(sessions[0], sessions[1], 0);
        ferry_session_destroy(sessions[0]);
        ferry_session_destroy(sessions[1]);
        ferry_model_destroy(model);
    }
}

/* The processor could write the new state at once, but the device has yet to read the old. */
TEST(a_state_is_not_overwritten_while_a_device_may_read_it) {
    pretend_pair pair = {{.kind = ENQUEUES, .is_lazy = true}};
    ferry_options options = pretend_options(&pair, "ABS=a;NEG=cpu");
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t state = ferry_builder_input(b, "state", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t other = ferry_builder_input(b, "other", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    ferry_builder_output(b, add_unary(b, FERRY_OP_ABS, state));
    ferry_model *model = finish_model(b, add_unary(b, FERRY_OP_NEG, other));
    ferry_session *session = open_session(model, &options);
    float *held = ramp(5);
    ASSERT_OK(ferry_session_set_input(session, 0, held, BYTES, &test_error));
    ASSERT_OK(ferry_session_set_input(session, 1, ramp(50), BYTES, &test_error));
    ASSERT_OK(ferry_session_set_output(session, 1, held, BYTES, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_float_eq(*(const float *)ferry_session_output_data(session, 0), 5);
    ck_assert_float_eq(held[0], 50);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static void count_range(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    *(atomic_int *)user += (int)(end - begin);
}

static void count_worker(void *user, int32_t worker, int32_t workers) {
    (void)worker, (void)workers;
    ++*(atomic_int *)user;
}

static ferry_status use_threads(pretend *self) {
    enum { TURNS = 20 };
    const ferry_host *host = self->host;
    atomic_int total = 0;
    FERRY_TRY(meet(self));
    for (int i = 0; i < TURNS; i++) {
        host->parallel_for(host, COUNT, 1, count_range, &total);
        host->run_on_workers(host, count_worker, &total);
    }
    return total == TURNS * (COUNT + host->threads) ? FERRY_OK : FERRY_BACKEND_ERROR;
}

TEST(devices_that_work_at_once_take_turns_with_the_threads) {
    atomic_int arrivals = 0;
    const pretend user = {.kind = OWN_MEMORY, .on_work = use_threads, .user = &arrivals};
    pretend_pair pair = {user, user};
    ferry_options options = pretend_options(&pair, "0=a;1=b;2=cpu");
    ferry_session *session = open_branches(&options);
    run_ramp(session, 3);
    ferry_session_destroy(session);
}

static ferry_status meet_and_fail(pretend *self) {
    FERRY_TRY(meet(self));
    return FERRY_NO_MEMORY;
}

TEST_LOOP(a_failure_names_its_backend_and_leaves_the_session_usable, 2 * PRETEND_KINDS) {
    atomic_int arrivals = 0;
    const pretend sound = {.kind = iteration / 2, .on_work = meet, .user = &arrivals};
    pretend_pair pair = {sound, sound};
    pretend *faulty = iteration % 2 ? &pair.b : &pair.a;
    faulty->on_work = meet_and_fail;
    ferry_options options = pretend_options(&pair, "0=a;1=b;2=cpu");
    ferry_session *session = open_branches(&options);
    ASSERT_OK(ferry_session_set_input(session, 0, ramp(1), BYTES, &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_NO_MEMORY,
                 iteration % 2 ? "on b, device b gave up" : "on a, device a gave up");
    faulty->on_work = meet;
    run_ramp(session, 7);
    ferry_session_destroy(session);
}

/* A sanitizer's own locks stay held in the child if a starting thread had them. */
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__) && !defined(IS_EMULATED)
TEST(a_child_of_fork_gets_threads_of_its_own) {
    atomic_int arrivals = 0;
    const pretend blocking = {.kind = OWN_MEMORY, .on_work = meet, .user = &arrivals};
    pretend_pair pair = {blocking, blocking};
    ferry_options options = pretend_options(&pair, "0=a;1=b;2=cpu");
    ferry_session *session = open_branches(&options);
    run_ramp(session, 3);
    ASSERT_OK(ferry_session_start(session, NULL, &test_error));
    ASSERT_OK(ferry_session_wait(session, &test_error));
    pid_t child = fork();
    if (child == 0) {
        bool works =
            !ferry_session_start(session, NULL, NULL) && !ferry_session_wait(session, NULL);
        ferry_session_destroy(session);
        _exit(works && arrivals == 6 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    ferry_session_destroy(session);
}
#endif

static void note_device(void *user, const char *backend, const ferry_device *device) {
    char *text = user;
    size_t used = strlen(text);
    snprintf(text + used, 1024 - used, "[%s %s %d%s %.3s]", backend, device->id, device->kind,
             device->is_chosen ? " chosen" : "", *device->id ? device->name : "");
}

TEST(devices_are_listed_and_one_is_chosen_by_its_id) {
    pretend_pair pair = {0};
    ferry_options options = pretend_options(&pair, NULL);
    options.backend_options = "b.device=1";
    char text[1024] = "";
    ASSERT_OK(ferry_list_devices(&options, note_device, text, &test_error));
    ck_assert_ptr_nonnull(strstr(text, "[a 0 3 chosen big][a 1 3 ]"));
    ck_assert_ptr_nonnull(strstr(text, "[b 0 3 big][b 1 3 chosen ]"));
    ck_assert_ptr_nonnull(strstr(text, "[cpu  1 chosen ]"));
    ck_assert_ptr_null(strstr(text, "builtin"));
}
