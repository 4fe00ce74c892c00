#include "platform/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __APPLE__

bool platform_descriptor_path(int descriptor, char path[PATH_MAX]) {
    return fcntl(descriptor, F_GETPATH, path) == 0;
}

int platform_reserve(int descriptor, off_t bytes) {
    fstore_t room = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = bytes};
    return fcntl(descriptor, F_PREALLOCATE, &room) == 0 && ftruncate(descriptor, bytes) == 0
               ? 0
               : errno;
}

/* Not every file system has the full one. */
int platform_sync(int descriptor) {
    return fcntl(descriptor, F_FULLFSYNC) == 0 ? 0 : fsync(descriptor);
}

#else

typedef struct descriptor_link {
    char text[32];
} descriptor_link;

static descriptor_link link_to(int descriptor) {
    descriptor_link link;
    snprintf(link.text, sizeof link.text, "/proc/self/fd/%d", descriptor);
    return link;
}

bool platform_descriptor_path(int descriptor, char path[PATH_MAX]) {
    ssize_t length = readlink(link_to(descriptor).text, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
}

int platform_reserve(int descriptor, off_t bytes) {
    return posix_fallocate(descriptor, 0, bytes);
}

int platform_sync(int descriptor) {
    return fsync(descriptor);
}

#endif

/* Apple's systems have no nameless files, and Android forbids the hard link that names one. */
#if defined(__APPLE__) || defined(__ANDROID__)

int platform_open_nameless(const char *folder, mode_t mode) {
    (void)folder, (void)mode;
    return -1;
}

bool platform_name_file(int descriptor, const char *name) {
    (void)descriptor, (void)name;
    errno = ENOTSUP;
    return false;
}

#else

/* A container may lack /proc. Linking the file over something that exists tells, and changes
 * nothing. */
int platform_open_nameless(const char *folder, mode_t mode) {
    int descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (descriptor < 0 || (!platform_name_file(descriptor, "/") && errno == EEXIST))
        return descriptor;
    close(descriptor);
    return -1;
}

bool platform_name_file(int descriptor, const char *name) {
    return linkat(AT_FDCWD, link_to(descriptor).text, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

#endif
