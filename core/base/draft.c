#include "base/draft.h"

#include "base/error.h"
#include "ferry/inspect.h"
#include "platform/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_NAMES = 1000, LARGEST_WRITE = 1 << 30, COPIED_BYTES = 1 << 14 };

static _Thread_local int32_t writes_until_failure;
static _Thread_local bool names_are_forced;

bool file_fail_write(int32_t call) {
    bool was_pending = writes_until_failure > 0;
    writes_until_failure = call;
    return was_pending;
}

void draft_force_names(bool forced) {
    names_are_forced = forced;
}

static bool may_write(void) {
    if (writes_until_failure == 0 || --writes_until_failure > 0)
        return true;
    errno = ENOSPC;
    return false;
}

/* The length of the folder in front of the file's name, with its slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static const char *folder_of(const draft *self, char folder[PATH_MAX + 1]) {
    snprintf(folder, PATH_MAX + 1, "%.*s.", folder_length(self->target), self->target);
    return folder;
}

static int open_folder(const draft *self) {
    char folder[PATH_MAX + 1];
    return open(folder_of(self, folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool is_named(int descriptor, int folder, const char *name) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && S_ISREG(held.st_mode) &&
           fstatat(folder, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static void remove_if_abandoned(int folder, const char *name) {
    /* NFS locks only what is open for writing. */
    int descriptor = openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        descriptor = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_named(descriptor, folder, name))
        unlinkat(folder, name, 0);
    close(descriptor);
}

static void sweep(const draft *self) {
    int descriptor = open_folder(self);
    DIR *folder = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (!folder) {
        if (descriptor >= 0)
            close(descriptor);
        return;
    }
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (entry->d_name[0] == '.' && fnmatch(".ferry-[0-9]*-[0-9]*.draft", entry->d_name, 0) == 0)
            remove_if_abandoned(descriptor, entry->d_name);
    closedir(folder);
}

static bool create_as(draft *self, const char *name) {
    int descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, self->mode);
    if (descriptor < 0)
        return false;
    /* Until it is locked, another writer's sweep may take it. */
    if ((flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !is_named(descriptor, AT_FDCWD, name)) {
        close(descriptor);
        errno = EEXIST;
        return false;
    }
    self->descriptor = descriptor;
    return true;
}

/* Links the open draft under a free name, or else creates it there. These return 0 or an errno. */
static int take_name(draft *self) {
    int failure = EEXIST;
    for (int attempt = 0; attempt < MOST_NAMES && failure == EEXIST; attempt++) {
        if (snprintf(self->name, PATH_MAX, "%.*s.ferry-%ld-%d.draft", folder_length(self->target),
                     self->target, (long)getpid(), attempt) >= PATH_MAX)
            errno = ENAMETOOLONG;
        else if (self->descriptor >= 0 ? platform_name_file(self->descriptor, self->name)
                                       : create_as(self, self->name))
            return 0;
        failure = errno;
    }
    *self->name = '\0';
    return failure;
}

static int create_beside_target(draft *self) {
    char folder[PATH_MAX + 1];
    sweep(self);
    self->descriptor =
        names_are_forced ? -1 : platform_open_nameless(folder_of(self, folder), self->mode);
    if (self->descriptor < 0)
        return take_name(self);
    flock(self->descriptor, LOCK_EX | LOCK_NB);
    return 0;
}

static int create_for_stream(draft *self) {
    FILE *file = tmpfile();
    if (!file)
        return errno;
    self->descriptor = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    int failure = self->descriptor < 0 ? errno : 0;
    fclose(file);
    return failure;
}

static int create(draft *self) {
    struct stat old;
    bool exists = stat(self->path, &old) == 0;
    if (!may_write())
        return errno;
    if (exists && S_ISDIR(old.st_mode))
        return EISDIR;
    self->is_for_stream = exists && !S_ISREG(old.st_mode);
    if (self->is_for_stream)
        return create_for_stream(self);
    if (!(exists && realpath(self->path, self->target)) &&
        snprintf(self->target, PATH_MAX, "%s", self->path) >= PATH_MAX)
        return ENAMETOOLONG;
    int failure = create_beside_target(self);
    if (!failure && exists)
        fchmod(self->descriptor, old.st_mode & 0777);
    return failure;
}

static ferry_status report(const draft *self, ferry_error *error) {
    if (self->failure)
        return FAIL(error, FERRY_IO_ERROR, "cannot write %s: %s", self->path,
                    strerror(self->failure));
    return FERRY_OK;
}

ferry_status draft_open(draft *self, const char *path, ferry_error *error) {
    *self = (draft){.path = path, .descriptor = -1, .mode = 0666};
    self->failure = create(self);
    return report(self, error);
}

