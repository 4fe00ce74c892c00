#include "opencl/device/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ENTRY_BYTES = 64 << 20 };

/* Drivers trust the binaries that they are given, so a damaged one must never reach them. */
typedef struct header {
    uint64_t bytes, checksum;
} header;

/* FNV-1a. */
uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash;
}

uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

static bool entry_path(const ferry_host *host, uint64_t key, const char *suffix,
                       char path[PATH_MAX]) {
    const char *folder = host->cache_folder(host);
    return folder &&
           snprintf(path, PATH_MAX, "%s/opencl-%016" PRIx64 "%s", folder, key, suffix) < PATH_MAX;
}

static void *read_entry(const ferry_host *host, int file, uint64_t key, size_t *bytes) {
    header head;
    if (read(file, &head, sizeof head) != sizeof head || !head.bytes ||
        head.bytes > MAX_ENTRY_BYTES)
        return NULL;
    *bytes = head.bytes;
    void *data = host->allocate(host, *bytes);
    if (data && (read(file, data, *bytes) != (ssize_t)*bytes ||
                 hash_bytes(key, data, *bytes) != head.checksum)) {
        host->release(host, data);
        return NULL;
    }
    return data;
}

void *cache_load(const ferry_host *host, uint64_t key, size_t *bytes) {
    char path[PATH_MAX];
    int file = entry_path(host, key, ".bin", path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    void *data = read_entry(host, file, key, bytes);
    close(file);
    return data;
}

void cache_save(const ferry_host *host, uint64_t key, const void *data, size_t bytes) {
    char path[PATH_MAX], draft[PATH_MAX];
    if (!entry_path(host, key, ".bin", path) || !entry_path(host, key, ".XXXXXX", draft))
        return;
    header head = {bytes, hash_bytes(key, data, bytes)};
    int file = mkostemp(draft, O_CLOEXEC);
    if (file >= 0) {
        bool whole = write(file, &head, sizeof head) == sizeof head &&
                     write(file, data, bytes) == (ssize_t)bytes;
        if (close(file) == 0 && whole && rename(draft, path) == 0)
            return;
        unlink(draft);
    }
    host->log(host, FERRY_LOG_INFO, "could not write %s, so it will be made again", path);
}
