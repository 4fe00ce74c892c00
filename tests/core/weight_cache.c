/* Packed weights that are kept on disk. Whatever becomes of them, the answer stays the same. */
#include "base/draft.h"
#include "support/graphs.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WIDTH = 768, LAYER_BYTES = WIDTH * WIDTH * 4, LAYERS = 2 };

typedef struct outcome {
    bool mapped, saved;
    float values[WIDTH];
} outcome;

/* Models differ in one weight of the last layer, or with another seed in all. */
static ferry_model *make_model(uint64_t seed, float last_weight) {
    enum { BALLAST = 3 << 20 };
    ferry_builder *b = ferry_builder_create(NULL);
    test_random random = {seed};
    ferry_builder_constant(b, "ballast", FERRY_FLOAT32, FERRY_SHAPE(BALLAST),
                           test_allocate((size_t)4 * BALLAST));
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    float *weights = test_allocate(LAYER_BYTES);
    for (int i = 0; i < LAYERS; i++) {
        random_floats(&random, weights, (size_t)WIDTH * WIDTH, -1, 1);
        weights[1000] = i + 1 == LAYERS ? last_weight : 0;
        x = add_binary(
            b, FERRY_OP_FULLY_CONNECTED, x,
            ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(WIDTH, WIDTH), weights));
    }
    return finish_model(b, x);
}

static const char *save_model(uint64_t seed, float last_weight) {
    ferry_model *model = make_model(seed, last_weight);
    const char *path = test_path("model.tflite");
    ASSERT_OK(ferry_model_save(model, path, &test_error));
    ferry_model_destroy(model);
    return path;
}

static void note_message(void *user, ferry_log_level level, const char *message) {
    (void)level;
    outcome *result = user;
    result->mapped |= strncmp(message, "mapped ", 7) == 0;
    result->saved |= strncmp(message, "saved ", 6) == 0;
}

static ferry_session *open_cached(const char *path, size_t cache_bytes, const char *backend_options,
                                  outcome *result) {
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    options.cache_folder = test_path("cache");
    options.weight_cache_bytes = cache_bytes;
    options.backend_options = backend_options;
    options.log_level = FERRY_LOG_INFO, options.log = note_message, options.log_user = result;
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(path, &options, &model, &test_error));
    ferry_session *session = open_session(model, &options);
    ferry_model_destroy(model);
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    memcpy(result->values, ferry_session_output_data(session, 0), sizeof result->values);
    return session;
}

static outcome start(const char *path, size_t cache_bytes) {
    outcome result = {0};
    ferry_session_destroy(open_cached(path, cache_bytes, NULL, &result));
    return result;
}

static void expect_start(const char *path, const outcome *expected, bool maps, bool saves) {
    outcome got = start(path, SIZE_MAX);
    ck_assert_mem_eq(got.values, expected->values, sizeof got.values);
    ck_assert_int_eq(got.mapped, maps);
    ck_assert_int_eq(got.saved, saves);
}

/* Returns how many there are. */
static size_t find_files(char first[PATH_MAX]) {
    glob_t found = {0};
    glob(test_path("cache/weights-*"), 0, NULL, &found);
    const size_t count = found.gl_pathc;
    if (first)
        snprintf(first, PATH_MAX, "%s", count ? found.gl_pathv[0] : "");
    globfree(&found);
    return count;
}

static void flip_bit(const char *path, off_t place) {
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    ck_assert_int_eq(pread(descriptor, &byte, 1, place), 1);
    byte ^= 0x40U;
    ck_assert_int_eq(pwrite(descriptor, &byte, 1, place), 1);
    close(descriptor);
}

TEST(a_second_start_maps_what_the_first_packed) {
    const char *path = save_model(1, 0);
    const outcome expected = start(path, 0);
    ck_assert_int_ne(access(test_path("cache"), F_OK), 0);
    expect_start(path, &expected, false, true);
    expect_start(path, &expected, true, false);
    char file[PATH_MAX];
    struct stat status;
    ck_assert(find_files(file) == 1 && stat(file, &status) == 0);
    ck_assert_int_eq(status.st_mode & 0777, 0600);

    outcome other = {0};
    ferry_session_destroy(open_cached(path, SIZE_MAX, "cpu.isa=portable", &other));
    ASSERT_CLOSE(other.values, expected.values, WIDTH, 1e-5);

    chmod(file, 0666); /* anyone could have written it */
    expect_start(path, &expected, false, true);
    expect_start(path, &expected, true, false);
}

