/* Reading a zip that lies in memory. */
#ifndef FERRY_FORMAT_ARCHIVE_H
#define FERRY_FORMAT_ARCHIVE_H

#include "base/file.h"

typedef struct archive {
    struct zip *zip;
    size_t bytes;
    const uint8_t *start;      /* of the zip among those bytes, */
    struct zip_source *source; /* which libzip reads through this */
} archive;

/* Positions among the bytes that a zip ends. */
typedef struct archive_place {
    size_t origin; /* of its offsets: not 0 if something was put in front after it was made */
    size_t first_entry;
    bool ends_the_file;
} archive_place;

/* False if there is no sign of a zip. */
bool archive_locate(const uint8_t *data, size_t bytes, archive_place *place);

/* The zip may follow other bytes, as it does in a model with attached files. */
ferry_status archive_open(archive *result, const uint8_t *data, size_t bytes, ferry_error *error);
void archive_close(archive *from);

int64_t archive_count(const archive *from);
/* "" if the entry has no name that can be read. */
const char *archive_name(const archive *from, int64_t index);
/* Points at a file that the zip holds as it is; false if it is compressed, or missing. */
bool archive_borrow(const archive *from, const char *name, file_piece *result);

/* The shortest name that is `name` or ends with a slash and `name`; or NULL. */
const char *archive_find(const archive *from, const char *name);
bool archive_has(const archive *from, const char *name);
/* What a file says that it unpacks to; 0 if it is missing. */
uint64_t archive_size(const archive *from, const char *name);
/* Unpacks a whole file, with a terminator after it. */
ferry_status archive_read(archive *from, const char *name, uint64_t most_bytes, pool *memory,
                          file_piece *result, ferry_error *error);
/* False if the file is missing or shorter than `bytes`. */
bool archive_peek(const archive *from, const char *name, void *start, size_t bytes);

#endif
