#include "format/external.h"

#include "base/error.h"
#include "format/schema.h"
#include "format/sources.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 1024 };

typedef struct external_id {
    uint32_t id;
    int32_t place;
    uint64_t range[3]; /* its group, offset and length */
} external_id;

static int by_range(const void *a, const void *b) {
    return memcmp(((const external_id *)a)->range, ((const external_id *)b)->range,
                  sizeof((external_id){0}.range));
}

static int by_id(const void *a, const void *b) {
    uint32_t first = ((const external_id *)a)->id, second = ((const external_id *)b)->id;
    return (first > second) - (first < second);
}

bool external_list(external_buffers *self, flat_buffer *file, pool *memory) {
    *self = (external_buffers){0};
    if (!flat_has_identifier(file, TFLITE_IDENTIFIER))
        return true;
    self->groups = flat_tables(flat_root(file), MODEL_EXTERNAL_GROUPS);
    self->tables = flat_tables(flat_root(file), MODEL_EXTERNAL_BUFFERS);
    if (self->tables.count == 0)
        return true;
    self->ids = POOL_NEW(memory, external_id, self->tables.count);
    self->files = POOL_NEW(memory, file_piece, MOST_FILES);
    if (!self->ids || !self->files)
        return false;
    for (int32_t i = 0; i < self->tables.count; i++) {
        flat_table table = flat_element_table(self->tables, i);
        self->ids[i] = (external_id){(uint32_t)flat_int32(table, EXTERNAL_ID),
                                     i,
                                     {flat_unsigned(table, EXTERNAL_GROUP, sizeof(uint32_t)),
                                      flat_unsigned(table, EXTERNAL_OFFSET, sizeof(uint64_t)),
                                      flat_unsigned(table, EXTERNAL_LENGTH, sizeof(uint64_t))}};
    }
    /* Each signature may have its own id for the same bytes. */
    qsort(self->ids, (size_t)self->tables.count, sizeof *self->ids, by_range);
    for (external_id *next = self->ids + 1; next < self->ids + self->tables.count; next++)
        if (by_range(next, next - 1) == 0)
            next->place = next[-1].place;
    qsort(self->ids, (size_t)self->tables.count, sizeof *self->ids, by_id);
    return true;
}

int32_t external_find(const external_buffers *self, uint32_t id) {
    const external_id *found = self->ids ? bsearch(&(external_id){id}, self->ids,
                                                   (size_t)self->tables.count, sizeof *found, by_id)
                                         : NULL;
    return found ? found->place : -1;
}

ferry_status external_find_folder(external_buffers *self, ferry_model *model, const void *data,
                                  ferry_error *error) {
    for (int32_t i = 0; i < model->mappings.count; i++) {
        const char *path = model->mappings.items[i].name, *slash = strrchr(path, '/');
        char real[PATH_MAX];
        /* The name of a descriptor need not be a path. */
        if (model->mappings.items[i].file.data != data || !realpath(path, real))
            continue;
        const char *given =
            slash ? pool_text(&model->memory, path, (size_t)(slash + 1 - path)) : ".";
        if (given && !realpath(given, real))
            return FAIL(error, FERRY_IO_ERROR, "cannot read its folder: %s", strerror(errno));
        self->folder = given ? pool_format(&model->memory, "%s%s", real, real[1] ? "/" : "") : NULL;
        return self->folder ? FERRY_OK : FAIL_NO_MEMORY(error);
    }
    return FERRY_OK;
}

static ferry_status map_group(const char *folder, const char *name, ferry_model *model,
                              file_piece *file, ferry_error *error) {
    const char *path = pool_format(&model->memory, "%s%s", folder, name);
    if (!path)
        return FAIL_NO_MEMORY(error);
    char real[PATH_MAX];
    bool leaves = name_leaves_folder(name);
    if (!leaves && !realpath(path, real))
        return FAIL(error, FERRY_IO_ERROR, "its values are in %.500s, which cannot be read: %s",
                    path, strerror(errno));
    if (leaves || strncmp(real, folder, strlen(folder)) != 0)
        return FAIL(error, FERRY_BAD_MODEL,
                    "its values are in \"%.200s\", which leads out of the model's folder", name);
    struct stat status;
    if (stat(real, &status) == 0)
        FERRY_TRY(sources_add(model, &status, false, error));
    file_mapping mapping;
    FERRY_TRY(file_map(real, &mapping, error));
    *file = (file_piece){mapping.data, mapping.bytes};
    return model_keep_mapping(model, mapping, real, error);
}

ferry_status external_read(external_buffers *self, ferry_model *model, int32_t place,
                           file_piece *stored, size_t *mapped_bytes, ferry_error *error) {
    flat_table table = flat_element_table(self->tables, place);
    int32_t group = flat_int32(table, EXTERNAL_GROUP);
    if (group < 0 || group >= self->groups.count)
        return FAIL(error, FERRY_BAD_MODEL, "its values are in file %d, but the model names %d",
                    group, self->groups.count);
    if (group >= MOST_FILES)
        return FAIL(error, FERRY_OVER_LIMIT, "the model passes the limit of %d files of weights",
                    MOST_FILES);
    /* A copy, since the model's own file may change. */
    char name[PATH_MAX] = "";
    flat_vector text = flat_list(flat_element_table(self->groups, group), GROUP_NAME, 1);
    if (text.count > 0 && text.count < PATH_MAX)
        memcpy(name, flat_elements(text), (size_t)text.count);
    const char *packing = flat_text(table, EXTERNAL_PACKING);
    if (*packing && strncmp(packing, "unpacked", sizeof "unpacked") != 0)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "its external values have a packing that Ferry does not know");
    bool is_bundled = self->bundled.data && strcmp(name, "tflite_weights") == 0;
    if (!self->folder && !is_bundled)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "its values are in the file \"%.60s\" beside the model: open the model by its "
                    "path, and not from memory or an archive",
                    name);
    file_piece *file = &self->files[group];
    if (!file->data) {
        if (is_bundled)
            *file = self->bundled;
        else
            FERRY_TRY(map_group(self->folder, name, model, file, error));
        *mapped_bytes = file->bytes;
    }
    uint64_t offset = flat_unsigned(table, EXTERNAL_OFFSET, sizeof offset);
    uint64_t bytes = flat_unsigned(table, EXTERNAL_LENGTH, sizeof bytes);
    if (offset > file->bytes || bytes > file->bytes - offset)
        return FAIL(error, FERRY_BAD_MODEL,
                    "its values lie past the end of \"%.200s\", which may be truncated", name);
    *stored = (file_piece){(const char *)file->data + offset, (size_t)bytes};
    return FERRY_OK;
}
