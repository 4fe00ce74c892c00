#include "base/file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEMPORARY_NAMES = 1000, LARGEST_WRITE = 1 << 30 };

ferry_status file_map_descriptor(int descriptor, uint64_t offset, size_t bytes,
                                 file_mapping *mapping, ferry_error *error) {
    *mapping = (file_mapping){.data = (const uint8_t *)""};
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return FAIL(error, FERRY_IO_ERROR, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode))
        return FAIL(error, FERRY_IO_ERROR, "it is %s",
                    S_ISDIR(file.st_mode) ? "a folder" : "not a regular file");
    uint64_t size = (uint64_t)file.st_size;
    if (offset > size || bytes > size - offset)
        return FAIL(error, FERRY_BAD_ARGUMENT, "%zu bytes from offset %llu pass its end, at %llu",
                    bytes, (unsigned long long)offset, (unsigned long long)size);
    uint64_t length = bytes ? bytes : size - offset;
    if (length == 0)
        return FERRY_OK;
    if (length > SIZE_MAX / 2)
        return FAIL(error, FERRY_OVER_LIMIT, "it is too large to map");
    size_t lead = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    void *pages =
        mmap(NULL, lead + length, PROT_READ, MAP_PRIVATE, descriptor, (off_t)(offset - lead));
    if (pages == MAP_FAILED)
        return FAIL(error, FERRY_IO_ERROR, "it cannot be mapped: %s", strerror(errno));
    *mapping = (file_mapping){(const uint8_t *)pages + lead, length, pages, lead + length};
    return FERRY_OK;
}

ferry_status file_map(const char *path, file_mapping *mapping, ferry_error *error) {
    *mapping = (file_mapping){0};
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return FAIL(error, FERRY_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    ferry_status status = file_map_descriptor(descriptor, 0, 0, mapping, error);
    close(descriptor);
    if (status != FERRY_OK)
        error_prefix(error, "cannot read %s: ", path);
    return status;
}

void file_unmap(file_mapping *mapping) {
    if (mapping->pages)
        munmap(mapping->pages, mapping->page_bytes);
    *mapping = (file_mapping){0};
}

void file_trim(const file_mapping *mapping) {
    if (mapping->pages)
        madvise(mapping->pages, mapping->page_bytes, MADV_DONTNEED);
}

ferry_status file_read(pool *memory, const char *path, size_t most_bytes, char **text,
                       size_t *bytes, ferry_error *error) {
    file_mapping mapping;
    FERRY_TRY(file_map(path, &mapping, error));
    size_t length = mapping.bytes;
    *text = length <= most_bytes ? pool_text(memory, (const char *)mapping.data, length) : NULL;
    file_unmap(&mapping);
    if (length > most_bytes)
        return FAIL(error, FERRY_OVER_LIMIT, "%s has %zu bytes, and the limit is %zu", path, length,
                    most_bytes);
    if (bytes)
        *bytes = length;
    return *text ? FERRY_OK : FAIL_NO_MEMORY(error);
}

static _Thread_local int32_t writes_until_failure;

bool file_fail_write(int32_t call) {
    bool was_pending = writes_until_failure > 0;
    writes_until_failure = call;
    return was_pending;
}

static bool may_write(void) {
    if (writes_until_failure == 0 || --writes_until_failure > 0)
        return true;
    errno = ENOSPC;
    return false;
}

/* These return 0 or an errno. */
static int write_pieces(int descriptor, const file_piece *pieces, size_t piece_count) {
    for (size_t i = 0; i < piece_count; i++) {
        for (size_t done = 0; done < pieces[i].bytes;) {
            size_t left = pieces[i].bytes - done;
            ssize_t written = may_write() ? write(descriptor, (const char *)pieces[i].data + done,
                                                  left < LARGEST_WRITE ? left : LARGEST_WRITE)
                                          : -1;
            if (written < 0 && errno != EINTR)
                return errno;
            if (written == 0)
                return EIO;
            done += written > 0 ? (size_t)written : 0;
        }
    }
    return 0;
}

static int close_after(int descriptor, int failure) {
    return close(descriptor) != 0 && !failure ? errno : failure;
}

static int write_in_place(const char *path, const file_piece *pieces, size_t piece_count) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    return close_after(descriptor, write_pieces(descriptor, pieces, piece_count));
}

/* The length of the folder in front of the file's name, with its slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static int create_beside(const char *path, char temporary[PATH_MAX]) {
    for (int attempt = 0; attempt < TEMPORARY_NAMES && may_write(); attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s.ferry-%ld-%d.tmp", folder_length(path), path,
                     (long)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            break;
        }
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

/* Makes the rename last. Some file systems cannot, and the file is whole either way. */
static void sync_folder(char *path) {
    path[folder_length(path)] = '\0';
    int descriptor = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

static int write_and_rename(const char *path, const struct stat *old, const file_piece *pieces,
                            size_t piece_count) {
    char temporary[PATH_MAX];
    int descriptor = create_beside(path, temporary);
    if (descriptor < 0)
        return errno;
    if (old)
        fchmod(descriptor, old->st_mode & 0777);
    int failure = write_pieces(descriptor, pieces, piece_count);
    if (!failure && !(may_write() && fsync(descriptor) == 0))
        failure = errno;
    failure = close_after(descriptor, failure);
    if (!failure && !(may_write() && rename(temporary, path) == 0))
        failure = errno;
    if (failure)
        unlink(temporary);
    else
        sync_folder(temporary);
    return failure;
}

ferry_status file_replace(const char *path, const file_piece *pieces, size_t piece_count,
                          ferry_error *error) {
    struct stat old;
    char target[PATH_MAX];
    int failure = 0;
    if (stat(path, &old) != 0)
        failure = write_and_rename(path, NULL, pieces, piece_count);
    else if (!S_ISREG(old.st_mode))
        failure = write_in_place(path, pieces, piece_count);
    else
        failure =
            write_and_rename(realpath(path, target) ? target : path, &old, pieces, piece_count);
    if (failure)
        return FAIL(error, FERRY_IO_ERROR, "cannot write %s: %s", path, strerror(failure));
    return FERRY_OK;
}
