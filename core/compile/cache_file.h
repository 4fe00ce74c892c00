/* Compiled forms, and notes of what a model's file holds, in the cache folder. Each is *sealed*: a
 * checksum of its key and its bytes comes first. None is ever needed, so failures are no errors. */
#ifndef FERRY_COMPILE_CACHE_FILE_H
#define FERRY_COMPILE_CACHE_FILE_H

#include "base/digest.h"
#include "compile/passes.h"

/* Copies the bytes after the seal, and only then checks them, since those of a file can change.
 * `found` is left as it is unless they are whole; otherwise give its data to memory_release(). */
ferry_status sealed_open(compilation *self, digest key, file_piece sealed, file_piece *found);
/* The same for the folder's file with that key. */
ferry_status cache_file_read(compilation *self, digest key, file_piece *found);
/* Removes the files that were used longest ago to make room. False if it is not kept. */
bool cache_file_write(compilation *self, digest key, file_piece contents);

static inline const char *cache_folder_of(const compilation *self) {
    const ferry_host *host = &self->builtin->host;
    return host->cache_folder(host);
}

#endif
