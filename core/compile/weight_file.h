/* Files of packed weights in the cache folder. Each entry is known by a key that stands for all
 * that it was made from, and is checked as it is taken, so nothing else of a file is trusted.
 * A file is named after its first key. None is ever needed, so failures are no errors. */
#ifndef FERRY_COMPILE_WEIGHT_FILE_H
#define FERRY_COMPILE_WEIGHT_FILE_H

#include "base/digest.h"
#include "base/file.h"

#include <limits.h>

enum { WEIGHT_FILE_MOST_ENTRIES = 4096 };

typedef struct weight_entry {
    digest key;
    const void *data;
    size_t bytes;
} weight_entry;

typedef enum weight_search { WEIGHT_ABSENT, WEIGHT_FOUND, WEIGHT_DAMAGED } weight_search;

/* The files of one kind in the cache folder, and the room that they share. */
typedef struct cache_shelf {
    const char *folder, *pattern;
    uint64_t most_bytes, least_file_bytes;
} cache_shelf;

/* Removes the files that were used longest ago, until the rest fit with `bytes` more. */
ferry_status cache_shelf_make_room(cache_shelf shelf, uint64_t bytes, ferry_error *error);

bool weight_file_path(const char *folder, digest first_key, char path[PATH_MAX]);
/* Maps a file that only this user can have written, and marks it as used. */
bool weight_file_map(const char *path, file_mapping *mapping);
/* Sets the `data` of the entry with that key and size. It is aligned like `file`, up to 64. */
weight_search weight_file_find(file_piece file, weight_entry *wanted, thread_pool *threads);

/* Removes the files that were used longest ago, until the folder's fit `most_bytes` with it. */
ferry_status weight_file_write(const char *folder, size_t most_bytes, const weight_entry *entries,
                               size_t count, thread_pool *threads, ferry_error *error);

#endif
