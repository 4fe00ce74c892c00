#include "format/archive.h"

#include "base/error.h"

#if FERRY_HAS_LIBZIP
#include <string.h>
#include <zip.h>

enum { END_RECORD_BYTES = 22, LONGEST_COMMENT = 65535, DEFLATE_BEST_RATIO = 1032 };

/* Where the zip's offsets count from, which moves when tables are put in front of a model. */
static size_t find_start(const uint8_t *data, size_t bytes) {
    for (size_t back = END_RECORD_BYTES;
         back <= bytes && back <= END_RECORD_BYTES + LONGEST_COMMENT; back++) {
        size_t record = bytes - back;
        if (memcmp(data + record, "PK\5\6", 4) != 0)
            continue;
        uint32_t directory[2]; /* its size and its offset */
        memcpy(directory, data + record + 12, sizeof directory);
        uint64_t end = (uint64_t)directory[0] + directory[1];
        bool is_zip64 = record >= 20 && memcmp(data + record - 20, "PK\6\7", 4) == 0;
        return end <= record && !is_zip64 ? record - (size_t)end : 0;
    }
    return 0;
}

static ferry_status refuse(zip_error_t *cause, const char *name, ferry_error *error) {
    if (zip_error_code_zip(cause) == ZIP_ER_MEMORY)
        return FAIL_NO_MEMORY(error);
    return FAIL(error, FERRY_BAD_MODEL, "cannot unpack %.200s: %s", name,
                zip_error_strerror(cause));
}

ferry_status archive_open(archive *result, const uint8_t *data, size_t bytes, ferry_error *error) {
    size_t start = find_start(data, bytes);
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_buffer_create(data + start, bytes - start, 0, &cause);
    *result = (archive){source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL, bytes};
    ferry_status status = FERRY_OK;
    if (!result->zip) {
        zip_source_free(source);
        status = refuse(&cause, "the zip, which may be truncated", error);
    }
    zip_error_fini(&cause);
    return status;
}

void archive_close(archive *from) {
    if (from->zip)
        zip_discard(from->zip);
    from->zip = NULL;
}

const char *archive_find(const archive *from, const char *name) {
    const char *best = NULL;
    for (zip_int64_t i = zip_get_num_entries(from->zip, 0) - 1; i >= 0; i--) {
        const char *path = zip_get_name(from->zip, (zip_uint64_t)i, 0);
        if (!path || strlen(path) < strlen(name))
            continue;
        const char *end = path + strlen(path) - strlen(name);
        if (strcmp(end, name) == 0 && (end == path || end[-1] == '/') &&
            (!best || strlen(path) <= strlen(best)))
            best = path;
    }
    return best;
}

bool archive_peek(const archive *from, const char *name, void *start, size_t bytes) {
    zip_file_t *file = zip_fopen(from->zip, name, 0);
    bool is_read = file && zip_fread(file, start, bytes) == (zip_int64_t)bytes;
    if (file)
        zip_fclose(file);
    return is_read;
}

uint64_t archive_size(const archive *from, const char *name) {
    zip_stat_t entry;
    return zip_stat(from->zip, name, 0, &entry) == 0 ? entry.size : 0;
}

static ferry_status unpack(archive *from, const zip_stat_t *entry, void *data, ferry_error *error) {
    zip_file_t *file = zip_fopen_index(from->zip, entry->index, 0);
    if (!file)
        return refuse(zip_get_error(from->zip), entry->name, error);
    /* Only a read that meets the end checks the sum. */
    char beyond = 0;
    ferry_status status = FERRY_OK;
    if (zip_fread(file, data, entry->size) != (zip_int64_t)entry->size ||
        zip_fread(file, &beyond, 1) != 0)
        status = zip_error_code_zip(zip_file_get_error(file)) != ZIP_ER_OK
                     ? refuse(zip_file_get_error(file), entry->name, error)
                     : FAIL(error, FERRY_BAD_MODEL, "%.200s is not as long as the zip says",
                            entry->name);
    zip_fclose(file);
    return status;
}

ferry_status archive_read(archive *from, const char *name, uint64_t most_bytes, pool *memory,
                          file_piece *result, ferry_error *error) {
    zip_stat_t entry;
    if (zip_stat(from->zip, name, 0, &entry) != 0)
        return refuse(zip_get_error(from->zip), name, error);
    if (entry.size > most_bytes || entry.size > SIZE_MAX / 2)
        return FAIL(error, FERRY_OVER_LIMIT, "%.200s unpacks to %llu bytes, past the limit of %llu",
                    name, (unsigned long long)entry.size, (unsigned long long)most_bytes);
    if (entry.size / DEFLATE_BEST_RATIO > from->bytes)
        return FAIL(error, FERRY_BAD_MODEL, "%.200s claims %llu bytes, more than the zip can hold",
                    name, (unsigned long long)entry.size);
    void *data = pool_aligned(memory, (size_t)entry.size + 1);
    *result = (file_piece){data, (size_t)entry.size};
    return data ? unpack(from, &entry, data, error) : FAIL_NO_MEMORY(error);
}
#else
ferry_status archive_open(archive *result, const uint8_t *data, size_t bytes, ferry_error *error) {
    (void)data;
    *result = (archive){.bytes = bytes};
    return FAIL(error, FERRY_UNSUPPORTED, "Ferry was built without libzip: unpack the zip first");
}

void archive_close(archive *from) {
    (void)from;
}

const char *archive_find(const archive *from, const char *name) {
    (void)from, (void)name;
    return NULL;
}

bool archive_peek(const archive *from, const char *name, void *start, size_t bytes) {
    (void)from, (void)name, (void)start, (void)bytes;
    return false;
}

uint64_t archive_size(const archive *from, const char *name) {
    (void)from, (void)name;
    return 0;
}

ferry_status archive_read(archive *from, const char *name, uint64_t most_bytes, pool *memory,
                          file_piece *result, ferry_error *error) {
    (void)name, (void)most_bytes, (void)memory, (void)result;
    return archive_open(from, NULL, 0, error);
}
#endif
