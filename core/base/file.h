/* The core's only way to read files; draft.h writes them. Messages name the path. */
#ifndef FERRY_BASE_FILE_H
#define FERRY_BASE_FILE_H

#include "base/memory.h"
#include "base/watch.h"

/* Starts zeroed. An empty file has no bytes and a `data` that is not NULL. */
typedef struct file_mapping {
    const uint8_t *data;
    size_t bytes;
    void *pages;
    size_t page_bytes;
    file_watch *watch; /* NULL if the bytes are a copy, which cannot change */
} file_mapping;

/* Only regular files are mapped, and small ones are copied. The bytes of a large one can change at
 * any moment: read nothing twice that must stay the same, and call file_check() afterwards. */
ferry_status file_map(const char *path, file_mapping *mapping, ferry_error *error);
/* 0 bytes means the rest of the file. */
ferry_status file_map_descriptor(int descriptor, uint64_t offset, size_t bytes,
                                 file_mapping *mapping, ferry_error *error);
/* Always copies, for a reader that cannot undo what it did with the bytes. */
ferry_status file_load(const char *path, file_mapping *mapping, ferry_error *error);
/* Fails, under that name, if anything read from the mapping so far may be of a changed file. */
ferry_status file_check(const file_mapping *mapping, const char *name, ferry_error *error);
void file_unmap(file_mapping *mapping);
/* Lets the system drop the pages from memory; they come back if they are read. */
void file_trim(const file_mapping *mapping);
/* The same for those of its pages that lie within these bytes. */
void file_trim_bytes(const file_mapping *mapping, const void *data, size_t bytes);

/* Whether a name that a file gives is absolute or has `..`, with either separator. */
bool name_leaves_folder(const char *name);

/* Copies a whole file into the pool, with a terminator that `bytes`, if not NULL, leaves out. */
ferry_status file_read(pool *memory, const char *path, size_t most_bytes, char **text,
                       size_t *bytes, ferry_error *error);

typedef struct file_piece {
    const void *data;
    size_t bytes;
} file_piece;

#endif
