/* Noticing that a mapped file has changed, and surviving its truncation. The library does the same
 * for models. */
#ifndef FERRY_CLI_DATA_WATCH_H
#define FERRY_CLI_DATA_WATCH_H

#include "support.h"

#include <sys/stat.h>

/* What tells one version of a file from the next. */
typedef struct file_stamp {
    off_t bytes;
    struct timespec written;
} file_stamp;

file_stamp stamp_of(const struct stat *about);
bool stamps_agree(file_stamp a, file_stamp b);
bool descriptor_has_stamp(int descriptor, file_stamp stamp);

typedef struct watched_file watched_file;

/* `pages` maps the whole of a file that is not empty. From now on they read as zeros if it is cut
 * short, instead of raising SIGBUS. NULL, with errno set, on failure. */
watched_file *watch_file(int descriptor, file_stamp stamp, void *pages);
/* Whether anything read from the pages so far may be of another version. */
bool watched_file_has_changed(watched_file *watch);
void unwatch_file(watched_file *watch);

#endif
