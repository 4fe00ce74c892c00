/* Runs that return at once, their fences, and cancelling. */
#include "harness.h"

#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct outcome {
    ferry_session *session;
    atomic_int calls;
    ferry_status status;
    float y[COUNT];
} outcome;

static void note_end(void *user, ferry_status status, const ferry_error *error) {
    outcome *self = user;
    self->status = status == (error ? error->status : FERRY_OK) ? status : FERRY_IO_ERROR;
    if (ferry_session_output_data(self->session, 0))
        memcpy(self->y, ferry_session_output_data(self->session, 0), BYTES);
    self->calls++;
}

static ferry_session *open_on_cpu(ferry_context *context, const float *x) {
    ferry_options options = test_options("cpu");
    ferry_session *session = open_branches(context ? &FERRY_OPTIONS(.context = context) : &options);
    ASSERT_OK(ferry_session_set_input(session, 0, x, BYTES, &test_error));
    return session;
}

static int fence_of(ferry_session *session) {
    int fence = -1;
    ASSERT_OK(ferry_session_fence(session, &fence, &test_error));
    return fence;
}

/* Like a camera. ThreadSanitizer does not know that poll() orders this before the run. */
__attribute__((no_sanitize("thread"), noinline)) static void
fill_and_signal(volatile float *x, int middle, int fence) {
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)(i - middle);
    eventfd_write(fence, 1);
}

TEST(a_started_run_reads_its_input_only_after_its_fences_and_then_signals) {
    int descriptors = count_entries("/proc/self/fd");
    float *x = ramp(0);
    outcome seen = {open_on_cpu(NULL, x)};
    int gates[] = {eventfd(0, 0), -1, eventfd(1, 0)};
    ASSERT_OK(ferry_session_start(
        seen.session,
        &FERRY_START(.fence_count = 3, .fences = gates, .done = note_end, .user = &seen),
        &test_error));
    close(gates[2]);
    int fence = fence_of(seen.session);
    ASSERT_FAILS(ferry_session_run(seen.session, &test_error), FERRY_BAD_ARGUMENT, "busy");
    ASSERT_FAILS(ferry_session_start(seen.session, NULL, &test_error), FERRY_BAD_ARGUMENT, "busy");
    ASSERT_FAILS(ferry_session_set_input(seen.session, 0, x, BYTES, &test_error),
                 FERRY_BAD_ARGUMENT, "busy");
    ck_assert(!is_signalled(fence) && !ferry_session_output_data(seen.session, 0));
    fill_and_signal(x, 33, gates[0]);
    await_signal(fence);
    ASSERT_OK(ferry_session_wait(seen.session, &test_error));
    ck_assert(seen.calls == 1 && seen.status == FERRY_OK);
    expect_branches(seen.y, 33);
    int late = fence_of(seen.session);
    ferry_session_destroy(seen.session);
    ck_assert(is_signalled(late) && is_signalled(fence));
    close(late), close(fence), close(gates[0]);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
}

TEST(a_session_waits_for_another_of_its_context_without_holding_it) {
    ferry_context *context = NULL;
    ferry_options options = test_options("cpu");
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    float *between = ramp(0);
    ferry_session *first = open_on_cpu(context, ramp(9)), *second = open_on_cpu(context, between);
    ASSERT_OK(ferry_session_set_output(first, 0, between, BYTES, &test_error));
    int gate = eventfd(0, 0);
    ASSERT_OK(
        ferry_session_start(first, &FERRY_START(.fence_count = 1, .fences = &gate), &test_error));
    int link = fence_of(first);
    ASSERT_OK(
        ferry_session_start(second, &FERRY_START(.fence_count = 1, .fences = &link), &test_error));
    eventfd_write(gate, 1);
    ASSERT_OK(ferry_session_wait(second, &test_error));
    expect_branches(between, 9);
    expect_branches(ferry_session_output_data(second, 0), 0);
    close(gate), close(link);
    ferry_session_destroy(first);
    ferry_session_destroy(second);
    ferry_context_destroy(context);
}

