/* Files, mapped so that they may be larger than memory, and replaced whole or not at all. */
#ifndef FERRY_CLI_DATA_FILE_H
#define FERRY_CLI_DATA_FILE_H

#include "support.h"

typedef struct mapped_file {
    uint8_t *bytes; /* NULL if the file is empty */
    size_t count;
} mapped_file;

/* Messages from these two do not name the path. A pipe is first copied to a temporary file. */
ferry_status map_file(const char *path, mapped_file *file, ferry_error *error);
/* If `file` is a gzipped .npy or IDX file, replaces it by an unpacked temporary file. */
ferry_status unpack_array_file(mapped_file *file, ferry_error *error);
/* Zeroed, writable bytes in a temporary file, which the system may page out. */
ferry_status map_scratch_file(size_t bytes, mapped_file *file, ferry_error *error);
void unmap_file(mapped_file *file);

ferry_status replace_file(const char *path, const void *header, size_t header_bytes,
                          const void *body, size_t body_bytes, ferry_error *error);
/* Finds out, without touching `path`, whether it could be replaced. */
ferry_status check_writable(const char *path, ferry_error *error);
ferry_status make_folders(const char *path, ferry_error *error);

bool is_folder(const char *path);
/* Whether both paths lead to one regular file, or would once it is made. */
bool is_same_file(const char *a, const char *b);
/* In any case. */
bool has_suffix(const char *path, const char *suffix);

#endif
