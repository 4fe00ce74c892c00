#include "format/archive.h"

#include "base/error.h"

#include <string.h>

enum { END_RECORD_BYTES = 22, ENTRY_BYTES = 46, LONGEST_COMMENT = 65535 };
enum { DEFLATE_BEST_RATIO = 1032 };

static uint64_t number_at(const uint8_t *data, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, data, bytes);
    return number;
}

/* The lowest offset that the directory lists, or else its own. */
static uint64_t lowest_offset(const uint8_t *data, size_t at, size_t end, uint64_t lowest) {
    while (at + ENTRY_BYTES <= end && memcmp(data + at, "PK\1\2", 4) == 0) {
        const uint8_t *entry = data + at;
        lowest = number_at(entry + 42, 4) < lowest ? number_at(entry + 42, 4) : lowest;
        at += ENTRY_BYTES + (size_t)(number_at(entry + 28, 2) + number_at(entry + 30, 2) +
                                     number_at(entry + 32, 2));
    }
    return lowest;
}

/* libzip takes a zip's offsets on trust, and does not tell where it starts. */
bool archive_locate(const uint8_t *data, size_t bytes, archive_place *place) {
    enum { LOCATOR_BYTES = 20, ZIP64_RECORD_BYTES = 56 };
    *place = (archive_place){0};
    for (size_t back = END_RECORD_BYTES;
         back <= bytes && back <= END_RECORD_BYTES + LONGEST_COMMENT; back++) {
        size_t end = bytes - back;
        if (memcmp(data + end, "PK\5\6", 4) != 0)
            continue;
        bool ends_the_file = number_at(data + end + 20, 2) == back - END_RECORD_BYTES;
        uint64_t size = number_at(data + end + 12, 4), offset = number_at(data + end + 16, 4);
        if (end >= LOCATOR_BYTES + ZIP64_RECORD_BYTES &&
            memcmp(data + end - LOCATOR_BYTES, "PK\6\7", 4) == 0) {
            end -= LOCATOR_BYTES + ZIP64_RECORD_BYTES;
            size = number_at(data + end + 40, 8);
            offset = number_at(data + end + 48, 8);
        }
        if (size > end || offset > end - size)
            return false;
        size_t directory = end - (size_t)size, origin = directory - (size_t)offset;
        *place = (archive_place){
            origin, origin + (size_t)lowest_offset(data, directory, end, offset), ends_the_file};
        return true;
    }
    return false;
}

#if FERRY_HAS_LIBZIP
#include <zip.h>

static ferry_status refuse(zip_error_t *cause, const char *name, ferry_error *error) {
    if (zip_error_code_zip(cause) == ZIP_ER_MEMORY)
        return FAIL_NO_MEMORY(error);
    return FAIL(error, FERRY_BAD_MODEL, "cannot unpack %.200s: %s", name,
                zip_error_strerror(cause));
}

ferry_status archive_open(archive *result, const uint8_t *data, size_t bytes, ferry_error *error) {
    archive_place place;
    size_t start = archive_locate(data, bytes, &place) ? place.origin : 0;
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_buffer_create(data + start, bytes - start, 0, &cause);
    *result = (archive){source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL,
                        bytes - start, data + start, source};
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

int64_t archive_count(const archive *from) {
    return zip_get_num_entries(from->zip, 0);
}

const char *archive_name(const archive *from, int64_t index) {
    const char *name = zip_get_name(from->zip, (zip_uint64_t)index, 0);
    return name ? name : "";
}

/* libzip does not tell where a file lies, but its source stands there once a little is read. */
bool archive_borrow(const archive *from, const char *name, file_piece *result) {
    uint8_t first[32];
    zip_stat_t entry;
    if (zip_stat(from->zip, name, 0, &entry) != 0 || entry.comp_method != ZIP_CM_STORE ||
        entry.size <= sizeof first || !archive_peek(from, name, first, sizeof first))
        return false;
    uint64_t at = (uint64_t)zip_source_tell(from->source) - sizeof first;
    if (at > from->bytes || entry.size > from->bytes - at ||
        memcmp(from->start + at, first, sizeof first) != 0)
        return false;
    *result = (file_piece){from->start + at, (size_t)entry.size};
    return true;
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

bool archive_has(const archive *from, const char *name) {
    return zip_name_locate(from->zip, name, 0) >= 0;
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

int64_t archive_count(const archive *from) {
    (void)from;
    return 0;
}

const char *archive_name(const archive *from, int64_t index) {
    (void)from, (void)index;
    return "";
}

bool archive_borrow(const archive *from, const char *name, file_piece *result) {
    (void)from, (void)name, (void)result;
    return false;
}

const char *archive_find(const archive *from, const char *name) {
    (void)from, (void)name;
    return NULL;
}

bool archive_has(const archive *from, const char *name) {
    (void)from, (void)name;
    return false;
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
