#include "base/file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
