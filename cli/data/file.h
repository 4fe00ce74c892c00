/* Files, mapped so that they may be larger than memory. */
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

#endif