TEST(bad_fences_are_refused_and_a_failed_one_fails_the_run) {
    ferry_session *session = open_on_cpu(NULL, ramp(2));
    int ends[2], fence = -1;
    ASSERT_OK(ferry_session_wait(session, &test_error));
    ASSERT_FAILS(ferry_session_fence(session, &fence, &test_error), FERRY_BAD_ARGUMENT, "no run");
    ck_assert_int_eq(pipe(ends), 0);
    close(ends[1]);
    ASSERT_FAILS(ferry_session_start(
                     session, &FERRY_START(.fence_count = 2, .fences = (int[]){ends[0], 1 << 20}),
                     &test_error),
                 FERRY_BAD_ARGUMENT, "fence 1");
    ASSERT_FAILS(
        ferry_session_start(session, &FERRY_START(.fence_count = 99, .fences = ends), &test_error),
        FERRY_OVER_LIMIT, "limit is 16");
    ASSERT_OK(
        ferry_session_start(session, &FERRY_START(.fence_count = 1, .fences = ends), &test_error));
    ASSERT_FAILS(ferry_session_wait(session, &test_error), FERRY_BAD_DATA, "fence 0 has failed");
    fence = fence_of(session);
    ck_assert(is_signalled(fence) && !ferry_session_output_data(session, 0));
    close(fence), close(ends[0]);
    ferry_session_destroy(session);
}

TEST_LOOP(cancelling_or_destroying_ends_a_run_that_waits_for_a_fence, 2) {
    outcome seen = {open_on_cpu(NULL, ramp(4))};
    int gate = eventfd(0, 0);
    ASSERT_OK(ferry_session_start(
        seen.session,
        &FERRY_START(.fence_count = 1, .fences = &gate, .done = note_end, .user = &seen),
        &test_error));
    if (iteration) {
        ferry_session_cancel(seen.session);
        ASSERT_FAILS(ferry_session_wait(seen.session, &test_error), FERRY_CANCELLED, "cancelled");
        ASSERT_OK(ferry_session_run(seen.session, &test_error));
    }
    ferry_session_destroy(seen.session);
    ck_assert(seen.calls == 1 && seen.status == FERRY_CANCELLED);
    close(gate);
}

/* Starts three more runs, and destroys the session with the last of them pending. */
static void go_on(void *user, ferry_status status, const ferry_error *error) {
    (void)error;
    outcome *self = user;
    int call = self->calls;
    self->status = status;
    if (call < 3)
        ferry_session_start(self->session, &FERRY_START(.done = go_on, .user = self), NULL);
    self->calls++;
    if (call >= 2) {
        ferry_session_destroy(self->session);
        self->calls += call == 2;
    }
}

TEST(the_callback_may_start_and_destroy_its_session) {
    outcome seen = {open_on_cpu(NULL, ramp(4))};
    ASSERT_OK(
        ferry_session_start(seen.session, &FERRY_START(.done = go_on, .user = &seen), &test_error));
    ck_assert(await_count(&seen.calls, 5));
    ck_assert_int_eq(seen.status, FERRY_CANCELLED);
}

