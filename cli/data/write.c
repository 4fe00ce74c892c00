#include "data/write.h"

#include "data/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool write_all(int descriptor, const void *data, size_t bytes) {
    for (const char *at = data; bytes;) {
        ssize_t written = write(descriptor, at, bytes);
        if (written < 0)
            return false;
        at += written;
        bytes -= (size_t)written;
    }
    return true;
}

static ferry_status cannot_write(const char *path, ferry_error *error) {
    return FAIL(error, FERRY_IO_ERROR, "%s: cannot write it: %s", path, strerror(errno));
}

/* Makes a new file beside `path`. The caller frees `*sibling`, whatever the result. */
static int open_sibling(const char *path, char **sibling) {
    *sibling = format_string("%s.%ld.part", path, (long)getpid());
    unlink(*sibling);
    return open(*sibling, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

ferry_status replace_file(const char *path, const void *header, size_t header_bytes,
                          const void *body, size_t body_bytes, ferry_error *error) {
    char *sibling;
    int descriptor = open_sibling(path, &sibling);
    bool written = descriptor >= 0 && write_all(descriptor, header, header_bytes) &&
                   write_all(descriptor, body, body_bytes);
    if (descriptor >= 0 && close(descriptor) != 0)
        written = false;
    ferry_status status = FERRY_OK;
    if (!written || rename(sibling, path) != 0) {
        status = cannot_write(path, error);
        unlink(sibling);
    }
    free(sibling);
    return status;
}

ferry_status check_writable(const char *path, ferry_error *error) {
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return FAIL(error, FERRY_IO_ERROR, "%s: cannot write it: it is %s", path,
                    S_ISDIR(about.st_mode) ? "a folder" : "not a regular file");
    char *sibling;
    int descriptor = open_sibling(path, &sibling);
    ferry_status status =
        descriptor >= 0 && write_all(descriptor, "", 1) ? FERRY_OK : cannot_write(path, error);
    if (descriptor >= 0) {
        close(descriptor);
        unlink(sibling);
    }
    free(sibling);
    return status;
}

ferry_status make_folders(const char *path, ferry_error *error) {
    char *prefix = format_string("%s/", path);
    ferry_status status = FERRY_OK;
    for (char *end = strchr(prefix + 1, '/'); end && status == FERRY_OK;
         end = strchr(end + 1, '/')) {
        *end = '\0';
        if (!is_folder(prefix) && mkdir(prefix, 0777) != 0 &&
            !(errno == EEXIST && is_folder(prefix)))
            status = FAIL(error, FERRY_IO_ERROR, "%s: cannot make this folder: %s", prefix,
                          strerror(errno));
        *end = '/';
    }
    free(prefix);
    return status;
}
