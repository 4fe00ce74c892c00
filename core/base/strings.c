#include "base/strings.h"

#include <string.h>

int string_compare(ferry_string a, ferry_string b) {
    size_t shared = a.bytes < b.bytes ? a.bytes : b.bytes;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.bytes > b.bytes) - (a.bytes < b.bytes);
}

size_t strings_bytes(const ferry_string *strings, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(bytes, strings[i].bytes, &bytes))
            return SIZE_MAX;
    return bytes;
}

void strings_move(ferry_string *strings, size_t count, char *text) {
    for (size_t i = 0; i < count; text += strings[i++].bytes) {
        if (strings[i].bytes)
            memcpy(text, strings[i].data, strings[i].bytes);
        strings[i].data = text;
    }
}

ferry_string *strings_copy(pool *memory, const ferry_string *strings, size_t count) {
    ferry_string *copy = pool_copy(memory, strings, count * sizeof *strings);
    char *text = copy ? POOL_NEW(memory, char, strings_bytes(strings, count)) : NULL;
    if (text)
        strings_move(copy, count, text);
    return text ? copy : NULL;
}
