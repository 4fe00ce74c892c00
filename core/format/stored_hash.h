/* The function behind a model's fingerprint and a version 1 checkpoint's checksum. Users' files
 * hold its results, so it is part of their formats and never changes. All else uses base/hash.h. */
#ifndef FERRY_FORMAT_STORED_HASH_H
#define FERRY_FORMAT_STORED_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t stored_hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29U;
}

uint64_t stored_hash_bytes(uint64_t hash, const void *data, size_t bytes);

enum { STORED_HASH_LANES = 4 };

/* The same in parts, of which all but the last are a multiple of `lanes` long. Starts zeroed. */
typedef struct stored_hash_state {
    uint64_t lanes[STORED_HASH_LANES];
    uint64_t bytes;
} stored_hash_state;

void stored_hash_add(stored_hash_state *state, const void *data, size_t bytes);
uint64_t stored_hash_finish(uint64_t hash, const stored_hash_state *state);

#endif
