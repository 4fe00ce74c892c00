/* Notices that a mapped file has been written or truncated, and keeps that from being a signal. */
#ifndef FERRY_BASE_WATCH_H
#define FERRY_BASE_WATCH_H

#include "ferry/types.h"
#include "platform/version.h"

#include <sys/stat.h>

typedef struct file_watch file_watch;

/* Whether two readings of one file's status allow that nothing was written between them. */
bool file_status_agrees(const struct stat *before, const struct stat *after);

/* Watches `pages`, which map the descriptor's file at `offset`, from the state in `status`. Where
 * the file is cut off they read as zeros. NULL if the process has no room for another watch. */
file_watch *watch_begin(int descriptor, const struct stat *status, void *pages, size_t bytes,
                        uint64_t offset);
/* Before the pages are unmapped. */
void watch_end(file_watch *self);
/* False if all that was read from the pages until now is what they first held. Once it is true it
 * stays so. One system call; any thread may ask. */
bool watch_sees_change(file_watch *self);

/* Where in the file a byte of the pages lies. */
uint64_t watch_offset(const file_watch *self, const void *data);
/* False where the file system cannot tell every write. With `settles`, which may wait for the disk,
 * any later write is sure to give another version. */
bool watch_version(file_watch *self, bool settles, file_version *version);

#endif
