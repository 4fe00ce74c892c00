/* Check tests that register themselves. CK_RUN_CASE=name runs one; CK_FORK=no suits a debugger;
 * FERRY_TEST_SAMPLE=N runs at most N iterations of each, for slow builds. */
#ifndef FERRY_TESTS_SUPPORT_TEST_H
#define FERRY_TESTS_SUPPORT_TEST_H

#include "ferry/types.h"

#include <check.h>
#include <string.h>

void test_register(const TTest *test, int repeats);

/* Runs `repeats` times, with `iteration` counting from 0. */
#define TEST_LOOP(name, repeats)                                                                   \
    static void name(int iteration);                                                               \
    __attribute__((constructor)) static void register_##name(void) {                               \
        static const TTest test = {#name, name, __FILE__, __LINE__};                               \
        test_register(&test, (int)(repeats));                                                      \
    }                                                                                              \
    static void name(__attribute__((unused)) int iteration)

#define TEST(name) TEST_LOOP(name, 1)

/* Ends a test that lacks its prerequisite, and has it reported as skipped. */
#define SKIP_UNLESS(condition, lack)                                                               \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            test_note_skip(__func__, lack);                                                        \
            return;                                                                                \
        }                                                                                          \
    } while (0)
void test_note_skip(const char *name, const char *lack);

/* Pass &test_error to the call inside ASSERT_OK or ASSERT_FAILS. */
extern _Thread_local ferry_error test_error;

#define ASSERT_OK(call) test_expect((call), FERRY_OK, NULL, __FILE__, __LINE__)
#define ASSERT_FAILS(call, status, words) test_expect((call), status, words, __FILE__, __LINE__)
void test_expect(ferry_status got, ferry_status expected, const char *words, const char *file,
                 int line);

/* Every value is within `tolerance` times the largest expected magnitude. */
#define ASSERT_CLOSE(got, expected, count, tolerance)                                              \
    test_expect_close(got, expected, count, tolerance, __FILE__, __LINE__)
void test_expect_close(const float *got, const float *expected, size_t count, double tolerance,
                       const char *file, int line);

/* Seeded random numbers; both ends of a range are included. */
typedef struct test_random {
    uint64_t state;
} test_random;
uint64_t random_bits(test_random *random);
int32_t random_between(test_random *random, int32_t low, int32_t high);
void random_floats(test_random *random, float *values, size_t count, float low, float high);

/* Zeroed memory, and a path in an empty folder. Both last until the test ends. */
void *test_allocate(size_t bytes);
const char *test_path(const char *name);
/* Writes such a file, making the folders in its name, and returns its path. */
const char *test_write_file(const char *name, const void *data, size_t bytes);
/* With "." and "..". */
int count_entries(const char *folder);

#endif
