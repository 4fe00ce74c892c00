/* Files in the host's cache folder. Any of them may be missing or damaged, and none is needed. */
#ifndef FERRY_OPENCL_DEVICE_CACHE_H
#define FERRY_OPENCL_DEVICE_CACHE_H

#include "ferry/backend.h"

#define HASH_START 0xcbf29ce484222325U

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes);
uint64_t hash_text(uint64_t hash, const char *text);

/* What was saved under `key`, for the caller to release; NULL if it is not there and whole. */
void *cache_load(const ferry_host *host, uint64_t key, size_t *bytes);
/* Replaces the file whole or not at all. */
void cache_save(const ferry_host *host, uint64_t key, const void *data, size_t bytes);

#endif
