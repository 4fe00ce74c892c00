/* Finds the bytes of a model's tokenizer. */
#include "about/about.h"
#include "basics/fail.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { DEFLATE_BEST_RATIO = 1032 };

static ferry_status inflate_json(byte_list *bytes, ferry_error *error) {
    uint64_t claimed = 0;
    if (bytes->count > sizeof claimed)
        memcpy(&claimed, bytes->data, sizeof claimed);
    if (!claimed || claimed / DEFLATE_BEST_RATIO > bytes->count)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the bundle's tokenizer is corrupt");
    if (claimed > TOKENIZER_MAX_FILE_BYTES)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "the bundle's tokenizer unpacks to %llu bytes, past the limit of %u",
                         (unsigned long long)claimed, TOKENIZER_MAX_FILE_BYTES);
    uLongf count = (uLongf)claimed;
    char *json = malloc(count);
    int result = json ? uncompress((Bytef *)json, &count, (Bytef *)bytes->data + sizeof claimed,
                                   bytes->count - sizeof claimed)
                      : Z_MEM_ERROR;
    free(bytes->data);
    *bytes = (byte_list){json, count, count};
    if (result == Z_MEM_ERROR)
        return TEXT_NO_MEMORY(error);
    return result == Z_OK ? FERRY_OK
                          : TEXT_FAIL(error, FERRY_BAD_MODEL, "the bundle's tokenizer is corrupt");
}

static ferry_status load_from_bundle(const about *self, const ferry_model *model, byte_list *bytes,
                                     ferry_error *error) {
    int32_t index = section_find(model, FERRY_SECTION_SENTENCEPIECE, NULL);
    if (index >= 0 && self->maps_bytes)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "the bundle's SentencePiece model stands in for a byte-level tokenizer; "
                         "give the model's own tokenizer.json");
    if (index >= 0)
        return section_load(model, index, TOKENIZER_MAX_FILE_BYTES, bytes, error);
    index = section_find(model, FERRY_SECTION_TOKENIZER_JSON, NULL);
    if (index < 0)
        return FERRY_OK;
    FERRY_TRY(section_load(model, index, TOKENIZER_MAX_FILE_BYTES, bytes, error));
    return inflate_json(bytes, error);
}

static ferry_status load_from_path(about *self, const char *path, byte_list *bytes,
                                   ferry_error *error) {
    char other[PATH_MAX];
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISDIR(file.st_mode)) {
        FERRY_TRY(file_load_whole(path, TOKENIZER_MAX_FILE_BYTES, bytes, error));
        snprintf(other, sizeof other, "%s", path);
        return about_read_folder(self, dirname(other), error);
    }
    snprintf(other, sizeof other, "%s/tokenizer.model", path);
    bool has_pieces = access(other, F_OK) == 0;
    snprintf(other, sizeof other, "%s/tokenizer.json", path);
    if (has_pieces && access(other, F_OK) != 0)
        snprintf(other, sizeof other, "%s/tokenizer.model", path);
    FERRY_TRY(file_load_whole(other, TOKENIZER_MAX_FILE_BYTES, bytes, error));
    return about_read_folder(self, path, error);
}

ferry_status about_load_tokenizer(about *self, const ferry_model *model, const char *path,
                                  tokenizer **loaded, ferry_error *error) {
    byte_list bytes = {0};
    ferry_status status = path ? load_from_path(self, path, &bytes, error)
                               : load_from_bundle(self, model, &bytes, error);
    ferry_error cause;
    if (status == FERRY_OK && bytes.data) {
        status = tokenizer_create(bytes.data, bytes.count, loaded, &cause);
        if (status != FERRY_OK)
            fail_write(error, status, "%s: %s", path ? path : "the bundle's tokenizer",
                       cause.message);
    }
    free(bytes.data);
    return status;
}
