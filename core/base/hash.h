/* xxHash's XXH64, which guards against accidents and not against attackers. */
#ifndef FERRY_BASE_HASH_H
#define FERRY_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* To hash several things, pass each result as the next seed. */
uint64_t hash_bytes(uint64_t seed, const void *data, size_t bytes);

static inline uint64_t hash_word(uint64_t seed, uint64_t word) {
    return hash_bytes(seed, &word, sizeof word);
}

#endif
