#include "data/npz.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *npz_file_of(const char *argument, const char **key) {
    const char *suffix = access(argument, F_OK) == 0 ? NULL : strcasestr(argument, ".npz:");
    *key = suffix ? suffix + strlen(".npz:") : NULL;
    return suffix ? format_string("%.*s", (int)(*key - 1 - argument), argument)
                  : format_string("%s", argument);
}

#if FERRY_HAS_LIBZIP

#include <stdlib.h>
#include <zip.h>

enum { LISTED_KEYS = 12 };

static ferry_status find_entry(zip_t *archive, const char *key, zip_int64_t *index,
                               ferry_error *error) {
    zip_int64_t count = zip_get_num_entries(archive, 0);
    char *wanted = format_string("%s.npy", key ? key : "");
    *index = key ? zip_name_locate(archive, wanted, 0) : count == 1 ? 0 : -1;
    free(wanted);
    if (*index >= 0)
        return FERRY_OK;
    set_error(error, FERRY_BAD_DATA, "%s; give one as FILE.npz:KEY",
              key     ? "it has no such array"
              : count ? "it holds several arrays"
                      : "it holds no array");
    for (zip_int64_t i = 0; i < count && i < LISTED_KEYS; i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        size_t used = strlen(error->message), length = name ? strlen(name) : 0;
        length -= name && has_suffix(name, ".npy") ? strlen(".npy") : 0;
        snprintf(error->message + used, sizeof error->message - used, "%s%.*s", i ? ", " : ", of ",
                 length < 100 ? (int)length : 100, name ? name : "");
    }
    return FERRY_BAD_DATA;
}

static ferry_status read_entry(void *entry, uint8_t *chunk, size_t *count, bool *ended,
                               ferry_error *error) {
    zip_int64_t got = zip_fread(entry, chunk, *count);
    /* Only a read at the end compares the checksum. */
    if (got < 0 || ((size_t)got < *count && zip_fread(entry, chunk + got, 1) != 0))
        return FAIL(error, FERRY_BAD_DATA, "its zip data is damaged: %s", zip_file_strerror(entry));
    *ended = (size_t)got < *count;
    *count = (size_t)got;
    return FERRY_OK;
}

static ferry_status unpack_entry(zip_t *archive, const char *key, mapped_file *unpacked,
                                 ferry_error *error) {
    zip_int64_t index = 0;
    FERRY_TRY(find_entry(archive, key, &index, error));
    zip_file_t *entry = zip_fopen_index(archive, (zip_uint64_t)index, 0);
    if (!entry)
        return FAIL(error, FERRY_BAD_DATA, "cannot unzip it: %s", zip_strerror(archive));
    ferry_status status = spool_array(read_entry, entry, unpacked, error);
    zip_fclose(entry);
    return status;
}

static ferry_status unzip(const mapped_file *file, const char *key, mapped_file *unpacked,
                          ferry_error *error) {
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *bytes = zip_source_buffer_create(file->bytes, file->count, 0, &cause);
    zip_t *archive = bytes ? zip_open_from_source(bytes, ZIP_RDONLY, &cause) : NULL;
    ferry_status status =
        archive ? unpack_entry(archive, key, unpacked, error)
                : FAIL(error, FERRY_BAD_DATA, "cannot unzip it: %s", zip_error_strerror(&cause));
    if (archive)
        zip_discard(archive);
    else
        zip_source_free(bytes);
    zip_error_fini(&cause);
    return status;
}

#else

static ferry_status unzip(const mapped_file *file, const char *key, mapped_file *unpacked,
                          ferry_error *error) {
    (void)file, (void)key, (void)unpacked;
    return FAIL(error, FERRY_UNSUPPORTED, "this build reads no .npz files, since it lacks libzip");
}

#endif

ferry_status npz_unpack(mapped_file *file, const char *key, ferry_error *error) {
    if (file->count < 4 || memcmp(file->bytes, "PK", 2) != 0)
        return key ? FAIL(error, FERRY_BAD_DATA, "it is not a zip file, so it has no keys")
                   : FERRY_OK;
    mapped_file unpacked = {0};
    ferry_status status = after_reading(file, unzip(file, key, &unpacked, error), error);
    unmap_file(file);
    *file = unpacked;
    return status;
}
