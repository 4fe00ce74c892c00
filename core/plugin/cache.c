/* What backends keep in the cache folder. Any file may be missing or damaged, and none is needed.
 */
#include "plugin/backend.h"

#include "base/draft.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool entry_path(const ferry_host *host, uint64_t key, char path[PATH_MAX]) {
    const char *folder = host->cache_folder(host);
    return folder && snprintf(path, PATH_MAX, "%s/%s-%016" PRIx64 ".bin", folder,
                              ((const backend *)host)->name, key) < PATH_MAX;
}

/* Drivers trust the binaries that they are given, so the copy is checked, and not the file. */
static void *copy_if_whole(const ferry_host *host, uint64_t key, const file_mapping *file,
                           size_t *bytes) {
    uint64_t checksum = 0;
    *bytes = file->bytes > sizeof checksum ? file->bytes - sizeof checksum : 0;
    void *data = *bytes ? host->allocate(host, *bytes) : NULL;
    if (!data)
        return NULL;
    memcpy(&checksum, file->data, sizeof checksum);
    memcpy(data, file->data + sizeof checksum, *bytes);
    if (hash_bytes(key, data, *bytes) == checksum)
        return data;
    host->release(host, data);
    return NULL;
}

void *host_load_cached(const ferry_host *host, uint64_t key, size_t *bytes) {
    char path[PATH_MAX];
    file_mapping file = {0};
    if (!entry_path(host, key, path) || file_map(path, &file, NULL) != FERRY_OK)
        return NULL;
    void *data = copy_if_whole(host, key, &file, bytes);
    file_unmap(&file);
    return data;
}

void host_save_cached(const ferry_host *host, uint64_t key, const void *data, size_t bytes) {
    char path[PATH_MAX];
    uint64_t checksum = hash_bytes(key, data, bytes);
    ferry_error cause;
    if (entry_path(host, key, path) &&
        ferry_file_write(path, &checksum, sizeof checksum, data, bytes, &cause) != FERRY_OK)
        host->log(host, FERRY_LOG_INFO, "%s, so it will be made again", cause.message);
}
