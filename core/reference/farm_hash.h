#ifndef FERRY_REFERENCE_FARM_HASH_H
#define FERRY_REFERENCE_FARM_HASH_H

#include <stddef.h>
#include <stdint.h>

/* FarmHash's Fingerprint64, by which LSH_PROJECTION is defined, of at least 4 bytes. */
uint64_t farm_fingerprint(const uint8_t *bytes, size_t count);

#endif
