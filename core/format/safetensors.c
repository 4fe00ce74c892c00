#include "format/safetensors.h"

#include "base/draft.h"
#include "base/error.h"
#include "base/half.h"

#include <string.h>

#if FERRY_HAS_JANSSON
#include <jansson.h>

enum { MOST_HEADER_BYTES = 16 << 20 };

static bool read_shape(const json_t *list, size_t most_elements, ferry_shape *shape) {
    if (!json_is_array(list) || json_array_size(list) > FERRY_MAX_RANK)
        return false;
    shape->rank = (int32_t)json_array_size(list);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        json_int_t length = json_integer_value(json_array_get(list, (size_t)axis));
        if (length < 1 || length > INT32_MAX || (uint64_t)length > most_elements)
            return false;
        most_elements /= (size_t)length;
        shape->dims[axis] = (int32_t)length;
    }
    return true;
}

static void widen(const char *type, const uint8_t *from, size_t count, float *values) {
    bool is_half = strcmp(type, "F16") == 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = 0;
        memcpy(&bits, from + 2 * i, sizeof bits);
        values[i] =
            is_half ? half_to_float(bits) : (float_bits){.bits = (uint32_t)bits << 16U}.real;
    }
}

/* `unread` keeps arrays that overlap from taking more memory than the file could hold. */
static ferry_status read_array(json_t *entry, file_piece data, size_t *unread, pool *memory,
                               named_array *array, ferry_error *error) {
    const char *type = NULL;
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(entry, "{ss so s[II]}", "dtype", &type, "shape", &shape, "data_offsets", &begin,
                    &end) != 0)
        return FAIL(error, FERRY_BAD_DATA, "it lacks a type, a shape or a place");
    size_t width = strcmp(type, "F32") == 0 ? 4 : 2;
    if (width == 2 && strcmp(type, "F16") != 0 && strcmp(type, "BF16") != 0)
        return FAIL(error, FERRY_UNSUPPORTED, "it is %.20s, not F32, F16 or BF16", type);
    if (begin < 0 || end < begin || (uint64_t)end > data.bytes || (size_t)(end - begin) > *unread)
        return FAIL(error, FERRY_BAD_DATA, "it lies outside the file, which may be cut short");
    size_t bytes = (size_t)(end - begin), count = bytes / width;
    if (!read_shape(shape, count, &array->shape) ||
        ferry_shape_elements(&array->shape) * width != bytes)
        return FAIL(error, FERRY_BAD_DATA, "its shape does not fit its size");
    *unread -= bytes;
    float *values = POOL_NEW(memory, float, count);
    if (!values)
        return FAIL_NO_MEMORY(error);
    if (width == 4)
        memcpy(values, (const uint8_t *)data.data + begin, bytes);
    else
        widen(type, (const uint8_t *)data.data + begin, count, values);
    array->values = values;
    return FERRY_OK;
}

static ferry_status read_entries(json_t *header, file_piece data, pool *memory, array_file *file,
                                 ferry_error *error) {
    const char *config =
        json_string_value(json_object_get(json_object_get(header, "__metadata__"), "config"));
    if (config && !(file->config = pool_format(memory, "%s", config)))
        return FAIL_NO_MEMORY(error);
    size_t unread = data.bytes;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        named_array array = {pool_format(memory, "%s", name)};
        ferry_status status = read_array(entry, data, &unread, memory, &array, error);
        if (status != FERRY_OK) {
            error_prefix(error, "\"%.200s\": ", name);
            return status;
        }
        if (!array.name || !LIST_PUSH(memory, file->arrays, array))
            return FAIL_NO_MEMORY(error);
    }
    return FERRY_OK;
}

ferry_status safetensors_read(file_piece bytes, pool *memory, array_file *file,
                              ferry_error *error) {
    const char *start = bytes.data;
    uint64_t length = 0;
    *file = (array_file){0};
    if (bytes.bytes <= sizeof length || start[sizeof length] != '{')
        return FAIL(error, FERRY_BAD_DATA, "it is not a safetensors file");
    memcpy(&length, start, sizeof length);
    if (length > MOST_HEADER_BYTES)
        return FAIL(error, FERRY_OVER_LIMIT, "its header passes the limit of 16 MiB");
    if (length > bytes.bytes - sizeof length)
        return FAIL(error, FERRY_BAD_DATA, "it is cut short");
    json_error_t fault;
    json_t *header =
        json_loadb(start + sizeof length, (size_t)length, JSON_REJECT_DUPLICATES, &fault);
    if (!header)
        return FAIL(error, FERRY_BAD_DATA, "its header is damaged: %s", fault.text);
    size_t front = sizeof length + (size_t)length;
    ferry_status status =
        read_entries(header, (file_piece){start + front, bytes.bytes - front}, memory, file, error);
    json_decref(header);
    return status;
}

static size_t array_bytes(const named_array *array) {
    return ferry_shape_elements(&array->shape) * sizeof(float);
}

/* NULL without memory. */
static char *header_text(const array_file *file) {
    json_t *header =
        json_pack("{s{ss ss*}}", "__metadata__", "format", "pt", "config", file->config);
    json_int_t offset = 0;
    int failed = 0;
    for (int32_t i = 0; i < file->arrays.count; i++) {
        const named_array *array = &file->arrays.items[i];
        json_t *shape = json_array();
        for (int32_t axis = 0; axis < array->shape.rank; axis++)
            failed |= json_array_append_new(shape, json_integer(array->shape.dims[axis]));
        json_int_t end = offset + (json_int_t)array_bytes(array);
        failed |= json_object_set_new(header, array->name,
                                      json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape,
                                                "data_offsets", offset, end));
        offset = end;
    }
    char *text = failed ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

ferry_status safetensors_write(const array_file *file, const char *path, ferry_error *error) {
    draft out;
    FERRY_TRY(draft_open(&out, path, error));
    char *header = header_text(file);
    if (!header)
        return draft_finish(&out, FAIL_NO_MEMORY(error), error);
    size_t used = strlen(header);
    uint64_t length = align_up(used, sizeof length);
    draft_append(&out, &length, sizeof length);
    draft_append(&out, header, used);
    draft_append(&out, "       ", (size_t)length - used);
    free(header);
    for (int32_t i = 0; i < file->arrays.count; i++)
        draft_append(&out, file->arrays.items[i].values, array_bytes(&file->arrays.items[i]));
    return draft_finish(&out, FERRY_OK, error);
}
#endif
