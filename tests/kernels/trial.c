#include "kernels/trial.h"

#include "cpu/isas.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { CASES = 24, GUARD = 0xA5, GUARD_BYTES = 256, MOST_BUFFERS = 64, MOST_RECORDS = 256 };
enum { TIMED_BATCHES = 20, BATCH_CALLS = 32 };

typedef struct buffer {
    uint8_t *pages, *data; /* a page that cannot be touched lies before and after `pages` */
    size_t page_bytes, bytes;
    bool is_input;
} buffer;

typedef struct record {
    void *data;
    size_t bytes;
    float tolerance; /* negative for bytes */
} record;

/* One call of a check. */
typedef struct outcome {
    record records[MOST_RECORDS];
    size_t record_count;
    bool has_run;
    double nanoseconds;
} outcome;

static struct {
    const char *name, *isa;
    const trial *trial;
    int seed;
    bool timing;
    buffer buffers[MOST_BUFFERS];
    size_t buffer_count, calls;
    double batch_start, least_batch;
    outcome *outcome;
} now;

static const char *kernel_name(void) {
    static char name[80];
    const char *label = now.trial->label;
    (void)snprintf(name, sizeof name, "%s%s%s", now.name, label ? " " : "", label ? label : "");
    return name;
}

#define FAIL_CASE(format, ...)                                                                     \
    ck_abort_msg("%s on %s, case %d: " format, kernel_name(), now.isa, now.seed, __VA_ARGS__)

size_t pick(trial *t, size_t low, size_t high) {
    return (size_t)random_between(&t->random, (int32_t)low, (int32_t)high);
}

size_t pick_size(trial *t, size_t low, size_t high) {
    /* Short cases have most of the edges. */
    size_t most = flip_coin(t) ? high : low + (high - low) / 4;
    return now.timing ? high : pick(t, low, most);
}

bool flip_coin(trial *t) {
    return pick(t, 0, 1);
}

/* ---- Buffers ---- */

static void *allocate(size_t bytes, bool is_input) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t room = cpu_round_up(bytes + GUARD_BYTES, page);
    uint8_t *pages = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || now.buffer_count == MOST_BUFFERS ||
        mprotect(pages += page, room, PROT_READ | PROT_WRITE) != 0)
        FAIL_CASE("no room for %zu bytes", bytes);
    uint8_t *data = now.seed % 2 ? pages + room - bytes : pages;
    memset(pages, GUARD, room);
    now.buffers[now.buffer_count++] = (buffer){pages, data, room, bytes, is_input};
    return memset(data, 0, bytes);
}

static void release_buffers(void) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < now.buffer_count; i++) {
        const buffer *b = &now.buffers[i];
        const uint8_t *guard = b->data == b->pages ? b->data + b->bytes : b->pages;
        for (size_t at = 0; at < b->page_bytes - b->bytes; at++)
            if (guard[at] != GUARD)
                FAIL_CASE("it wrote at byte %td of buffer %zu, which has %zu", guard + at - b->data,
                          i, b->bytes);
        munmap(b->pages - page, b->page_bytes + 2 * page);
    }
    now.buffer_count = 0;
}

/* The fault interrupts a kernel and never the C library, so the handler may print. */
static void report_fault(int number) {
    FAIL_CASE("it left its buffers or wrote to an input (signal %d)", number);
}

void *zeroed_input(size_t bytes) {
    return allocate(bytes, true);
}

void *zeroed_output(size_t bytes) {
    return allocate(bytes, false);
}

float *random_input(trial *t, size_t count, float low, float high) {
    float *values = zeroed_input(count * sizeof *values);
    random_floats(&t->random, values, count, low, high);
    return values;
}

float *random_output(trial *t, size_t count) {
    float *values = zeroed_output(count * sizeof *values);
    random_floats(&t->random, values, count, -1, 1);
    return values;
}

static int8_t *fill_bytes(trial *t, int8_t *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        data[i] = (int8_t)random_bits(&t->random);
    return data;
}

int8_t *random_bytes(trial *t, size_t bytes) {
    return fill_bytes(t, zeroed_input(bytes), bytes);
}

int8_t *random_output_bytes(trial *t, size_t bytes) {
    return fill_bytes(t, zeroed_output(bytes), bytes);
}

cpu_sink random_sink(trial *t, size_t rows, size_t columns) {
    size_t step = columns + pick(t, 0, 1) * 3;
    cpu_sink sink = cpu_sink_rows(random_output(t, (rows - 1) * step + columns), step, columns);
    if (flip_coin(t))
        sink.bias = random_input(t, columns, -1, 1);
    if (flip_coin(t)) {
        sink.addend_step = sink.addend_columns = columns;
        sink.addend = random_input(t, rows * columns, -1, 1);
    }
    if (flip_coin(t))
        sink.low = -1, sink.high = 2;
    return sink;
}

/* ---- Calls ---- */

static double nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

void begin_calls(void) {
    for (buffer *b = now.buffers; b < now.buffers + now.buffer_count; b++) {
        if (b->is_input)
            mprotect(b->pages, b->page_bytes, PROT_READ);
        b->is_input = false;
    }
    now.outcome->has_run = true;
    now.calls = 0;
    now.least_batch = INFINITY;
}

