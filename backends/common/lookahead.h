/* Memory that will be needed soon. Kernels fetch it into the cache bit by bit as they compute, so
 * that no later pass has to wait for it. */
#ifndef FERRY_COMMON_LOOKAHEAD_H
#define FERRY_COMMON_LOOKAHEAD_H

#include <stddef.h>
#include <stdint.h>

enum { CPU_LINE_BYTES = 64, CPU_LOOKAHEAD_RANGES = 64 };

typedef struct cpu_span {
    uintptr_t at, end;
} cpu_span;

/* A queue. Its counters only rise, and a range's place is its number modulo the room. */
typedef struct cpu_lookahead {
    size_t first, end;
    size_t prefetch_rate; /* the bytes to fetch during 16 multiplications of vectors */
    cpu_span ranges[CPU_LOOKAHEAD_RANGES];
} cpu_lookahead;

/* For moving so many floats during so many multiplications of vectors, with time to spare. */
static inline size_t cpu_prefetch_rate(double floats, double multiplications) {
    const double margin = 1.5, most = 1024;
    double prefetch_rate = margin * 16 * sizeof(float) * floats / (multiplications + 1);
    return (size_t)(prefetch_rate < most ? prefetch_rate : most) + 1;
}

/* Empties the queue. Returns NULL if the rate is 0. */
static inline cpu_lookahead *cpu_lookahead_begin(cpu_lookahead *lookahead, size_t prefetch_rate) {
    lookahead->first = lookahead->end = 0;
    lookahead->prefetch_rate = prefetch_rate;
    return prefetch_rate ? lookahead : NULL;
}

static inline void cpu_expect_bytes(cpu_lookahead *lookahead, const void *data, size_t bytes) {
    if (data && bytes)
        lookahead->ranges[lookahead->end++ % CPU_LOOKAHEAD_RANGES] =
            (cpu_span){(uintptr_t)data, (uintptr_t)data + bytes};
}

static inline void cpu_expect(cpu_lookahead *lookahead, const float *data, size_t floats) {
    cpu_expect_bytes(lookahead, data, floats * sizeof *data);
}

/* A loop's way through its part of the queue: one address for each turn. */
typedef struct cpu_fetcher {
    uintptr_t at, step;
} cpu_fetcher;

/* For a loop whose turns each multiply so many vectors. With nothing to fetch, it stays on `idle`.
 * `lookahead` may be NULL. */
static inline cpu_fetcher cpu_begin_fetching(cpu_lookahead *lookahead, size_t turns,
                                             size_t multiplications, const void *idle) {
    if (!lookahead || lookahead->first == lookahead->end)
        return (cpu_fetcher){(uintptr_t)idle, 0};
    cpu_span *range = &lookahead->ranges[lookahead->first % CPU_LOOKAHEAD_RANGES];
    size_t step = lookahead->prefetch_rate * multiplications / 16;
    cpu_fetcher made = {range->at, step < CPU_LINE_BYTES ? step : CPU_LINE_BYTES};
    range->at += turns * made.step;
    if (range->at >= range->end && turns) {
        made.step = (range->end - made.at + turns - 1) / turns;
        lookahead->first++;
    }
    return made;
}

/* No address can fault. */
static inline void cpu_fetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

/* The same into the first level, for a stream that is read once, a few kilobytes later. */
static inline void cpu_fetch_near(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3); // NOLINT(performance-no-int-to-ptr)
}

static inline void cpu_fetch(cpu_fetcher *fetcher) {
    cpu_fetch_line(fetcher->at);
    fetcher->at += fetcher->step;
}

/* The same all at once, before a short loop that has no loads to spare. */
static inline void cpu_fetch_for(cpu_lookahead *lookahead, size_t multiplications) {
    if (!lookahead || lookahead->first == lookahead->end)
        return;
    cpu_span *range = &lookahead->ranges[lookahead->first % CPU_LOOKAHEAD_RANGES];
    uintptr_t at = range->at, end = at + lookahead->prefetch_rate * multiplications / 16;
    if (end >= range->end)
        end = range->end, lookahead->first++;
    for (; at < end; at += CPU_LINE_BYTES)
        cpu_fetch_line(at);
    range->at = at;
}

#endif
