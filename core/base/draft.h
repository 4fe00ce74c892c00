/* Writing a file that replaces another whole or not at all. A link is followed, and the old file's
 * permissions are kept. A device or a pipe gets the bytes once they are complete.
 *
 * A draft has no name until it is finished, where the file system allows. One that has a name is
 * locked while its writer lives, and each new draft removes those in its folder that are not. */
#ifndef FERRY_BASE_DRAFT_H
#define FERRY_BASE_DRAFT_H

#include "base/file.h"

#include <limits.h>

typedef struct draft {
    const char *path;
    int descriptor;
    mode_t mode;
    int failure; /* the first errno; later writes do nothing */
    uint64_t bytes;
    bool is_for_stream;
    bool skips_sync;       /* safe against a kill, but not a power cut */
    char target[PATH_MAX]; /* what it replaces */
    char name[PATH_MAX];   /* its own, or "" */
} draft;

/* Call draft_finish() if this succeeds. */
ferry_status draft_open(draft *self, const char *path, ferry_error *error);
/* The same for a file that only its owner may read. It replaces even a link or a device. */
ferry_status draft_open_private(draft *self, const char *path, ferry_error *error);
void draft_write_at(draft *self, uint64_t offset, const void *data, size_t bytes);
void draft_append(draft *self, const void *data, size_t bytes);
/* Lets `check` read what has been written, unless a write has failed. */
ferry_status draft_check(draft *self,
                         ferry_status (*check)(const void *context, file_piece, ferry_error *),
                         const void *context, ferry_error *error);
/* Within such a check, lets the system drop the pages that it has read; they come back if needed.
 */
void draft_trim(file_piece checked);
/* Puts the draft in the file's place if `status` is FERRY_OK, and otherwise drops it. */
ferry_status draft_finish(draft *self, ferry_status status, ferry_error *error);

/* All of the above, for bytes that are at hand. */
ferry_status file_replace(const char *path, const file_piece *pieces, size_t piece_count,
                          ferry_error *error);

/* For tests: of this thread's later system calls that write, number `call`, from 1, fails as on a
 * full disk; 0 turns that off. Returns whether the failure asked for before was still to come. */
bool file_fail_write(int32_t call);
/* For tests: this thread's drafts have names from the start, as on FAT or NFS. */
void draft_force_names(bool forced);

#endif
