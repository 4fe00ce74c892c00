/* What POSIX leaves out about files. */
#ifndef FERRY_PLATFORM_FILES_H
#define FERRY_PLATFORM_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Opens a file in `folder` that has no name until it is given one; -1 where that cannot be done. */
int platform_open_nameless(const char *folder, mode_t mode);
bool platform_name_file(int descriptor, const char *name);

bool platform_descriptor_path(int descriptor, char path[PATH_MAX]);
/* Takes the disk space for an empty file's first `bytes`. Returns 0 or an errno. */
int platform_reserve(int descriptor, off_t bytes);
/* As fsync(), and through the drive's own cache. */
int platform_sync(int descriptor);

#endif
