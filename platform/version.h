/* Telling that a file has not been written, without reading it. */
#ifndef FERRY_PLATFORM_VERSION_H
#define FERRY_PLATFORM_VERSION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct file_version {
    uint64_t device, inode, bytes;
    uint64_t seconds, nanoseconds; /* of the last change of status, which no program can set */
} file_version;

/* False unless the file system moves that time at every write, and keeps it finely. */
bool platform_file_version(int descriptor, file_version *version);

#endif
