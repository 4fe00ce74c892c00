#include "data/write.h"

#include "data/path.h"
#include "ferry/inspect.h"

#include <errno.h>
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

ferry_status check_writable(const char *path, ferry_error *error) {
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return FAIL(error, FERRY_IO_ERROR, "cannot write %s: it is %s", path,
                    S_ISDIR(about.st_mode) ? "a folder" : "not a regular file");
    return ferry_file_check_writable(path, error);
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
