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

#endif
