#include "platform/version.h"

#ifdef __linux__

#include <stddef.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Not tmpfs, which misses writes through a mapping, nor any whose times come from elsewhere. */
static const uint32_t trusted_systems[] = {
    0xEF53,     /* ext4 */
    0xF2F52010, /* F2FS */
    0x58465342, /* XFS */
    0x9123683E, /* Btrfs */
    0x794C7630, /* overlayfs */
};

/* Whole seconds are the sign of a coarse file system, or of an image built with fixed times. */
bool platform_file_version(int descriptor, file_version *version) {
    struct statfs system;
    struct stat file;
    if (fstatfs(descriptor, &system) != 0 || fstat(descriptor, &file) != 0 || !file.st_ctim.tv_nsec)
        return false;
    *version = (file_version){file.st_dev, file.st_ino, (uint64_t)file.st_size,
                              (uint64_t)file.st_ctim.tv_sec, (uint64_t)file.st_ctim.tv_nsec};
    for (size_t i = 0; i < sizeof trusted_systems / sizeof *trusted_systems; i++)
        if ((uint32_t)system.f_type == trusted_systems[i])
            return true;
    return false;
}

#else

bool platform_file_version(int descriptor, file_version *version) {
    (void)descriptor, (void)version;
    return false;
}

#endif
