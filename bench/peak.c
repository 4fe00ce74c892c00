/* Prints, as JSON, the machine's peak float32 and int8 arithmetic, and its read speed by working
 * set.
 *
 *     peak THREADS
 */
#include "clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

/* Enough independent sums to hide the latency of every multiply-add unit, in 16 registers. */
enum { CHAINS = 12, STREAMS = 8, MAX_THREADS = 64, TRIALS = 7 };

typedef struct probes {
    size_t lanes;
    float (*multiply_add)(size_t rounds, float factor);
    float (*read)(const float *values, size_t count);
} probes;

#define DEFINE_PROBES(name, lane_count, attributes)                                                \
    typedef float name##_vector __attribute__((vector_size(4 * (lane_count))));                    \
    __attribute__(attributes) static float name##_multiply_add(size_t rounds, float factor) {      \
        name##_vector sums[CHAINS], factors = factor + (name##_vector){0}, total = {0};            \
        for (int i = 0; i < CHAINS; i++)                                                           \
            sums[i] = factors + (float)i;                                                          \
        for (size_t round = 0; round < rounds; round++)                                            \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] +=                   \
                sums[i] * factors;                                                                 \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) total += sums[i];                \
        return total[0];                                                                           \
    }                                                                                              \
    __attribute__(attributes) static float name##_read(const float *values, size_t count) {        \
        const name##_vector *vectors = (const name##_vector *)values;                              \
        name##_vector sums[STREAMS] = {{0}}, total = {0};                                          \
        for (size_t at = 0; at < count / (lane_count); at += STREAMS)                              \
            _Pragma("GCC unroll 8") for (int i = 0; i < STREAMS; i++) sums[i] += vectors[at + i];  \
        _Pragma("GCC unroll 8") for (int i = 0; i < STREAMS; i++) total += sums[i];                \
        return total[0];                                                                           \
    }                                                                                              \
    static const probes name = {lane_count, name##_multiply_add, name##_read};

DEFINE_PROBES(baseline, 4, ())
#if defined(__x86_64__)
DEFINE_PROBES(avx2, 8, (target("avx2,fma")))
DEFINE_PROBES(avx512, 16, (target("avx512f")))
#endif

static const probes *widest_probes(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f"))
        return &avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2;
#endif
    return &baseline;
}

/* Each returns the operations that it did: two for each of `products` in a lane of 32 bits. */
typedef double integer_probe(size_t rounds);

// NOLINTBEGIN(bugprone-macro-parentheses): asm takes only bare strings
#define DEFINE_INTEGER_PROBE(name, attributes, bytes, products, kind, instructions)                \
    __attribute__(attributes) static double name(size_t rounds) {                                  \
        typedef int vector __attribute__((vector_size(bytes)));                                    \
        vector sums[CHAINS] = {{0}}, factors = {1}, spare;                                         \
        for (size_t round = 0; round < rounds; round++)                                            \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) __asm__ volatile(            \
                instructions : "+" kind(sums[i]), "=&" kind(spare) : kind(factors));               \
        return 2.0 * (products) * (double)rounds * CHAINS * (bytes) / 4;                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

#if defined(__x86_64__)
DEFINE_INTEGER_PROBE(avx512_vnni, (target("avx512f")), 64, 4, "v", "vpdpbusd %2, %2, %0")
DEFINE_INTEGER_PROBE(avx_vnni, (target("avx2")), 32, 4, "x", "%{vex%} vpdpbusd %2, %2, %0")
DEFINE_INTEGER_PROBE(avx2_pairs, (target("avx2")), 32, 2, "x",
                     "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
#elif defined(__aarch64__) && defined(__linux__)
DEFINE_INTEGER_PROBE(neon_dot, (), 16, 4, "w", "sdot %0.4s, %2.16b, %2.16b")
#endif

/* NULL where integers are no faster than floats. */
static integer_probe *widest_integer_probe(void) {
#if defined(__x86_64__)
    unsigned words[4] = {0};
    __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]);
    if (__builtin_cpu_supports("avx512vnni"))
        return avx512_vnni;
    if (__builtin_cpu_supports("avx2"))
        return words[0] & 16U ? avx_vnni : avx2_pairs;
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        return neon_dot;
#endif
    return NULL;
}

typedef struct job {
    pthread_barrier_t *barrier;
    integer_probe *integers; /* NULL for floats */
    size_t bytes;            /* to read; 0 for arithmetic */
    double best;             /* operations or bytes a second, on this thread */
} job;

static void *measure(void *argument) {
    enum { ROUNDS = 1 << 21, BYTES_IN_A_TRIAL = 1 << 27 };
    job *work = argument;
    const probes *volatile probe = widest_probes();
    float *values = aligned_alloc(64, work->bytes + 64);
    if (!values)
        exit(1);
    memset(values, 0x3f, work->bytes);
    for (int trial = 0; trial < TRIALS; trial++) {
        pthread_barrier_wait(work->barrier);
        double start = now_seconds(), amount = 0;
        if (work->integers) {
            amount = work->integers(ROUNDS);
        } else if (!work->bytes) {
            probe->multiply_add(ROUNDS, 1e-9F);
            amount = 2.0 * ROUNDS * CHAINS * (double)probe->lanes;
        }
        while (work->bytes && amount < BYTES_IN_A_TRIAL) {
            probe->read(values, work->bytes / sizeof *values);
            amount += (double)work->bytes;
        }
        pthread_barrier_wait(work->barrier); /* so that threads which took turns do not add up */
        double speed = amount / (now_seconds() - start);
        work->best = speed > work->best ? speed : work->best;
    }
    free(values);
    return NULL;
}

static double billions_a_second(int threads, integer_probe *integers, size_t bytes_each) {
    pthread_t handles[MAX_THREADS];
    job jobs[MAX_THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    for (int i = 0; i < threads; i++) {
        jobs[i] = (job){&barrier, integers, bytes_each, 0};
        if (pthread_create(&handles[i], NULL, measure, &jobs[i]) != 0)
            exit(1);
    }
    double slowest = 1e300;
    for (int i = 0; i < threads; i++) {
        pthread_join(handles[i], NULL);
        slowest = jobs[i].best < slowest ? jobs[i].best : slowest;
    }
    pthread_barrier_destroy(&barrier);
    return slowest * threads / 1e9;
}

int main(int argc, char **argv) {
    long threads = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MAX_THREADS) {
        fputs("usage: peak THREADS\n", stderr);
        return 2;
    }
    printf("{\"gflops\": %.1f, \"int8_gops\": %.1f, \"read_gb_per_s\": {",
           billions_a_second((int)threads, NULL, 0),
           billions_a_second((int)threads, widest_integer_probe(), 0));
    const size_t smallest = 16 << 10, largest = 256 << 20;
    for (size_t bytes = smallest; bytes <= largest; bytes *= 4)
        printf("%s\"%zu\": %.1f", bytes > smallest ? ", " : "", bytes * (size_t)threads,
               billions_a_second((int)threads, NULL, bytes));
    puts("}}");
    return 0;
}
