/* A header, a record for each entry, and then the entries' bytes, all in the machine's order. */
#include "compile/weight_file.h"

#include "base/draft.h"
#include "base/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MAGIC "FERRYPW1"
#define NAME_PATTERN "weights-????????????????????????????????.bin"

enum { ENTRY_ALIGNMENT = 64 };

typedef struct header {
    char magic[8];
    uint64_t count;
} header;

typedef struct record {
    digest key, checksum; /* the checksum covers the key too */
    uint64_t offset;
} record;

bool weight_file_path(const char *folder, digest first_key, char path[PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%s/weights-%016" PRIx64 "%016" PRIx64 ".bin", folder,
                    first_key.words[0], first_key.words[1]) < PATH_MAX;
}

bool weight_file_map(const char *path, file_mapping *mapping) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    struct stat status;
    bool is_mapped = fstat(descriptor, &status) == 0 && status.st_uid == geteuid() &&
                     !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
                     file_map_descriptor(descriptor, 0, 0, mapping, NULL) == FERRY_OK;
    /* Only the time of access: other processes watch that of modification. */
    if (is_mapped)
        futimens(descriptor, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    close(descriptor);
    return is_mapped;
}

weight_search weight_file_find(file_piece file, weight_entry *wanted, thread_pool *threads) {
    const char *bytes = file.data;
    header head;
    if (file.bytes < sizeof head)
        return WEIGHT_DAMAGED;
    memcpy(&head, bytes, sizeof head);
    if (memcmp(head.magic, MAGIC, sizeof head.magic) != 0 ||
        head.count > WEIGHT_FILE_MOST_ENTRIES ||
        head.count > (file.bytes - sizeof head) / sizeof(record))
        return WEIGHT_DAMAGED;
    for (size_t i = 0; i < head.count; i++) {
        record entry;
        memcpy(&entry, bytes + sizeof head + i * sizeof entry, sizeof entry);
        if (!digests_equal(entry.key, wanted->key))
            continue;
        if (entry.offset % ENTRY_ALIGNMENT || entry.offset > file.bytes ||
            wanted->bytes > file.bytes - entry.offset)
            return WEIGHT_DAMAGED;
        const char *data = bytes + entry.offset;
        if (!digests_equal(entry.checksum, digest_after(entry.key, data, wanted->bytes, threads)))
            return WEIGHT_DAMAGED;
        wanted->data = data;
        return WEIGHT_FOUND;
    }
    return WEIGHT_ABSENT;
}

static bool is_earlier(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

/* Gives the size of all the files on the shelf, and the name of the one that was used longest ago.
 */
static uint64_t measure_folder(cache_shelf shelf, DIR *folder, char oldest[NAME_MAX + 1]) {
    uint64_t total = 0;
    struct timespec earliest = {0};
    *oldest = '\0';
    rewinddir(folder);
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        struct stat status;
        if (fnmatch(shelf.pattern, entry->d_name, 0) != 0 ||
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        const uint64_t bytes = (uint64_t)status.st_size;
        total += bytes > shelf.least_file_bytes ? bytes : shelf.least_file_bytes;
        if (!*oldest || is_earlier(status.st_atim, earliest)) {
            snprintf(oldest, NAME_MAX + 1, "%s", entry->d_name);
            earliest = status.st_atim;
        }
    }
    return total;
}

static bool shrink_folder(cache_shelf shelf, uint64_t most_bytes) {
    DIR *folder = opendir(shelf.folder);
    if (!folder)
        return false;
    char oldest[NAME_MAX + 1];
    bool goes_on = true;
    while (goes_on && measure_folder(shelf, folder, oldest) > most_bytes)
        goes_on = unlinkat(dirfd(folder), oldest, 0) == 0 || errno == ENOENT;
    closedir(folder);
    return goes_on;
}

/* A cache must not take the last of a disk, and a file past the process's limit is a signal. */
static bool has_room(const char *folder, uint64_t bytes) {
    struct statvfs disk;
    struct rlimit limit;
    return statvfs(folder, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize / 4 >= bytes &&
           getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

ferry_status cache_shelf_make_room(cache_shelf shelf, uint64_t bytes, ferry_error *error) {
    if (bytes > shelf.most_bytes || !shrink_folder(shelf, shelf.most_bytes - bytes) ||
        !has_room(shelf.folder, bytes))
        return FAIL(error, FERRY_OVER_LIMIT, "%s has no room for %" PRIu64 " bytes", shelf.folder,
                    bytes);
    return FERRY_OK;
}

static uint64_t aligned(uint64_t offset) {
    return (offset + ENTRY_ALIGNMENT - 1) / ENTRY_ALIGNMENT * ENTRY_ALIGNMENT;
}

ferry_status weight_file_write(const char *folder, size_t most_bytes, const weight_entry *entries,
                               size_t count, thread_pool *threads, ferry_error *error) {
    header head = {.count = count};
    memcpy(head.magic, MAGIC, sizeof head.magic);
    const uint64_t first = aligned(sizeof head + count * sizeof(record));
    uint64_t total = first;
    for (size_t i = 0; i < count; i++)
        total = aligned(total) + entries[i].bytes;
    char path[PATH_MAX];
    const cache_shelf shelf = {folder, NAME_PATTERN, most_bytes};
    if (!weight_file_path(folder, entries->key, path))
        return FAIL(error, FERRY_OVER_LIMIT, "the path of %s is too long", folder);
    FERRY_TRY(cache_shelf_make_room(shelf, total, error));
    draft file;
    FERRY_TRY(draft_open_private(&file, path, error));
    file.skips_sync = true; /* the checksums find what a power cut loses */
    draft_append(&file, &head, sizeof head);
    uint64_t offset = first;
    for (size_t i = 0; i < count; offset = aligned(offset + entries[i++].bytes)) {
        const weight_entry *entry = &entries[i];
        record made = {entry->key, digest_after(entry->key, entry->data, entry->bytes, threads),
                       offset};
        draft_write_at(&file, sizeof head + i * sizeof made, &made, sizeof made);
        draft_write_at(&file, offset, entry->data, entry->bytes);
    }
    FERRY_TRY(draft_finish(&file, FERRY_OK, error));
    shrink_folder(shelf, most_bytes); /* another process may have written meanwhile */
    return FERRY_OK;
}