bool calls_again(void) {
    if (!now.timing)
        return now.calls++ == 0;
    if (now.calls % BATCH_CALLS == 0) {
        double time = nanoseconds();
        now.least_batch = now.calls ? fmin(now.least_batch, time - now.batch_start) : INFINITY;
        now.batch_start = time;
    }
    if (now.calls++ < (size_t)TIMED_BATCHES * BATCH_CALLS)
        return true;
    now.outcome->nanoseconds += now.least_batch / BATCH_CALLS;
    return false;
}

/* ---- Records ---- */

static void *add_record(size_t bytes, float tolerance) {
    if (now.outcome->record_count == MOST_RECORDS)
        FAIL_CASE("more than %d records", MOST_RECORDS);
    record made = {test_allocate(bytes + 1), bytes, tolerance};
    now.outcome->records[now.outcome->record_count++] = made;
    return made.data;
}

void record_bytes(const void *data, size_t bytes) {
    memcpy(add_record(bytes, -1), data, bytes);
}

void record_rows(const float *values, size_t rows, size_t row_step, size_t columns,
                 float tolerance) {
    float *kept = add_record(rows * columns * sizeof *kept, tolerance);
    for (size_t row = 0; row < rows; row++)
        memcpy(kept + row * columns, values + row * row_step, columns * sizeof *kept);
}

void record_floats(const float *values, size_t count, float tolerance) {
    record_rows(values, 1, 0, count, tolerance);
}

void record_sink(const cpu_sink *sink, size_t rows) {
    record_floats(sink->data, (rows - 1) * sink->row_step + sink->columns, ROUNDING);
}

static void compare_floats(size_t index, const float *got, const float *expected, size_t count,
                           float tolerance) {
    /* A few sums that happen to cancel say nothing of the size of their terms, which is about 1. */
    double mean = count < MOST_LANES ? 1 : 0;
    for (size_t i = 0; i < count; i++)
        mean += isfinite(expected[i]) ? fabsf(expected[i]) / (double)count : 0;
    for (size_t i = 0; i < count; i++) {
        bool same = got[i] == expected[i] || (isnan(got[i]) && isnan(expected[i]));
        bool close = isfinite(expected[i]) &&
                     fabs((double)got[i] - expected[i]) <= tolerance * (fabsf(expected[i]) + mean);
        if (!same && !close)
            FAIL_CASE("value %zu of record %zu is %.9g, not %.9g", i, index, got[i], expected[i]);
    }
}

static void compare(const outcome *got, const outcome *expected) {
    if (!got->record_count || got->record_count != expected->record_count)
        FAIL_CASE("%zu records, not %zu", got->record_count, expected->record_count);
    for (size_t i = 0; i < got->record_count; i++) {
        const record *a = &got->records[i], *b = &expected->records[i];
        if (a->bytes != b->bytes)
            FAIL_CASE("record %zu has %zu bytes, not %zu", i, a->bytes, b->bytes);
        if (a->tolerance >= 0)
            compare_floats(i, a->data, b->data, a->bytes / sizeof(float), a->tolerance);
        const uint8_t *bytes = a->data, *wanted = b->data;
        for (size_t at = 0; a->tolerance < 0 && at < a->bytes; at++)
            if (bytes[at] != wanted[at])
                FAIL_CASE("byte %zu of record %zu is %d, not %d", at, i, bytes[at], wanted[at]);
    }
}

/* ---- Trials ---- */

static void run_case(void (*check)(trial *t), int variant, const cpu_isa *isa, outcome *result) {
    static trial t;
    cpu_features features = ferry_cpu_detect_features(isa->allows);
    t = (trial){.cpu = ferry_cpu_kernels_for(features),
                .train = ferry_train_kernels_for(features),
                .is_reference = isa == ferry_cpu_isas,
                .variant = variant,
                .random = {(uint64_t)variant << 32U | (uint64_t)now.seed}};
    *result = (outcome){0};
    now.isa = isa->name;
    now.trial = &t;
    now.outcome = result;
    check(&t);
    release_buffers();
}

static void print_times(void (*check)(trial *t), int variant) {
    static outcome result;
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!has_features(isa->needs))
            continue;
        run_case(check, variant, isa, &result);
        if (isa == ferry_cpu_isas)
            printf("%-40s", kernel_name());
        if (result.has_run)
            printf("  %s %7.0f ns", isa->name, result.nanoseconds);
    }
    printf("\n");
    (void)fflush(stdout);
}

void run_trials(const char *name, void (*check)(trial *t), int variant) {
    static outcome expected, got;
    now.name = name;
    now.timing = false;
    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_fault}, &before);
    bool compared = false;
    for (now.seed = 0; now.seed < CASES; now.seed++) {
        run_case(check, variant, ferry_cpu_isas, &expected);
        for (const cpu_isa *isa = ferry_cpu_isas + 1; isa->name; isa++) {
            if (!has_features(isa->needs))
                continue;
            run_case(check, variant, isa, &got);
            if (got.has_run)
                compare(&got, &expected);
            compared |= got.has_run;
        }
    }
    sigaction(SIGSEGV, &before, NULL);
    now.timing = getenv("FERRY_TIME_KERNELS");
    if (now.timing)
        print_times(check, variant);
    if (!compared)
        test_note_skip(kernel_name(), "this processor has no kernel but the portable one");
}
