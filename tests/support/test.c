#include "support/test.h"

#include "base/hash.h"
#include "base/memory.h"

#include <dirent.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { TIMEOUT_SECONDS = 600, EXIT_SKIPPED = 77 };

_Thread_local ferry_error test_error;
static Suite *suite;
static pool test_memory;
static char *test_folder;
static int *skips; /* shared with the processes that run the tests */

static void set_up(void) {
    test_memory = (pool){.allocator = allocator_or_default(NULL)};
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void tear_down(void) {
    if (test_folder)
        nftw(test_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    test_folder = NULL;
    pool_release(&test_memory);
}

void test_register(const TTest *test, int repeats) {
    if (!suite)
        suite = suite_create("ferry");
    TCase *test_case = tcase_create(test->name);
    tcase_set_timeout(test_case, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(test_case, set_up, tear_down);
    const char *sample = getenv("FERRY_TEST_SAMPLE");
    int wanted = sample ? (int)strtol(sample, NULL, 10) : repeats;
    /* Selection sampling, seeded by the name, so that tests do not all skip the same settings. */
    test_random random = {hash_bytes(0, test->name, strlen(test->name))};
    for (int i = 0; i < repeats && wanted > 0; i++)
        if (random_between(&random, 1, repeats - i) <= wanted) {
            tcase_add_loop_test(test_case, test, i, i + 1);
            wanted--;
        }
    suite_add_tcase(suite, test_case);
}

void test_note_skip(const char *name, const char *lack) {
    printf("skipped: %s: %s\n", name, lack);
    fflush(stdout);
    ++*skips;
}

void test_expect(ferry_status got, ferry_status expected, const char *words, const char *file,
                 int line) {
    if (got != expected || (words && !strstr(test_error.message, words)))
        ck_abort_msg("%s:%d: expected status %d \"%s\", got %d \"%s\"", file, line, expected,
                     words ? words : "", got, got == FERRY_OK ? "" : test_error.message);
}

void test_expect_close(const float *got, const float *expected, size_t count, double tolerance,
                       const char *file, int line) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(expected[i]))
            largest = fmax(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++) {
        bool same = got[i] == expected[i] || (isnan(got[i]) && isnan(expected[i]));
        if (!same && !(fabs((double)got[i] - expected[i]) <= tolerance * largest))
            ck_abort_msg("%s:%d: value %zu of %zu is %.9g, not %.9g", file, line, i, count, got[i],
                         expected[i]);
    }
}

/* SplitMix64. */
uint64_t random_bits(test_random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
}

int32_t random_between(test_random *random, int32_t low, int32_t high) {
    return (int32_t)(low + (int64_t)(random_bits(random) % (uint64_t)((int64_t)high - low + 1)));
}

void random_floats(test_random *random, float *values, size_t count, float low, float high) {
    for (size_t i = 0; i < count; i++)
        values[i] = low + (high - low) * (float)(random_bits(random) >> 40U) * 0x1p-24F;
}

void *test_allocate(size_t bytes) {
    test_memory.allocator = allocator_or_default(NULL); /* also outside any test */
    void *memory = pool_aligned(&test_memory, bytes);
    if (!memory)
        ck_abort_msg("no memory for %zu bytes", bytes);
    return memory;
}

const char *test_path(const char *name) {
    if (!test_folder) {
        test_folder = pool_format(&test_memory, "%s/ferry-test-XXXXXX", P_tmpdir);
        ck_assert(test_folder && mkdtemp(test_folder));
    }
    const char *path = pool_format(&test_memory, "%s/%s", test_folder, name);
    ck_assert_ptr_nonnull(path);
    return path;
}

const char *test_write_file(const char *name, const void *data, size_t bytes) {
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(test_path(pool_text(&test_memory, name, (size_t)(slash - name))), S_IRWXU);
    const char *path = test_path(name);
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
    return path;
}

int count_entries(const char *folder) {
    DIR *listing = opendir(folder);
    int count = 0;
    while (listing && readdir(listing))
        count++;
    ck_assert(listing && closedir(listing) == 0);
    return count;
}

/* Weak, so that a program which only writes the tests' models can have its own. */
__attribute__((weak)) int main(void) {
    /* Keeps compiled OpenCL programs out of the user's own cache. */
    setenv("FERRY_CACHE", FERRY_BUILD_FOLDER "/cache", 0);
    skips = mmap(NULL, sizeof *skips, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skips == MAP_FAILED)
        return EXIT_FAILURE;
    SRunner *runner = srunner_create(suite);
    /* Check's own summary would count a skip as a pass. */
    srunner_run_all(runner, getenv("CK_VERBOSITY") ? CK_ENV : CK_SILENT);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    TestResult **failures = srunner_failures(runner);
    for (int i = 0; failures && i < failed; i++)
        printf("failed: %s (%s:%d): %s\n", tr_tcname(failures[i]), tr_lfile(failures[i]),
               tr_lno(failures[i]), tr_msg(failures[i]));
    printf("%d passed, %d failed, %d skipped\n", run - failed - *skips, failed, *skips);
    free(failures);
    srunner_free(runner);
    return failed || !run ? EXIT_FAILURE : run == *skips ? EXIT_SKIPPED : EXIT_SUCCESS;
}
