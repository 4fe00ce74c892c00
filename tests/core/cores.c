#include "base/threads.h"
#include "support/test.h"

#include <sched.h>
#include <stdatomic.h>

static void write_text(const char *name, const char *text) {
    test_write_file(name, text, strlen(text));
}

TEST_LOOP(a_containers_quota_is_read_to_the_nearest_core, 7) {
    static const struct {
        const char *own, *parent;
        int32_t cores;
    } cases[] = {
        {"max 100000\n", "max 100000\n", INT32_MAX},
        {"200000 100000\n", "max 100000\n", 2},
        {"800000 100000\n", "150000 50000\n", 3},
        {"10000 100000\n", "", 1},
        {"140000 100000\n", "", 1},
        {"150000 100000\n", "", 2},
        {"100000 0\n", "nonsense", INT32_MAX},
    };
    write_text("root/proc/self/cgroup", "0::/pod/app\n");
    write_text("root/sys/fs/cgroup/pod/app/cpu.max", cases[iteration].own);
    write_text("root/sys/fs/cgroup/pod/cpu.max", cases[iteration].parent);
    ck_assert_int_eq(platform_core_quota(test_path("root")), cases[iteration].cores);
}

TEST(an_old_container_sees_its_group_as_the_top_one) {
    ck_assert_int_eq(platform_core_quota(test_path("root")), INT32_MAX);
    write_text("root/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/12ab\n0::/\n");
    write_text("root/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    write_text("root/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    write_text("root/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    write_text("root/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    ck_assert_int_eq(platform_core_quota(test_path("root")), INT32_MAX);
    write_text("root/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    ck_assert_int_eq(platform_core_quota(test_path("root")), 3);
}

TEST(little_cores_are_known_by_maker_and_part) {
    ck_assert(platform_is_little_core(0x410FD034));  /* Cortex-A53 r0p4 */
    ck_assert(platform_is_little_core(0x412FD050));  /* Cortex-A55 r2p0 */
    ck_assert(platform_is_little_core(0x51DF805E));  /* Kryo 485 Silver */
    ck_assert(!platform_is_little_core(0x51DF804E)); /* Kryo 485 Gold */
    ck_assert(!platform_is_little_core(0x414FD0B1)); /* Cortex-A76 */
    ck_assert(!platform_is_little_core(0));
}

enum { FAST = 2, LITTLE = 2, SHARES = 4 * FAST + LITTLE, ITEMS = 10 * SHARES };

typedef struct share_log {
    atomic_int visits[ITEMS], done;
    pthread_t threads[SHARES];
    int32_t stalled; /* this share ends only after all the others */
} share_log;

static void note_share(void *user, size_t begin, size_t end, int32_t worker) {
    share_log *log = user;
    log->threads[worker] = pthread_self();
    while (worker == log->stalled && log->done < SHARES - 1)
        sched_yield();
    for (size_t i = begin; i < end; i++)
        log->visits[i] += 1 + worker;
    log->done++;
}

/* The last share is a little core's. */
TEST_LOOP(a_slow_core_holds_up_only_its_own_share, 2) {
    pool memory = {.allocator = allocator_or_default(NULL)};
    thread_pool *threads = NULL;
    ASSERT_OK(thread_pool_start(&memory, FAST + LITTLE, (platform_cores){FAST, LITTLE}, &threads,
                                &test_error));
    ck_assert_int_eq(thread_pool_workers(threads), FAST);
    ck_assert_int_eq(thread_pool_shares(threads), SHARES);
    for (int round = 0; round < 20; round++) {
        share_log log = {.stalled = iteration ? SHARES - 1 : -1};
        thread_pool_share(threads, ITEMS, 1, note_share, &log);
        for (int i = 0; i < ITEMS; i++)
            ck_assert_int_eq(log.visits[i], 1 + i / 10);
        /* Two fast threads, and no little one, take the first eight shares. */
        const pthread_t *other = NULL;
        for (int i = 0; i < 4 * FAST; i++) {
            if (pthread_equal(log.threads[i], pthread_self()))
                continue;
            other = other ? other : &log.threads[i];
            ck_assert(pthread_equal(log.threads[i], *other));
        }
    }
    share_log even = {.stalled = -1};
    thread_pool_for(threads, ITEMS, 1, note_share, &even);
    ck_assert_int_eq(even.done, FAST);
    thread_pool_stop(threads);
    pool_release(&memory);
}

TEST_LOOP(threads_that_fit_the_fast_cores_get_even_shares, 2) {
    pool memory = {.allocator = allocator_or_default(NULL)};
    thread_pool *threads = NULL;
    const platform_cores cores = iteration ? (platform_cores){4, 4} : (platform_cores){2, 0};
    ASSERT_OK(thread_pool_start(&memory, 3, cores, &threads, &test_error));
    ck_assert_int_eq(thread_pool_workers(threads), 3);
    ck_assert_int_eq(thread_pool_shares(threads), 3);
    thread_pool_stop(threads);
    pool_release(&memory);
}
