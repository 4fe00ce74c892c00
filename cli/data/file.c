#include "data/file.h"

#include "data/array.h"
#include "data/write.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK_BYTES = MAX_HEADER_BYTES };
#define MAX_PIPE_BYTES (1ULL << 32U)

static ferry_status system_failure(const char *action, ferry_error *error) {
    return FAIL(error, FERRY_IO_ERROR, "cannot %s: %s", action, strerror(errno));
}

static ferry_status open_temporary(int *descriptor, ferry_error *error) {
    const char *folder = getenv("TMPDIR");
    char *path = format_string("%s/ferry-XXXXXX", folder && *folder ? folder : "/tmp");
    *descriptor = mkstemp(path);
    ferry_status status = FERRY_OK;
    if (*descriptor < 0)
        status = system_failure("make a temporary file in TMPDIR or /tmp", error);
    else
        unlink(path);
    free(path);
    return status;
}

static ferry_status map_descriptor(int descriptor, mapped_file *file, ferry_error *error) {
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return system_failure("read it", error);
    if ((uint64_t)about.st_size > SIZE_MAX / 2)
        return FAIL(error, FERRY_OVER_LIMIT, "it is too large to map in this address space");
    size_t count = (size_t)about.st_size;
    void *bytes = count ? mmap(NULL, count, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (bytes == MAP_FAILED)
        return system_failure("map it", error);
    *file = (mapped_file){bytes, count, stamp_of(&about)};
    return FERRY_OK;
}

static ferry_status map_and_watch(int descriptor, mapped_file *file, ferry_error *error) {
    FERRY_TRY(map_descriptor(descriptor, file, error));
    if (file->count && !(file->watch = watch_file(descriptor, file->stamp, file->bytes)))
        return system_failure("map it", error);
    return FERRY_OK;
}

static ferry_status copy_to_memory(int descriptor, file_stamp stamp, mapped_file *file,
                                   ferry_error *error) {
    size_t count = (size_t)stamp.bytes;
    uint8_t *bytes = count ? mmap(NULL, count, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)
                           : NULL;
    if (bytes == MAP_FAILED)
        return system_failure("read it", error);
    *file = (mapped_file){bytes, count, stamp};
    for (size_t done = 0; done < count;) {
        ssize_t more = pread(descriptor, bytes + done, count - done, (off_t)done);
        if (more <= 0)
            return more ? system_failure("read it", error) : FAIL_FILE_CHANGED(error);
        done += (size_t)more;
    }
    return descriptor_has_stamp(descriptor, stamp) ? FERRY_OK : FAIL_FILE_CHANGED(error);
}

static ferry_status copy_stream(int from, int to, ferry_error *error) {
    char chunk[1 << 16];
    for (uint64_t total = 0; total <= MAX_PIPE_BYTES;) {
        ssize_t count = read(from, chunk, sizeof chunk);
        if (count <= 0)
            return count ? system_failure("read it", error) : FERRY_OK;
        if (!write_all(to, chunk, (size_t)count))
            return system_failure("copy it to a temporary file", error);
        total += (uint64_t)count;
    }
    return FAIL(error, FERRY_OVER_LIMIT, "a pipe may hold at most 4 GiB; give a file");
}

static ferry_status map_stream(int stream, mapped_file *file, ferry_error *error) {
    int copy;
    FERRY_TRY(open_temporary(&copy, error));
    ferry_status status = copy_stream(stream, copy, error);
    if (status == FERRY_OK)
        status = map_descriptor(copy, file, error);
    close(copy);
    return status;
}

static ferry_status open_file(const char *path, off_t most_copied, mapped_file *file,
                              ferry_error *error) {
    *file = (mapped_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return system_failure("open it", error);
    struct stat about;
    ferry_status status;
    if (fstat(descriptor, &about) != 0)
        status = system_failure("read it", error);
    else if (S_ISREG(about.st_mode) && about.st_size <= most_copied)
        status = copy_to_memory(descriptor, stamp_of(&about), file, error);
    else if (S_ISREG(about.st_mode))
        status = map_and_watch(descriptor, file, error);
    else if (S_ISFIFO(about.st_mode))
        status = map_stream(descriptor, file, error);
    else
        status = FAIL(error, FERRY_IO_ERROR, "it is a %s, not a file",
                      S_ISDIR(about.st_mode) ? "folder" : "device");
    close(descriptor);
    if (status != FERRY_OK)
        unmap_file(file);
    return status;
}

ferry_status map_file(const char *path, mapped_file *file, ferry_error *error) {
    return open_file(path, LARGEST_COPIED_FILE_BYTES, file, error);
}

ferry_status peek_at_file(const char *path, mapped_file *file, ferry_error *error) {
    return open_file(path, 0, file, error);
}

ferry_status after_reading(const mapped_file *file, ferry_status status, ferry_error *error) {
    return file->watch && watched_file_has_changed(file->watch) ? FAIL_FILE_CHANGED(error) : status;
}

typedef struct gzip_stream {
    z_stream state;
    const mapped_file *packed;
} gzip_stream;

/* Reads on through joined gzip members. */
static ferry_status inflate_chunk(void *user, uint8_t *chunk, size_t *count, bool *ended,
                                  ferry_error *error) {
    z_stream *stream = &((gzip_stream *)user)->state;
    const mapped_file *packed = ((gzip_stream *)user)->packed;
    stream->next_out = chunk;
    stream->avail_out = (uInt)*count;
    while (stream->avail_out && !*ended) {
        size_t left = packed->count - (size_t)(stream->next_in - packed->bytes);
        stream->avail_in = left < UINT_MAX ? (uInt)left : UINT_MAX;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END)
            return FAIL(error, FERRY_BAD_DATA, "its gzip data is %s",
                        result == Z_BUF_ERROR ? "truncated" : "damaged");
        *ended = result == Z_STREAM_END && stream->next_in == packed->bytes + packed->count;
        if (result == Z_STREAM_END)
            inflateReset(stream);
    }
    *count -= stream->avail_out;
    return FERRY_OK;
}

/* The array's header says how much may come, which stops a small file from filling the disk. */
static ferry_status copy_array(chunk_reader *read_chunk, void *stream, uint8_t *chunk,
                               int descriptor, ferry_error *error) {
    array promised = {0};
    bool ended = false;
    for (size_t total = 0; !ended;) {
        size_t count = CHUNK_BYTES;
        FERRY_TRY(read_chunk(stream, chunk, &count, &ended, error));
        if (!total)
            FERRY_TRY(array_parse_header(chunk, count, &promised, error));
        total += count;
        if (total > promised.header_bytes + promised.data_bytes)
            return FAIL(error, FERRY_BAD_DATA, "it is longer than its header promises");
        if (!write_all(descriptor, chunk, count))
            return system_failure("unpack it to a temporary file in TMPDIR or /tmp", error);
    }
    return FERRY_OK;
}

ferry_status spool_array(chunk_reader *read_chunk, void *stream, mapped_file *file,
                         ferry_error *error) {
    int descriptor;
    FERRY_TRY(open_temporary(&descriptor, error));
    uint8_t *chunk = allocate(CHUNK_BYTES, 1);
    ferry_status status = copy_array(read_chunk, stream, chunk, descriptor, error);
    free(chunk);
    if (status == FERRY_OK)
        status = map_descriptor(descriptor, file, error);
    close(descriptor);
    return status;
}

ferry_status unpack_array_file(mapped_file *file, ferry_error *error) {
    enum { GZIP_ONLY = 16 + MAX_WBITS };
    if (file->count < 3 || memcmp(file->bytes, "\x1f\x8b\x08", 3) != 0)
        return FERRY_OK;
    gzip_stream stream = {{.next_in = file->bytes}, file};
    mapped_file unpacked = {0};
    ferry_status status = inflateInit2(&stream.state, GZIP_ONLY) == Z_OK
                              ? spool_array(inflate_chunk, &stream, &unpacked, error)
                              : FAIL(error, FERRY_NO_MEMORY, "out of memory");
    inflateEnd(&stream.state);
    status = after_reading(file, status, error);
    unmap_file(file);
    *file = unpacked;
    return status;
}

void unmap_file(mapped_file *file) {
    if (file->watch)
        unwatch_file(file->watch);
    if (file->bytes)
        munmap(file->bytes, file->count);
    *file = (mapped_file){0};
}
