/* Reading the bytes of sections and files. */
#include "about/about.h"
#include "basics/fail.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

int32_t section_find(const ferry_model *model, ferry_section_kind kind, const char *name) {
    for (int32_t i = 0; i < ferry_model_section_count(model); i++) {
        const ferry_section *section = ferry_model_section(model, i);
        if (section->kind == kind && (!name || strcasecmp(section->name, name) == 0))
            return i;
    }
    return -1;
}

ferry_status section_load(const ferry_model *model, int32_t index, size_t most_bytes,
                          byte_list *bytes, ferry_error *error) {
    size_t count = ferry_model_section(model, index)->bytes;
    if (count > most_bytes)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "section %d of the bundle has %zu bytes, past the limit of %zu", index,
                         count, most_bytes);
    if (!LIST_RESERVE(bytes, count + 1))
        return TEXT_NO_MEMORY(error);
    FERRY_TRY(ferry_model_read_section(model, index, bytes->data + bytes->count, count, error));
    bytes->count += count;
    return FERRY_OK;
}

ferry_status file_load_whole(const char *path, size_t most_bytes, byte_list *bytes,
                             ferry_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return TEXT_FAIL(error, FERRY_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    ferry_status status = FERRY_OK;
    while (status == FERRY_OK && !feof(file)) {
        char piece[1 << 14];
        size_t count = fread(piece, 1, sizeof piece, file);
        if (ferror(file))
            status = TEXT_FAIL(error, FERRY_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
        else if (bytes->count + count > most_bytes)
            status = TEXT_FAIL(error, FERRY_OVER_LIMIT, "%s is larger than the limit of %zu bytes",
                               path, most_bytes);
        else if (!byte_list_append(bytes, piece, count))
            status = TEXT_NO_MEMORY(error);
    }
    fclose(file);
    return status;
}
