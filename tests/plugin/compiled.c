/* Compiled forms, on the pretend NPU: a warm start compiles nothing, and none is ever stale. */
#include "base/digest.h"
#include "base/file.h"
#include "ferry/adapter.h"
#include "ferry/backend.h"
#include "ferry/tune.h"
#include "platform/version.h"
#include "plugin/library.h"
#include "support/graphs.h"
#include "support/ledger.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEPTH = 96 }; /* a filter has 324 KiB, which is worth a note, and too much for the P1 */

typedef struct tally {
    int compiled, loaded, hashed;
} tally;

static tally heard;

static void hear(void *user, ferry_log_level level, const char *message) {
    (void)user, (void)level;
    heard.compiled += strstr(message, ": compiled ") != NULL;
    heard.loaded += strstr(message, ": loaded ") != NULL;
    heard.hashed += strncmp(message, "hashed ", 7) == 0;
}

static ferry_options with_cache(const char *folder) {
    ferry_options options = test_options("pretend;cpu");
    options.cache_folder = folder ? test_path(folder) : NULL;
    options.log = hear;
    options.log_level = FERRY_LOG_INFO;
    return options;
}

/* Two partitions, of a 3x3 and a 1x1 layer, around an operator that the NPU lacks. */
static ferry_model *two_layers(uint64_t seed, bool folds) {
    test_random random = {seed};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 4, 4, DEPTH));
    int32_t filter = random_constant(b, &random, "w", FERRY_SHAPE(DEPTH, 3, 3, DEPTH), 0.1F);
    int32_t bias = random_constant(b, &random, "b", FERRY_SHAPE(DEPTH), 0.1F);
    filter = folds ? add_unary(b, FERRY_OP_NEG, filter) : filter;
    x = ferry_builder_apply(b, FERRY_OP_CONV_2D, FERRY_LIST(x, filter, bias), NULL);
    return finish_model(b, add_conv(b, &random, add_unary(b, FERRY_OP_SOFTMAX, x), 2 * DEPTH, 1));
}

static const char *save(ferry_model *model, const char *name) {
    ASSERT_OK(ferry_model_save(model, test_path(name), &test_error));
    ferry_model_destroy(model);
    return test_path(name);
}

static ferry_model *open_model(const char *path) {
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(path, NULL, &model, &test_error));
    return model;
}

/* Checks the results, and ends the model. */
static void expect_start(ferry_model *model, ferry_options options, int compiled, int loaded) {
    heard = (tally){0};
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_model_destroy(model);
    ck_assert_int_eq(heard.compiled, compiled);
    ck_assert_int_eq(heard.loaded, loaded);
}

static uint8_t *read_whole(const char *path, size_t *bytes) {
    file_mapping file;
    ASSERT_OK(file_load(path, &file, &test_error));
    uint8_t *copy = memcpy(test_allocate(*bytes = file.bytes), file.data, file.bytes);
    file_unmap(&file);
    return copy;
}

static size_t offset_of(const char *path, const void *values) {
    size_t bytes = 0;
    const uint8_t *file = read_whole(path, &bytes), *found = memmem(file, bytes, values, 64);
    ck_assert_ptr_nonnull(found);
    return (size_t)(found - file);
}

/* One in the middle of the first filter. */
static size_t offset_of_weight(const char *path) {
    ferry_model *model = open_model(path);
    size_t offset =
        offset_of(path, (const float *)ferry_model_graph(model, 0)->tensors[1]->data + 40000);
    ferry_model_destroy(model);
    return offset;
}

/* Leaves the file its size, its inode and its time of modification. */
static void write_in_secret(const char *path, size_t offset, float value) {
    struct stat before;
    int descriptor = open(path, O_WRONLY);
    ck_assert(descriptor >= 0 && fstat(descriptor, &before) == 0 &&
              pwrite(descriptor, &value, sizeof value, (off_t)offset) == sizeof value &&
              futimens(descriptor, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, before.st_mtim}) ==
                  0);
    close(descriptor);
}

