/* Files, mapped so that they may be larger than memory. */
#ifndef FERRY_CLI_DATA_FILE_H
#define FERRY_CLI_DATA_FILE_H

#include "data/watch.h"

typedef struct mapped_file {
    uint8_t *bytes; /* NULL if the file is empty */
    size_t count;
    file_stamp stamp;
    watched_file *watch; /* NULL if the bytes are a copy, which cannot change */
} mapped_file;

enum { LARGEST_COPIED_FILE_BYTES = 64 << 20 };

#define FAIL_FILE_CHANGED(error) FAIL(error, FERRY_IO_ERROR, "it changed while it was in use")

/* Messages from these functions do not name the path. A small file is copied to memory, and a pipe
 * to a temporary file. Any other can change at any moment, so call after_reading(). */
ferry_status map_file(const char *path, mapped_file *file, ferry_error *error);
/* The same for a look at the start of a file: it is never copied to memory. */
ferry_status peek_at_file(const char *path, mapped_file *file, ferry_error *error);
/* Gives `status`, the result of reading, unless the file has changed since it was mapped. */
ferry_status after_reading(const mapped_file *file, ferry_status status, ferry_error *error);
/* If `file` is a gzipped .npy or IDX file, replaces it by an unpacked temporary file. */
ferry_status unpack_array_file(mapped_file *file, ferry_error *error);
/* Fills the `count` bytes of `chunk`, or fewer if it then sets `ended`. */
typedef ferry_status chunk_reader(void *stream, uint8_t *chunk, size_t *count, bool *ended,
                                  ferry_error *error);
/* Reads a .npy or IDX file into a temporary one. */
ferry_status spool_array(chunk_reader *read_chunk, void *stream, mapped_file *file,
                         ferry_error *error);
void unmap_file(mapped_file *file);

#endif
