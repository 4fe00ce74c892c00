#include "base/file.h"

#include "base/error.h"
#include "base/text.h"
#include "platform/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to this size a copy costs no more than watching the file. */
enum { LARGEST_COPIED_BYTES = 64 << 10, LARGEST_READ = 1 << 30, SMALLEST_HUGE_BYTES = 32 << 20 };

#define FAIL_CHANGED(error) FAIL(error, FERRY_IO_ERROR, "it changed while it was being read")

typedef struct file_part {
    int descriptor;
    struct stat status;
    uint64_t offset;
    size_t bytes;
} file_part;

static ferry_status measure(file_part *part, ferry_error *error) {
    if (fstat(part->descriptor, &part->status) != 0)
        return FAIL(error, FERRY_IO_ERROR, "%s", strerror(errno));
    if (!S_ISREG(part->status.st_mode))
        return FAIL(error, FERRY_IO_ERROR, "it is %s",
                    S_ISDIR(part->status.st_mode) ? "a folder" : "not a regular file");
    uint64_t size = (uint64_t)part->status.st_size;
    if (part->offset > size || part->bytes > size - part->offset)
        return FAIL(error, FERRY_BAD_ARGUMENT, "%zu bytes from offset %llu pass its end, at %llu",
                    part->bytes, (unsigned long long)part->offset, (unsigned long long)size);
    uint64_t length = part->bytes ? part->bytes : size - part->offset;
    if (length > SIZE_MAX / 2)
        return FAIL(error, FERRY_OVER_LIMIT, "it is too large to map");
    part->bytes = (size_t)length;
    return FERRY_OK;
}

static ferry_status read_part(const file_part *part, char *to, ferry_error *error) {
    for (size_t done = 0; done < part->bytes;) {
        size_t left = part->bytes - done;
        ssize_t count =
            pread(part->descriptor, to + done, left < LARGEST_READ ? left : LARGEST_READ,
                  (off_t)(part->offset + done));
        if (count == 0)
            return FAIL_CHANGED(error);
        if (count < 0 && errno != EINTR)
            return FAIL(error, FERRY_IO_ERROR, "%s", strerror(errno));
        done += count > 0 ? (size_t)count : 0;
    }
    struct stat after;
    if (fstat(part->descriptor, &after) != 0 || !file_status_agrees(&part->status, &after))
        return FAIL_CHANGED(error);
    return FERRY_OK;
}

static ferry_status copy_part(const file_part *part, file_mapping *mapping, ferry_error *error) {
    if (part->bytes == 0)
        return FERRY_OK;
    void *pages = mmap(NULL, part->bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | PLATFORM_MAP_POPULATE, -1, 0);
    if (pages == MAP_FAILED)
        return FAIL_NO_MEMORY(error);
    *mapping = (file_mapping){pages, part->bytes, pages, part->bytes};
    ferry_status status = read_part(part, pages, error);
    if (status != FERRY_OK)
        file_unmap(mapping);
    return status;
}

static ferry_status map_part(const file_part *part, file_mapping *mapping, ferry_error *error) {
    size_t lead = (size_t)(part->offset % (uint64_t)sysconf(_SC_PAGESIZE));
    size_t bytes = lead + part->bytes;
    void *pages =
        mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, part->descriptor, (off_t)(part->offset - lead));
    if (pages == MAP_FAILED)
        return FAIL(error, FERRY_IO_ERROR, "it cannot be mapped: %s", strerror(errno));
    /* What is then read from the disk comes in huge pages, which streams faster. It may fail. */
    if (bytes >= SMALLEST_HUGE_BYTES)
        platform_advise_huge_pages(pages, bytes, true);
    file_watch *watch =
        watch_begin(part->descriptor, &part->status, pages, bytes, part->offset - lead);
    if (!watch) {
        munmap(pages, bytes);
        return copy_part(part, mapping, error);
    }
    *mapping = (file_mapping){(const uint8_t *)pages + lead, part->bytes, pages, bytes, watch};
    return FERRY_OK;
}

static ferry_status take_part(file_part part, size_t most_copied, file_mapping *mapping,
                              ferry_error *error) {
    *mapping = (file_mapping){.data = (const uint8_t *)""};
    FERRY_TRY(measure(&part, error));
    return (part.bytes <= most_copied ? copy_part : map_part)(&part, mapping, error);
}

static ferry_status take_file(const char *path, size_t most_copied, file_mapping *mapping,
                              ferry_error *error) {
    *mapping = (file_mapping){0};
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return FAIL(error, FERRY_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    ferry_status status = take_part((file_part){descriptor}, most_copied, mapping, error);
    close(descriptor);
    if (status != FERRY_OK)
        error_prefix(error, "cannot read %s: ", path);
    return status;
}

ferry_status file_map_descriptor(int descriptor, uint64_t offset, size_t bytes,
                                 file_mapping *mapping, ferry_error *error) {
    return take_part((file_part){descriptor, .offset = offset, .bytes = bytes},
                     LARGEST_COPIED_BYTES, mapping, error);
}

ferry_status file_map(const char *path, file_mapping *mapping, ferry_error *error) {
    return take_file(path, LARGEST_COPIED_BYTES, mapping, error);
}

ferry_status file_load(const char *path, file_mapping *mapping, ferry_error *error) {
    return take_file(path, SIZE_MAX, mapping, error);
}

void file_unmap(file_mapping *mapping) {
    watch_end(mapping->watch);
    if (mapping->pages)
        munmap(mapping->pages, mapping->page_bytes);
    *mapping = (file_mapping){0};
}

void file_trim(const file_mapping *mapping) {
    if (mapping->watch)
        madvise(mapping->pages, mapping->page_bytes, MADV_DONTNEED);
}

void file_trim_bytes(const file_mapping *mapping, const void *data, size_t bytes) {
    size_t offset = (uintptr_t)data - (uintptr_t)mapping->pages;
    if (!mapping->watch || offset >= mapping->page_bytes || bytes > mapping->page_bytes - offset)
        return;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t begin = align_up(offset, page), end = (offset + bytes) / page * page;
    if (begin < end)
        madvise((char *)mapping->pages + begin, end - begin, MADV_DONTNEED);
}

ferry_status file_check(const file_mapping *mapping, const char *name, ferry_error *error) {
    if (mapping->watch && watch_sees_change(mapping->watch))
        return FAIL(error, FERRY_IO_ERROR,
                    "%s has changed since it was opened: open it again, and in future replace it "
                    "by renaming",
                    name);
    return FERRY_OK;
}

ferry_status file_read(pool *memory, const char *path, size_t most_bytes, char **text,
                       size_t *bytes, ferry_error *error) {
    file_mapping mapping;
    FERRY_TRY(file_map(path, &mapping, error));
    size_t length = mapping.bytes;
    *text = length <= most_bytes ? pool_text(memory, (const char *)mapping.data, length) : NULL;
    ferry_status status = file_check(&mapping, path, error);
    file_unmap(&mapping);
    FERRY_TRY(status);
    if (length > most_bytes)
        return FAIL(error, FERRY_OVER_LIMIT, "%s has %zu bytes, and the limit is %zu", path, length,
                    most_bytes);
    if (bytes)
        *bytes = length;
    return *text ? FERRY_OK : FAIL_NO_MEMORY(error);
}

bool name_leaves_folder(const char *name) {
    span rest = {name, strlen(name)};
    bool leaves = *name == '/' || *name == '\\';
    for (span part; span_next(&rest, "/\\", &part);)
        leaves |= span_is(part, "..");
    return leaves;
}
