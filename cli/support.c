#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <time.h>

void set_error(ferry_error *error, ferry_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    error->status = status;
}

ferry_status within(ferry_status status, ferry_error *error, const char *context) {
    if (status != FERRY_OK) {
        const ferry_error cause = *error;
        set_error(error, status, "%s: %s", context, cause.message);
    }
    return status;
}

static _Noreturn void out_of_memory(void) {
    fputs("ferry: out of memory\n", stderr);
    exit(1);
}

void *allocate(size_t count, size_t size) {
    size_t bytes;
    void *memory;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        posix_memalign(&memory, 64, bytes ? bytes : 1) != 0)
        out_of_memory();
    return memset(memory, 0, bytes);
}

char *format_string(const char *format, ...) {
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0)
        out_of_memory();
    return text;
}

void *grow(void *list, size_t count, size_t size) {
    bool is_full = (count & (count - 1)) == 0; /* capacities are powers of two */
    if (!is_full)
        return list;
    void *larger = allocate(count ? 2 * count : 1, size);
    if (count)
        memcpy(larger, list, count * size);
    free(list);
    return larger;
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

size_t peak_resident_bytes(void) {
    /* getrusage() also counts what the parent process held before exec(), so it comes second. */
    size_t kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    if (status) {
        char line[256];
        while (fgets(line, sizeof line, status))
            if (strncmp(line, "VmHWM:", 6) == 0)
                kibibytes = strtoul(line + 6, NULL, 10);
        fclose(status);
    }
    struct rusage usage;
    if (!kibibytes && getrusage(RUSAGE_SELF, &usage) == 0)
        kibibytes = (size_t)usage.ru_maxrss;
    return kibibytes * 1024;
}

/* SplitMix64. */
uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_numbers(double *numbers, size_t count) {
    qsort(numbers, count, sizeof *numbers, ascending);
}
