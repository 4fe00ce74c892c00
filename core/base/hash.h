/* A fast hash against accidents, not attackers. Checkpoints store its results, so it never changes.
 */
#ifndef FERRY_BASE_HASH_H
#define FERRY_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29U;
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes);

enum { HASH_LANES = 4 };

/* The same in parts, of which all but the last are a multiple of `lanes` long. Starts zeroed. */
typedef struct hash_state {
    uint64_t lanes[HASH_LANES];
    uint64_t bytes;
} hash_state;

void hash_add(hash_state *state, const void *data, size_t bytes);
uint64_t hash_finish(uint64_t hash, const hash_state *state);

#endif
