/* Makes the Nth allocation, plugin call or write fail, for every N, through a model's whole life.
 * Each must give an error or be recovered from, leak nothing, and leave earlier files whole. */
#include "base/draft.h"
#include "plugin/library.h"
#include "support/graphs.h"
#include "support/ledger.h"

typedef struct life {
    ferry_options options;
    const char *source, *export, *checkpoint;
    ferry_model *model;
    ferry_session *runner, *trainer;
    float output[4];
} life;

static ferry_status infer(life *self, ferry_error *error) {
    static const float picture[90] = {1, -2, 3};
    const ferry_plan_report *report = NULL;
    FERRY_TRY(ferry_session_create(self->model, &self->options, &self->runner, error));
    FERRY_TRY(ferry_session_set_input(self->runner, 0, picture, sizeof picture, error));
    FERRY_TRY(ferry_session_set_output(self->runner, 0, self->output, sizeof self->output, error));
    FERRY_TRY(ferry_session_run(self->runner, error));
    return ferry_session_report(self->runner, &report, error);
}

static ferry_status train(life *self, ferry_error *error) {
    static const float pictures[180] = {1, -2, 3};
    static const int32_t labels[] = {1, 3};
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM, .batch = 2);
    FERRY_TRY(ferry_session_create_for_training(self->model, &self->options, &training,
                                                &self->trainer, error));
    FERRY_TRY(ferry_session_set_input(self->trainer, 0, pictures, sizeof pictures, error));
    FERRY_TRY(
        ferry_session_set_target(self->trainer, 0, FERRY_INT32, labels, sizeof labels, error));
    FERRY_TRY(ferry_session_train_step(self->trainer, NULL, error));
    FERRY_TRY(ferry_session_evaluate(self->trainer, NULL, error));
    FERRY_TRY(ferry_session_save_checkpoint(self->trainer, self->checkpoint, NULL, error));
    FERRY_TRY(ferry_session_load_checkpoint(self->trainer, self->checkpoint, NULL, error));
    return ferry_session_export(self->trainer, self->export, error);
}

static ferry_status live(life *self) {
    self->runner = self->trainer = NULL;
    test_error = (ferry_error){0};
    ferry_status status = ferry_model_open(self->source, &self->options, &self->model, &test_error);
    if (status == FERRY_OK)
        status = infer(self, &test_error);
    if (status == FERRY_OK)
        status = train(self, &test_error);
    ferry_session_destroy(self->runner);
    ferry_session_destroy(self->trainer);
    ferry_model_destroy(self->model);
    ck_assert(status == test_error.status && (status == FERRY_OK || test_error.message[0]));
    return status;
}

static life begin_life(const char *backends, const ferry_allocator *allocator) {
    life self = {test_options(backends), test_path("model.tflite"), test_path("trained.tflite"),
                 test_path("run.checkpoint")};
    self.options.allocator = allocator;
    self.options.check_backends = false;
    ferry_model *model = small_classifier(1);
    ASSERT_OK(ferry_model_save(model, self.source, &test_error));
    ferry_model_destroy(model);
    return self;
}

TEST_LOOP(every_allocation_may_fail, 2) {
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    life self = begin_life(iteration ? "example;cpu" : "cpu", &allocator);
    self.options.threads = 1 + iteration;
    ASSERT_OK(live(&self));
    life sound = self;
    long failures = 0;
    for (long calls = account.calls, call = 1; call <= calls; call++) {
        account.calls = 0;
        account.failing_call = call;
        ferry_status status = live(&self);
        ck_assert_msg(status == FERRY_OK || status == FERRY_NO_MEMORY, "call %ld: %s", call,
                      test_error.message);
        ck_assert_int_eq(account.blocks, 0);
        if (status == FERRY_OK)
            ASSERT_CLOSE(self.output, sound.output, 4, 1e-5);
        failures += status != FERRY_OK;
    }
    ck_assert_int_gt(failures, 30);
}

/* The example plugin, behind tables in which one call fails. */
static const ferry_backend *real;
static long plugin_calls, failing_plugin_call;
static ferry_status (*real_add_step)(ferry_partition *partition, const ferry_step *step);

