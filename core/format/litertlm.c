/* A .litertlm: the magic, three version numbers, where the header ends, and the header, which is a
 * FlatBuffer that lists the sections. */
#include "base/error.h"
#include "format/bundle.h"
#include "format/flat_reader.h"

#include <string.h>

enum { MAJOR_VERSION = 1, VERSION_AT = 8, HEADER_END_AT = 24, HEADER_AT = 32 };
enum { MOST_HEADER_BYTES = 1 << 20, MOST_ITEMS = 256 };
enum { ROOT_SECTIONS = 1, SECTIONS_OBJECTS = 0 };
enum { SECTION_ITEMS, SECTION_BEGIN, SECTION_END, SECTION_TYPE };
enum { ITEM_KEY, ITEM_VALUE_TYPE, ITEM_VALUE };
enum { VALUE_IS_STRING = 9, STRING_VALUE = 0 };

bool is_litertlm(const uint8_t *data, size_t bytes) {
    return bytes >= strlen(LITERTLM_MAGIC) &&
           memcmp(data, LITERTLM_MAGIC, strlen(LITERTLM_MAGIC)) == 0;
}

static const char *model_type(flat_table section) {
    flat_vector items = flat_tables(section, SECTION_ITEMS);
    for (int32_t i = 0; i < items.count && i < MOST_ITEMS; i++) {
        flat_table item = flat_element_table(items, i);
        if (flat_unsigned(item, ITEM_VALUE_TYPE, 1) == VALUE_IS_STRING &&
            strcmp(flat_text(item, ITEM_KEY), "model_type") == 0)
            return flat_text(flat_child(item, ITEM_VALUE), STRING_VALUE);
    }
    return "";
}

static ferry_status read_section(model_bundle *bundle, int32_t index, flat_table table,
                                 ferry_error *error) {
    uint64_t begin = flat_unsigned(table, SECTION_BEGIN, 8);
    uint64_t end = flat_unsigned(table, SECTION_END, 8);
    ferry_section section = {sizeof section,
                             (ferry_section_kind)flat_unsigned(table, SECTION_TYPE, 1),
                             model_type(table), (size_t)(end - begin)};
    if (table.buffer->corrupt || begin < bundle->header_bytes || begin > end)
        return FAIL(error, FERRY_BAD_MODEL, "the header's entry for section %d is corrupt", index);
    if (end > bundle->file.bytes)
        return FAIL(error, FERRY_BAD_MODEL,
                    "the file is truncated: it has %zu bytes, but section %d ends at %llu",
                    bundle->file.bytes, index, (unsigned long long)end);
    bundle->sections[index] = (bundle_section){section, (const uint8_t *)bundle->file.data + begin,
                                               HEADER_AT + flat_field(table, SECTION_BEGIN, 8),
                                               HEADER_AT + flat_field(table, SECTION_END, 8)};
    return FERRY_OK;
}

ferry_status litertlm_read(ferry_model *model, const uint8_t *data, size_t bytes,
                           ferry_error *error) {
    uint32_t version = 0;
    uint64_t header_end = 0;
    if (bytes < HEADER_AT)
        return FAIL(error, FERRY_BAD_MODEL, "the file is truncated: it has only %zu bytes", bytes);
    memcpy(&version, data + VERSION_AT, sizeof version);
    memcpy(&header_end, data + HEADER_END_AT, sizeof header_end);
    if (version != MAJOR_VERSION)
        return FAIL(error, FERRY_UNSUPPORTED, "Ferry does not read version %u of .litertlm",
                    version);
    if (header_end < HEADER_AT || header_end > bytes || header_end > MOST_HEADER_BYTES)
        return FAIL(error, FERRY_BAD_MODEL,
                    "the file is truncated or corrupt: its header ends at %llu of %zu bytes",
                    (unsigned long long)header_end, bytes);
    /* The names point into this copy, which cannot change. */
    size_t header_bytes = (size_t)header_end - HEADER_AT;
    flat_buffer header = {pool_copy(&model->memory, data + HEADER_AT, header_bytes), header_bytes};
    if (!header.data)
        return FAIL_NO_MEMORY(error);
    flat_vector tables =
        flat_tables(flat_child(flat_root(&header), ROOT_SECTIONS), SECTIONS_OBJECTS);
    if (header.corrupt)
        return FAIL(error, FERRY_BAD_MODEL, "the header is corrupt");
    model_bundle *bundle = NULL;
    FERRY_TRY(bundle_begin(model, (file_piece){data, bytes}, tables.count, &bundle, error));
    bundle->header_bytes = (size_t)header_end;
    for (int32_t i = 0; i < tables.count; i++)
        FERRY_TRY(read_section(bundle, i, flat_element_table(tables, i), error));
    return bundle_finish(model, bundle, "litertlm", error);
}