static bool is_pipe(int fence) {
    struct stat facts;
    return fstat(fence, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

/* The second time, a part of the model is on the processor. */
TEST_LOOP(a_device_that_computes_all_takes_the_fence_and_gives_its_own, 2) {
    pretend_pair pair = {{.kind = OWN_MEMORY | ENQUEUES, .imports = true, .has_fences = true}};
    ferry_options options = pretend_options(&pair, iteration ? "1=cpu" : NULL);
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    ferry_session *session = open_branches(&FERRY_OPTIONS(.context = context));
    float *data[] = {ramp(0), ramp(0)};
    for (int i = 0; i < 2; i++) {
        ferry_tensor_buffer *buffer = NULL;
        ASSERT_OK(ferry_tensor_buffer_import(
            context, "a", FERRY_FLOAT32, FERRY_SHAPE(COUNT),
            &FERRY_HANDLE(.kind = FERRY_HANDLE_NATIVE, .object = data[i]), &buffer, &test_error));
        ASSERT_OK((i ? ferry_session_bind_output : ferry_session_bind_input)(session, 0, buffer,
                                                                             &test_error));
        ferry_tensor_buffer_destroy(buffer);
    }
    int gate = eventfd(0, 0);
    ASSERT_OK(
        ferry_session_start(session, &FERRY_START(.fence_count = 1, .fences = &gate), &test_error));
    int fence = fence_of(session);
    ck_assert(!is_signalled(fence));
    ck_assert_int_eq(is_pipe(fence), iteration);
    ck_assert_int_eq(pair.a.fences_taken, !iteration);
    fill_and_signal(data[0], 17, gate);
    await_signal(fence);
    ASSERT_OK(ferry_session_wait(session, &test_error));
    expect_branches(data[1], 17);
    ck_assert_int_eq(pair.a.copies > 0, iteration);
    close(gate), close(fence);
    ferry_session_destroy(session);
    ferry_context_destroy(context);
}

/* Like a driver that only `interrupt` can stop, and that misses the first. */
static ferry_status block_in_driver(pretend *self) {
    int before = self->interrupts;
    ++*(atomic_int *)self->user;
    return await_count(&self->interrupts, before + 2) ? FERRY_CANCELLED : FERRY_IO_ERROR;
}

/* Like one that watches the flag, and then pretends to have finished. */
static ferry_status watch_the_flag(pretend *self) {
    ++*(atomic_int *)self->user;
    while (!ferry_host_cancelled(self->host))
        usleep(1000);
    return FERRY_OK;
}

static void cancel_once_entered(ferry_session *session, ferry_start start, atomic_int *entries) {
    ASSERT_OK(ferry_session_set_input(session, 0, ramp(6), BYTES, &test_error));
    ASSERT_OK(ferry_session_start(session, &start, &test_error));
    ck_assert(await_count(entries, 1));
    ferry_session_cancel(session);
    ASSERT_FAILS(ferry_session_wait(session, &test_error), FERRY_CANCELLED, "cancelled");
}

TEST_LOOP(a_cancel_reaches_the_job_on_a_device, 2 * PRETEND_KINDS) {
    atomic_int entries = 0;
    pretend_pair pair = {{.kind = iteration / 2,
                          .on_work = iteration % 2 ? block_in_driver : watch_the_flag,
                          .user = &entries}};
    ferry_options options = pretend_options(&pair, "0=a;1=cpu;2=cpu");
    ferry_session *session = open_branches(&options);
    cancel_once_entered(session, FERRY_START(), &entries);
    int interrupts = pair.a.interrupts;
    pair.a.on_work = NULL;
    ferry_session_cancel(session);
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_branches(ferry_session_output_data(session, 0), 6);
    ck_assert_int_eq(pair.a.interrupts, interrupts);
    ferry_session_destroy(session);
}

TEST(a_training_session_that_prepares_later_has_its_weights_all_the_same) {
    ferry_model *model = small_classifier(2);
    ferry_options options = test_options("cpu");
    const ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE);
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        options.prepares_later = i;
        sessions[i] = open_training(model, &options, &training);
    }
    expect_same_weights(sessions[1], sessions[0], 0);
    for (int i = 0; i < 2; i++) {
        set_random_inputs(sessions[i], 1);
        set_random_targets(sessions[i], 1);
        ASSERT_OK(ferry_session_train_step(sessions[i], NULL, &test_error));
    }
    expect_same_weights(sessions[1], sessions[0], 0);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

static ferry_status fail_when_interrupted(pretend *self) {
    block_in_driver(self);
    return FERRY_BACKEND_ERROR;
}

TEST_LOOP(a_cancel_reaches_a_compile_and_costs_the_backend_nothing, 6) {
    ferry_status (*const compilers[])(pretend *) = {block_in_driver, watch_the_flag,
                                                    fail_when_interrupted};
    atomic_int entries = 0;
    pretend_pair pair = {
        {.kind = OWN_MEMORY, .on_compile = compilers[iteration / 2], .user = &entries}};
    ferry_options options = pretend_options(&pair, NULL);
    options.prepares_later = true;
    ferry_session *session = open_branches(&options);
    ck_assert_int_eq(entries, 0);
    cancel_once_entered(session, FERRY_START(.only_prepares = iteration % 2), &entries);
    pair.a.on_compile = NULL;
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_branches(ferry_session_output_data(session, 0), 6);
    ck_assert_str_eq(placement_of(session), "a a a");
    ferry_session_destroy(session);
}