TEST(a_changed_weight_is_packed_anew_whatever_the_time_of_its_file) {
    const char *path = save_model(1, 0);
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    const outcome before = start(path, SIZE_MAX);
    save_model(1, 100);
    utimensat(AT_FDCWD, path, (struct timespec[]){status.st_atim, status.st_mtim}, 0);
    const outcome expected = start(path, 0);
    ck_assert_mem_ne(expected.values, before.values, sizeof before.values);
    expect_start(path, &expected, true, false); /* the first layer still serves */
}

TEST(damaged_packed_weights_are_not_used) {
    /* In the magic, the count, a checksum, an offset, and each layer. */
    static const off_t places[] = {0, 14, 32, 48, 1000, LAYER_BYTES + 1000};
    static const off_t lengths[] = {0, 20, LAYER_BYTES + 4096};
    const char *path = save_model(1, 0);
    const outcome expected = start(path, SIZE_MAX);
    char file[PATH_MAX];
    find_files(file);
    for (size_t i = 0; i < COUNT_OF(places) + COUNT_OF(lengths); i++) {
        if (i < COUNT_OF(places))
            flip_bit(file, places[i]);
        else
            ck_assert_int_eq(truncate(file, lengths[i - COUNT_OF(places)]), 0);
        outcome got = start(path, SIZE_MAX);
        ck_assert_mem_eq(got.values, expected.values, sizeof got.values);
        if (!got.saved)
            expect_start(path, &expected, false, true);
    }
    expect_start(path, &expected, true, false);
}

TEST(packed_weights_may_be_deleted_while_in_use_but_not_cut_off) {
    const char *path = save_model(1, 0);
    const outcome expected = start(path, SIZE_MAX);
    char file[PATH_MAX];
    find_files(file);
    outcome result = {0};
    ferry_session *session = open_cached(path, SIZE_MAX, NULL, &result);
    int descriptor = open(file, O_RDWR | O_CLOEXEC);
    unlink(file);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_mem_eq(ferry_session_output_data(session, 0), expected.values, sizeof result.values);
    ck_assert_int_eq(ftruncate(descriptor, 4096), 0);
    close(descriptor);
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_IO_ERROR, "has changed");
    ferry_session_destroy(session);
}

TEST(the_weights_that_were_used_longest_ago_make_room) {
    const size_t two_models = 2 * LAYERS * LAYER_BYTES + 4096;
    const char *bystander = test_write_file("cache/notes.txt", "", 0);
    ck_assert(!start(save_model(1, 0), LAYER_BYTES).saved);
    ck_assert(start(test_path("model.tflite"), two_models).saved);
    char oldest[PATH_MAX];
    find_files(oldest);
    utimensat(AT_FDCWD, oldest, (struct timespec[]){{1000}, {.tv_nsec = UTIME_OMIT}}, 0);
    for (uint64_t seed = 2; seed <= 3; seed++)
        ck_assert(start(save_model(seed, 0), two_models).saved);
    ck_assert_uint_eq(find_files(NULL), 2);
    ck_assert(access(oldest, F_OK) != 0 && access(bystander, F_OK) == 0);
}

TEST(a_cache_that_cannot_be_written_costs_only_time) {
    const char *path = save_model(1, 0);
    const outcome expected = start(path, 0);
    test_write_file("cache", "", 0);
    expect_start(path, &expected, false, false);
    unlink(test_path("cache"));
    for (int32_t call = 1; call <= 7; call += 2) {
        file_fail_write(call);
        expect_start(path, &expected, false, false);
        ck_assert_int_eq(count_entries(test_path("cache")), 2);
    }
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LAYER_BYTES, limit.rlim_max});
    expect_start(path, &expected, false, false);
    setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(processes_may_fill_the_cache_at_once) {
    const char *path = save_model(1, 0);
    const outcome expected = start(path, 0);
    pid_t children[3];
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        if ((children[i] = fork()) == 0) {
            outcome got = start(path, SIZE_MAX);
            _exit(memcmp((char *)got.values, (const char *)expected.values, sizeof got.values) !=
                  0);
        }
    }
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        int status = -1;
        waitpid(children[i], &status, 0);
        ck_assert_int_eq(status, 0);
    }
    expect_start(path, &expected, true, false);
    ck_assert_int_eq(count_entries(test_path("cache")), 3);
}
