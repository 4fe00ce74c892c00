#include "format/string_buffer.h"

#include "base/error.h"
#include "base/strings.h"

#include <string.h>

ferry_status string_buffer_read(pool *memory, const void *stored, size_t bytes,
                                ferry_tensor *tensor, ferry_error *error) {
    size_t count = ferry_tensor_elements(tensor);
    if (count > 0 && bytes / sizeof(uint32_t) < count + 2)
        return FAIL(error, FERRY_BAD_MODEL, "its %zu strings do not fit into %zu bytes", count,
                    bytes);
    ferry_string *strings = POOL_NEW(memory, ferry_string, count);
    const uint32_t *header = pool_copy(memory, stored, bytes);
    if (!strings || !header)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        uint32_t begin = header[i + 1], end = header[i + 2];
        if (header[0] != count || begin > end || end > bytes)
            return FAIL(error, FERRY_BAD_MODEL, "its buffer does not hold %zu strings", count);
        strings[i] = (ferry_string){(const char *)header + begin, end - begin};
    }
    tensor->data = strings;
    return FERRY_OK;
}

void *string_buffer_make(pool *memory, const ferry_tensor *tensor, size_t *bytes) {
    const ferry_string *strings = tensor->data;
    size_t count = ferry_tensor_elements(tensor), text_bytes = strings_bytes(strings, count);
    uint64_t at = ((uint64_t)count + 2) * sizeof(uint32_t);
    if (text_bytes > INT32_MAX || at + text_bytes > INT32_MAX)
        return NULL;
    *bytes = (size_t)at + text_bytes;
    uint32_t *header = pool_aligned(memory, *bytes);
    if (!header)
        return NULL;
    header[0] = (uint32_t)count;
    for (size_t i = 0; i < count; at += strings[i++].bytes) {
        header[i + 1] = (uint32_t)at;
        if (strings[i].bytes)
            memcpy((char *)header + at, strings[i].data, strings[i].bytes);
    }
    header[count + 1] = (uint32_t)at;
    return header;
}
