#include "basics/utf8.h"

#include <utf8proc.h>

size_t utf8_read_wide(const char *text, size_t bytes, int32_t *code) {
    const uint8_t *at = (const uint8_t *)text;
    const utf8proc_ssize_t length = utf8proc_iterate(at, bytes < 4 ? (int)bytes : 4, code);
    if (length > 0)
        return (size_t)length;
    /* utf8proc does not say how much could have begun a character, so try to finish each start. */
    size_t begun = 0;
    uint8_t trial[4] = {0, at[0] == 0xE0 || at[0] == 0xF0 ? 0xA0 : 0x80, 0x80, 0x80};
    for (; begun < bytes && begun < 3; begun++) {
        trial[begun] = at[begun];
        if (utf8proc_iterate(trial, 4, code) <= 0)
            break;
    }
    *code = begun == bytes ? UTF8_UNFINISHED : UTF8_INVALID;
    return begun ? begun : 1;
}

size_t utf8_valid_bytes(const char *text, size_t bytes) {
    size_t at = 0;
    while (at < bytes) {
        int32_t code;
        const size_t length = utf8_read(text + at, bytes - at, &code);
        if (code < 0)
            break;
        at += length;
    }
    return at;
}

bool unicode_is_space(int32_t code) {
    if (code <= 0x85)
        return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

size_t utf8_after_spaces(const char *text, size_t start, size_t end) {
    for (size_t length; start < end; start += length) {
        int32_t code;
        length = utf8_read(text + start, end - start, &code);
        if (!unicode_is_space(code))
            break;
    }
    return start;
}

size_t utf8_before_spaces(const char *text, size_t start, size_t end) {
    while (end > start && utf8_after_spaces(text, utf8_before(text, end), end) == end)
        end = utf8_before(text, end);
    return end;
}

size_t utf8_count(const char *text, size_t bytes) {
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += ((unsigned char)text[i] & 0xC0U) != 0x80;
    return count;
}
