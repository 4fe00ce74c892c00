#include "data/strings.h"

#include "data/array.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static char *make_room(string_array *made, size_t count, size_t bytes) {
    made->items = allocate(count + bytes / sizeof(ferry_string) + 1, sizeof(ferry_string));
    return (char *)(made->items + count);
}

/* A line keeps its spaces. Blank lines at the end do not count. */
static ferry_status parse_lines(const char *text, size_t bytes, string_array *parsed,
                                ferry_error *error) {
    if (bytes && memchr(text, '\0', bytes))
        return FAIL(
            error, FERRY_BAD_DATA,
            "it is UTF-16 or not text; give a .npy file, or UTF-8 with a string on each line");
    size_t start = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0, most = 1;
    while (bytes > start && (text[bytes - 1] == '\n' || text[bytes - 1] == '\r'))
        bytes--;
    for (size_t at = start; at < bytes; at++)
        most += text[at] == '\n' || text[at] == '\r';
    if (most > FERRY_MAX_ELEMENTS)
        return FAIL(error, FERRY_OVER_LIMIT, "it has more than %d lines", FERRY_MAX_ELEMENTS);
    char *copy = make_room(parsed, most, bytes);
    if (bytes)
        memcpy(copy, text, bytes);
    int32_t count = 0;
    for (size_t at = start; at <= bytes && (size_t)count < most; at++)
        if (at == bytes || copy[at] == '\n' || copy[at] == '\r') {
            parsed->items[count++] = (ferry_string){copy + start, at - start};
            at += at + 1 < bytes && copy[at] == '\r' && copy[at + 1] == '\n';
            start = at + 1;
        }
    parsed->shape = (ferry_shape){1, {count}};
    parsed->is_text = true;
    return FERRY_OK;
}

/* NumPy pads a string with zeros, and keeps a str as UTF-32, which is never shorter than UTF-8. */
static bool unpack_strings(const array *source, iconv_t converter, string_array *parsed) {
    size_t count = ferry_shape_elements(&source->shape);
    char *text = make_room(parsed, count, source->data_bytes);
    for (size_t i = 0; i < count; i++) {
        size_t left = source->string_bytes, room = left;
        char *from = (char *)source->data + array_position(source, i) * left, *end = text;
        if (!source->is_unicode)
            end = (char *)memcpy(text, from, left) + left;
        else if (iconv(converter, &from, &left, &end, &room) == (size_t)-1)
            return false;
        while (end > text && end[-1] == '\0')
            end--;
        parsed->items[i] = (ferry_string){text, (size_t)(end - text)};
        text = end;
    }
    return true;
}

ferry_status strings_parse(const uint8_t *bytes, size_t count, string_array *parsed,
                           ferry_error *error) {
    *parsed = (string_array){0};
    if (!looks_like_npy(bytes, count))
        return parse_lines((const char *)bytes, count, parsed, error);
    array source;
    FERRY_TRY(npy_parse_string_header(bytes, count, &source, error));
    FERRY_TRY(array_take_data(bytes, count, &source, error));
    parsed->shape = source.shape;
    iconv_t converter = iconv_open("UTF-8", source.is_big_endian ? "UTF-32BE" : "UTF-32LE");
    if ((intptr_t)converter == -1)
        return FAIL(error, FERRY_UNSUPPORTED, "cannot convert UTF-32: %s", strerror(errno));
    bool is_valid = unpack_strings(&source, converter, parsed);
    iconv_close(converter);
    return is_valid ? FERRY_OK : FAIL(error, FERRY_BAD_DATA, "its strings are not valid Unicode");
}