TEST_LOOP(a_warm_start_compiles_nothing, 2) {
    const char *path = save(two_layers(1, iteration), "model.tflite");
    expect_start(open_model(path), with_cache("cache"), 2, 0);
    ck_assert_int_eq(heard.hashed, 1);
    expect_start(open_model(path), with_cache("cache"), 0, 2);
    const int hashed = heard.hashed;
    expect_start(two_layers(1, iteration), with_cache("cache"), 0, 2);

    file_version version;
    int descriptor = open(path, O_RDONLY);
    const bool has_version = platform_file_version(descriptor, &version);
    close(descriptor);
    SKIP_UNLESS(has_version, "a file system that tells every write");
    ck_assert_int_eq(hashed, 0);
}

TEST_LOOP(a_weight_that_changes_under_the_same_size_and_time_is_noticed, 2) {
    const char *path = save(two_layers(1, iteration), "model.tflite");
    expect_start(open_model(path), with_cache("cache"), 2, 0);
    for (int i = 1; i <= 3; i++) {
        write_in_secret(path, offset_of_weight(path), (float)i);
        expect_start(open_model(path), with_cache("cache"), 1, 1);
    }
}

TEST(a_weight_that_changes_through_a_mapping_is_noticed) {
    const char *path = save(two_layers(1, false), "model.tflite");
    const size_t offset = offset_of_weight(path), bytes = offset + sizeof(float);
    int descriptor = open(path, O_RDWR);
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    ck_assert(pages != MAP_FAILED);
    for (int i = 0; i < 3; i++) {
        memcpy(pages + offset, &(float){(float)i}, sizeof(float));
        expect_start(open_model(path), with_cache("cache"), i ? 1 : 2, i ? 1 : 0);
    }
    munmap(pages, bytes);
    close(descriptor);
}

TEST(a_weight_that_changes_at_the_same_address_is_noticed) {
    const char *path = save(two_layers(1, false), "model.tflite");
    size_t bytes = 0;
    uint8_t *file = read_whole(path, &bytes);
    for (int i = 0; i < 2; i++) {
        ferry_model *model = NULL;
        memcpy(file + offset_of_weight(path), &(float){(float)i}, sizeof(float));
        ASSERT_OK(ferry_model_from_memory(file, bytes, NULL, &model, &test_error));
        expect_start(model, with_cache("cache"), 2 - i, i);
    }
}

TEST(two_models_in_one_archive_are_told_apart) {
    enum { APART = 1 << 20 };
    uint8_t *archive = test_allocate(2 * (size_t)APART);
    size_t bytes = 0;
    for (size_t i = 0; i < 2; i++) {
        const uint8_t *file = read_whole(save(two_layers(i, false), "model.tflite"), &bytes);
        memcpy(archive + i * APART, file, bytes);
    }
    int descriptor = open(test_write_file("app.apk", archive, 2 * (size_t)APART), O_RDONLY);
    for (uint64_t i = 0; i < 4; i++) {
        ferry_model *model = NULL;
        ASSERT_OK(ferry_model_from_descriptor(descriptor, i % 2 * APART, bytes, NULL, &model,
                                              &test_error));
        expect_start(model, with_cache("cache"), i < 2 ? 2 : 0, i < 2 ? 0 : 2);
    }
    close(descriptor);
}

static ferry_model *compiled_for(ferry_model *model, const char *backend_options,
                                 const ferry_shape *shapes) {
    ferry_options options = with_cache("workstation");
    options.backend_options = backend_options;
    ferry_model *compiled = NULL;
    ASSERT_OK(ferry_model_compile(model, &options, shapes, &compiled, &test_error));
    ferry_model_destroy(model);
    return compiled;
}

static ferry_options on_device(const char *backend_options) {
    ferry_options options = with_cache(NULL);
    options.backend_options = backend_options;
    return options;
}

