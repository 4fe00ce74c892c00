/* Seeded numbers, for fresh weights and for the order of samples. */
#ifndef FERRY_BASE_RANDOM_H
#define FERRY_BASE_RANDOM_H

#include <stdint.h>

/* SplitMix64. A checkpoint stores only a seed, so this sequence must never change. */
static inline uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27U) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31U;
}

/* In [-1, 1). */
static inline float next_uniform(uint64_t *state) {
    return (float)(next_random(state) >> 40U) * 0x1p-23F - 1;
}

#endif
