/* Whether short runs use the workers, on times that are made up. */
#include "base/thread_choice.h"
#include "base/threads.h"
#include "support/test.h"

#include <pthread.h>

enum { MICROSECOND = 1000 };

/* The mean time of some runs, in microseconds. One in a hundred is held up. */
static double mean_time(thread_choice *p, int runs, uint64_t together, uint64_t alone) {
    test_random random = {(uint64_t)runs};
    double total = 0;
    for (int run = 0; run < runs; run++) {
        uint64_t time = p->alone ? alone : together;
        total += (double)time;
        thread_choice_record(p, time * MICROSECOND * (random_between(&random, 0, 99) ? 1 : 20));
    }
    return total / runs;
}

TEST(short_runs_follow_the_faster_way_as_it_changes) {
    thread_choice p = {0};
    for (int turn = 0; turn < 3; turn++) {
        ck_assert_double_lt(mean_time(&p, 20000, 90, 30), 30 * 1.03);
        ck_assert_double_lt(mean_time(&p, 20000, 18, 30), 18 * 1.05);
    }
}

TEST(a_time_alone_that_was_unlucky_is_tried_again) {
    thread_choice p = {0};
    mean_time(&p, 200, 40, 80);
    ck_assert_double_lt(mean_time(&p, 20000, 40, 30), 30 * 1.03);
}

TEST(a_draw_leaves_the_workers_idle) {
    thread_choice p = {0};
    int alone = 0;
    for (int run = 0; run < 10000; run++, alone += p.alone)
        thread_choice_record(&p, UINT64_C(50) * MICROSECOND);
    ck_assert_int_gt(alone, 9500);
}

TEST(a_long_run_is_never_tried_alone) {
    thread_choice p = {0};
    ck_assert_double_eq(mean_time(&p, 5000, 600, 1200), 600);
}

typedef struct range {
    size_t begin, end;
    pthread_t thread;
} range;

static void note_range(void *user, size_t begin, size_t end, int32_t worker) {
    ((range *)user)[worker] = (range){begin, end, pthread_self()};
}

TEST(the_caller_alone_is_given_the_workers_ranges) {
    enum { WORKERS = 3 };
    pool memory = {.allocator = allocator_or_default(NULL)};
    thread_pool *threads = NULL;
    ASSERT_OK(
        thread_pool_start(&memory, WORKERS, (platform_cores){WORKERS}, &threads, &test_error));
    range ranges[2][WORKERS] = {0};
    for (int alone = 0; alone < 2; alone++) {
        thread_pool_set_alone(threads, alone);
        thread_pool_for(threads, 100, 1, note_range, ranges[alone]);
    }
    for (int i = 0; i < WORKERS; i++) {
        ck_assert_uint_eq(ranges[1][i].begin, ranges[0][i].begin);
        ck_assert_uint_eq(ranges[1][i].end, ranges[0][i].end);
        ck_assert(pthread_equal(ranges[1][i].thread, pthread_self()));
    }
    thread_pool_stop(threads);
    pool_release(&memory);
}