TEST(a_compiled_file_serves_its_own_chips_and_drivers_and_runs_on_any_other) {
    ferry_model *model = open_model(save(two_layers(1, false), "plain.tflite"));
    model = compiled_for(compiled_for(model, "pretend.chip=p2", NULL), "pretend.chip=p2", NULL);
    ck_assert_int_eq(ferry_model_describe(model)->metadata_count, 2);
    const char *path = save(model, "one.tflite");
    expect_start(open_model(path), on_device(NULL), 0, 2);
    expect_start(open_model(path), on_device("pretend.driver=2.0"), 2, 0);
    expect_start(open_model(path), test_options("cpu"), 0, 0);
    /* Its first layer fails there, and the second is not compiled again for the second try. */
    expect_start(open_model(path), on_device("pretend.chip=p1"), 1, 1);

    path = save(compiled_for(open_model(path), "pretend.chip=p1", NULL), "both.tflite");
    expect_start(open_model(path), on_device("pretend.chip=p1"), 0, 2);
    expect_start(open_model(path), on_device(NULL), 0, 2);
    write_in_secret(path, offset_of_weight(path), 5);
    expect_start(open_model(path), on_device(NULL), 1, 1);
}

TEST(other_shapes_have_forms_of_their_own) {
    ferry_model *model = compiled_for(two_layers(1, false), NULL, &FERRY_SHAPE(1, 5, 4, DEPTH));
    ferry_options options = on_device(NULL);
    heard = (tally){0};
    ferry_session *session = open_session(model, &options);
    for (int32_t rows = 5; rows <= 6; rows++) {
        ck_assert_int_eq(heard.compiled, 0);
        ASSERT_OK(
            ferry_session_resize_input(session, 0, FERRY_SHAPE(1, rows, 4, DEPTH), &test_error));
        ASSERT_OK(ferry_session_prepare(session, &test_error));
    }
    ck_assert(heard.compiled == 2 && heard.loaded == 4);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST_LOOP(a_compiled_layer_that_is_trained_is_compiled_again, 2) {
    const char *path = save(compiled_for(two_layers(1, false), NULL, NULL), "model.tflite");
    ferry_model *model = open_model(path), *tuned = NULL;
    ferry_options options = with_cache("cache");
    ferry_session *session =
        open_training(model, &options,
                      &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = "last:1", .batch = 1,
                                      .learning_rate = 10, .lora_rank = iteration ? 2 : 0));
    set_random_inputs(session, 1);
    set_random_targets(session, 2);
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    ASSERT_OK(ferry_session_export(session, test_path("trained.tflite"), &test_error));
    expect_start(open_model(test_path("trained.tflite")), options, 1, 1);
    if (iteration) {
        const char *adapter = test_path("adapter.safetensors");
        ASSERT_OK(ferry_session_export_adapter(session, adapter, &test_error));
        ASSERT_OK(ferry_model_adapt(model, adapter, &tuned, &test_error));
        expect_start(tuned, on_device(NULL), 1, 1);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_damaged_form_is_made_again) {
    const char *path = save(compiled_for(two_layers(1, false), NULL, NULL), "model.tflite");
    ferry_model *model = open_model(path);
    const size_t offset = offset_of(path, ferry_model_describe(model)->metadata[1]->data);
    ferry_model_destroy(model);
    write_in_secret(path, offset + 4000, 7);
    expect_start(open_model(path), with_cache("cache"), 1, 1);
    expect_start(open_model(path), with_cache("cache"), 0, 2);

    glob_t files;
    ck_assert_int_eq(glob(test_path("cache/*"), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        write_in_secret(files.gl_pathv[i], 20, 7);
    globfree(&files);
    expect_start(open_model(path), with_cache("cache"), 1, 1);
}

TEST_LOOP(an_option_counts_unless_the_backend_says_that_it_does_not, 3) {
    const ferry_backend *real = NULL;
    ASSERT_OK(library_open(FERRY_BUILD_FOLDER "/examples/plugins.d/libferry_backend_pretend.so",
                           &real, &test_error));
    const ferry_backend_option mode = {sizeof mode, "mode", .spares_compiled = iteration == 2};
    const ferry_backend_option *const listed[] = {&mode, NULL};
    ferry_backend tables = *real;
    tables.options = iteration ? listed : NULL;
    ferry_options options = with_cache("cache");
    options.linked_backends = (const ferry_backend *[]){&tables, NULL};
    options.backend_options = "pretend.mode=fast";
    expect_start(two_layers(1, false), options, 2, 0);
    expect_start(two_layers(1, false), options, 0, 2);
    options.backend_options = "pretend.mode=exact";
    expect_start(two_layers(1, false), options, iteration == 2 ? 0 : 2, iteration == 2 ? 2 : 0);
    tables.version = "1.1";
    expect_start(two_layers(1, false), options, 2, 0);
}

static ferry_model *one_layer(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    float *weights = test_allocate(sizeof(float) * 9 * 16 * 16);
    for (int i = 0; i < 9 * 16 * 16; i++)
        weights[i] = (float)(i % 7);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 16, 16, 16));
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(16, 3, 3, 16), weights);
    return finish_model(b, add_binary(b, FERRY_OP_CONV_2D, x, w));
}