#define OR_FAIL(call) (++plugin_calls == failing_plugin_call ? FERRY_BACKEND_ERROR : (call))

static ferry_status create(const ferry_host *host, void **context) {
    return OR_FAIL(real->create(host, context));
}

static ferry_status wait_for_device(void *context) {
    (void)context;
    return OR_FAIL(FERRY_OK);
}

static ferry_status checkpoint_step(void *state, const ferry_call *call) {
    (void)state, (void)call;
    return OR_FAIL(FERRY_OK);
}

static ferry_status add_step(ferry_partition *partition, const ferry_step *step) {
    FERRY_TRY(real_add_step(partition, step));
    return real_add_step(
        partition, &(ferry_step){sizeof *step, .bind = checkpoint_step, .run = checkpoint_step});
}

static ferry_status generate(void *context, ferry_partition *partition) {
    real_add_step = partition->add_step;
    partition->add_step = add_step;
    FERRY_TRY(real->generator->generate(context, partition));
    return OR_FAIL(FERRY_OK);
}

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    return OR_FAIL(real->builder->allocate(context, bytes, memory));
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    return OR_FAIL(real->registry->map(context, tensor, buffer, access, data));
}

static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    return OR_FAIL(real->registry->unmap(context, tensor, buffer, access, data));
}

TEST(every_plugin_call_may_fail) {
    ASSERT_OK(library_open(FERRY_BUILD_FOLDER "/examples/plugins.d/libferry_backend_example.so",
                           &real, &test_error));
    ferry_backend flaky = *real;
    flaky.create = create;
    flaky.wait = wait_for_device;
    flaky.generator =
        &(ferry_kernel_generator){sizeof(ferry_kernel_generator), real->generator->claim, generate};
    flaky.builder =
        &(ferry_tensor_builder){sizeof(ferry_tensor_builder), 0, allocate, real->builder->release};
    flaky.registry = &(ferry_tensor_registry){sizeof(ferry_tensor_registry), map, unmap};
    ledger account = {0};
    ferry_allocator allocator = ledger_allocator(&account);
    life self = begin_life("example;cpu", &allocator);
    self.options.linked_backends = (const ferry_backend *[]){&flaky, NULL};
    ASSERT_OK(live(&self));
    life sound = self;
    long recoveries = 0;
    long calls = plugin_calls;
    for (failing_plugin_call = 1; failing_plugin_call <= calls; failing_plugin_call++) {
        plugin_calls = 0;
        ferry_status status = live(&self);
        ck_assert_msg(status == FERRY_OK || status == FERRY_BACKEND_ERROR, "%s",
                      test_error.message);
        ck_assert_int_eq(account.blocks, 0);
        if (status == FERRY_OK)
            ASSERT_CLOSE(self.output, sound.output, 4, 1e-5);
        recoveries += status == FERRY_OK;
    }
    ck_assert(recoveries > 10 && recoveries < calls);
}

TEST(every_write_may_fail_and_leaves_the_previous_files_whole) {
    life self = begin_life("cpu", NULL);
    ASSERT_OK(live(&self));
    pool memory = {.allocator = allocator_or_default(NULL)};
    const char *paths[] = {self.checkpoint, self.export};
    char *before[2];
    size_t sizes[2];
    for (int i = 0; i < 2; i++)
        ASSERT_OK(file_read(&memory, paths[i], 1 << 20, &before[i], &sizes[i], &test_error));
    int files = count_entries(test_path(""));
    int32_t call = 1;
    for (;; call++) {
        file_fail_write(call);
        ferry_status status = live(&self);
        if (file_fail_write(0))
            break;
        ck_assert_int_eq(status, FERRY_IO_ERROR);
        ck_assert_int_eq(count_entries(test_path("")), files);
        for (int i = 0; i < 2; i++) {
            char *after = NULL;
            size_t bytes = 0;
            ASSERT_OK(file_read(&memory, paths[i], 1 << 20, &after, &bytes, &test_error));
            ck_assert(bytes == sizes[i] && memcmp(after, before[i], bytes) == 0);
        }
    }
    ck_assert_int_gt(call, 6);
    pool_release(&memory);
}
