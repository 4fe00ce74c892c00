/* The arena planner: offsets for blocks with known lifetimes. */
#ifndef FERRY_COMPILE_OFFSETS_H
#define FERRY_COMPILE_OFFSETS_H

#include "base/memory.h"

typedef struct interval {
    int32_t first, last; /* the steps during which it is alive, both included */
    uint64_t bytes;      /* already aligned */
    uint64_t offset;
} interval;

/* In 64 bits on every target, so that an arena too large for the address space is seen to be. */
typedef struct arena_size {
    uint64_t bytes, peak_live_bytes;
} arena_size;

/* The intervals are in the order of `first`. None lies across a multiple of `block` unless it is
 * longer than that. False without memory. */
bool offsets_plan(pool *scratch, interval *intervals, int32_t count, uint64_t block,
                  arena_size *size);

#endif