/* Files carry fingerprints between machines and releases, so every build must give this one. */
TEST(a_fingerprint_is_the_same_everywhere) {
    ferry_model *model = compiled_for(one_layer(), NULL, NULL);
    ck_assert_str_eq(ferry_model_describe(model)->metadata[0]->name,
                     "ferry.compiled/pretend/a30e0023b56a99fa3307c921e1b3131f");
    ferry_model_destroy(model);
}

/* Each word of the program's header and instruction in turn, under a seal that is right. */
TEST(a_forged_form_is_rejected_or_stays_within_its_memory) {
    enum { WORDS = 38 };
    static const int32_t values[] = {-1, 0, 3, 17, INT32_MAX};
    ferry_model *model = compiled_for(one_layer(), NULL, NULL);
    const ferry_metadata *entry = ferry_model_describe(model)->metadata[0];
    const char *digits = strrchr(entry->name, '/') + 1;
    char high[17] = "";
    const digest key = {
        {strtoull(memcpy(high, digits, 16), NULL, 16), strtoull(digits + 16, NULL, 16)}};
    char *program = (char *)entry->data + sizeof key;
    const ferry_options options = on_device(NULL);
    heard = (tally){0};
    for (size_t at = 0; at < WORDS * sizeof(int32_t); at += sizeof(int32_t)) {
        int32_t own = 0;
        memcpy(&own, program + at, sizeof own);
        for (size_t i = at / sizeof own % 2; i < COUNT_OF(values); i += 2) {
            memcpy(program + at, &values[i], sizeof own);
            const digest seal = digest_after(key, program, entry->bytes - sizeof key, NULL);
            memcpy(program - sizeof seal, &seal, sizeof seal);
            ferry_session *session = open_session(model, &options);
            set_random_inputs(session, 1);
            ASSERT_OK(ferry_session_run(session, &test_error));
            ferry_session_destroy(session);
        }
        memcpy(program + at, &own, sizeof own);
    }
    ck_assert(heard.compiled > WORDS && heard.loaded > 0);
    ferry_model_destroy(model);
}

/* On the P1, so that a node is blamed and the plan is made again. */
TEST(every_allocation_may_fail_while_compiling_and_loading) {
    ledger account = {0};
    const ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = on_device("pretend.chip=p1");
    options.allocator = &allocator;
    const char *path = save(two_layers(1, true), "model.tflite");
    long failures = 0;
    do {
        ferry_model *model = NULL, *compiled = NULL;
        ferry_session *session = NULL;
        account.calls = 0;
        account.failing_call++;
        ferry_status status = ferry_model_open(path, &options, &model, &test_error);
        if (status == FERRY_OK)
            status = ferry_model_compile(model, &options, NULL, &compiled, &test_error);
        if (status == FERRY_OK)
            status = ferry_session_create(compiled, &options, &session, &test_error);
        ferry_session_destroy(session);
        ferry_model_destroy(compiled);
        ferry_model_destroy(model);
        ck_assert_msg(status == FERRY_OK || status == FERRY_NO_MEMORY, "%s", test_error.message);
        ck_assert_int_eq(account.blocks, 0);
        failures += status != FERRY_OK;
    } while (account.calls >= account.failing_call);
    ck_assert_int_gt(failures, 20);
}