ferry_status draft_open_private(draft *self, const char *path, ferry_error *error) {
    *self = (draft){.path = path, .descriptor = -1, .mode = 0600};
    self->failure = snprintf(self->target, PATH_MAX, "%s", path) >= PATH_MAX
                        ? ENAMETOOLONG
                        : create_beside_target(self);
    return report(self, error);
}

static int write_all(int descriptor, const char *data, size_t bytes) {
    while (bytes) {
        ssize_t written =
            may_write() ? write(descriptor, data, bytes < LARGEST_WRITE ? bytes : LARGEST_WRITE)
                        : -1;
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : EIO;
        data += written;
        bytes -= (size_t)written;
    }
    return 0;
}

void draft_write_at(draft *self, uint64_t offset, const void *data, size_t bytes) {
    if (self->failure || bytes == 0)
        return;
    self->failure = lseek(self->descriptor, (off_t)offset, SEEK_SET) < 0
                        ? errno
                        : write_all(self->descriptor, data, bytes);
    if (offset + bytes > self->bytes)
        self->bytes = offset + bytes;
}

void draft_append(draft *self, const void *data, size_t bytes) {
    draft_write_at(self, self->bytes, data, bytes);
}

ferry_status draft_check(draft *self,
                         ferry_status (*check)(const void *context, file_piece, ferry_error *),
                         const void *context, ferry_error *error) {
    if (self->failure)
        return FERRY_OK;
    size_t bytes = (size_t)self->bytes;
    void *pages = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, self->descriptor, 0);
    if (pages == MAP_FAILED)
        return FAIL(error, FERRY_IO_ERROR, "it cannot be read back: %s", strerror(errno));
    ferry_status status = check(context, (file_piece){pages, bytes}, error);
    munmap(pages, bytes);
    return status;
}

void draft_trim(file_piece checked) {
    if (checked.bytes)
        madvise((void *)checked.data, checked.bytes, MADV_DONTNEED);
}

static int send_to_stream(const draft *self) {
    int stream = open(self->path, O_WRONLY | O_CLOEXEC);
    if (stream < 0)
        return errno;
    char chunk[COPIED_BYTES];
    int failure = 0;
    for (uint64_t done = 0; !failure && done < self->bytes;) {
        ssize_t count = pread(self->descriptor, chunk, sizeof chunk, (off_t)done);
        failure = count > 0 ? write_all(stream, chunk, (size_t)count) : EIO;
        done += (uint64_t)count;
    }
    return close(stream) != 0 && !failure ? errno : failure;
}

/* Makes the new name last. Some file systems cannot, and the file is whole either way. */
static void sync_folder(const draft *self) {
    int folder = open_folder(self);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

/* Without a sync, NFS reports a failed write only on a close, and the lock must outlast that. */
static bool flush(const draft *self) {
    return self->skips_sync ? close(fcntl(self->descriptor, F_DUPFD_CLOEXEC, 0)) == 0
                            : platform_sync(self->descriptor) == 0;
}

static int take_place(draft *self) {
    if (!may_write() || !flush(self) || !may_write())
        return errno;
    if (*self->name || !platform_name_file(self->descriptor, self->target)) {
        int failure = *self->name ? 0 : take_name(self);
        if (failure || rename(self->name, self->target) != 0)
            return failure ? failure : errno;
        *self->name = '\0';
    }
    if (!self->skips_sync)
        sync_folder(self);
    return 0;
}

ferry_status draft_finish(draft *self, ferry_status status, ferry_error *error) {
    if (status == FERRY_OK && !self->failure)
        self->failure = self->is_for_stream ? send_to_stream(self) : take_place(self);
    if (*self->name)
        unlink(self->name);
    close(self->descriptor);
    if (status == FERRY_OK)
        return report(self, error);
    error_prefix(error, "cannot write %s: ", self->path);
    return status;
}

ferry_status file_replace(const char *path, const file_piece *pieces, size_t piece_count,
                          ferry_error *error) {
    draft file;
    FERRY_TRY(draft_open(&file, path, error));
    for (size_t i = 0; i < piece_count; i++)
        draft_append(&file, pieces[i].data, pieces[i].bytes);
    return draft_finish(&file, FERRY_OK, error);
}

ferry_status ferry_file_write(const char *path, const void *header, size_t header_bytes,
                              const void *body, size_t body_bytes, ferry_error *error) {
    if (!path || (!header && header_bytes) || (!body && body_bytes))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path or the bytes to write are NULL");
    draft file;
    FERRY_TRY(draft_open(&file, path, error));
    file.skips_sync = true;
    draft_append(&file, header, header_bytes);
    draft_append(&file, body, body_bytes);
    return draft_finish(&file, FERRY_OK, error);
}

ferry_status ferry_file_check_writable(const char *path, ferry_error *error) {
    if (!path)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path is NULL");
    draft file;
    FERRY_TRY(draft_open(&file, path, error));
    draft_append(&file, "", 1);
    draft_finish(&file, FERRY_CANCELLED, NULL);
    return report(&file, error);
}
