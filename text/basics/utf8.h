/* Walking through UTF-8. */
#ifndef FERRY_TEXT_BASICS_UTF8_H
#define FERRY_TEXT_BASICS_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"
enum { UTF8_INVALID = -1, UTF8_UNFINISHED = -2 };

size_t utf8_read_wide(const char *text, size_t bytes, int32_t *code);

/* Reads one character from at least one byte, and returns its length. Where there is none, `code`
 * is negative and the length is of the bytes that one U+FFFD stands for. */
static inline size_t utf8_read(const char *text, size_t bytes, int32_t *code) {
    *code = (unsigned char)*text;
    return *code < 0x80 ? 1 : utf8_read_wide(text, bytes, code);
}

/* In valid text: where the character that ends at `end` starts. */
static inline size_t utf8_before(const char *text, size_t end) {
    while (--end && ((unsigned char)text[end] & 0xC0U) == 0x80) {
    }
    return end;
}

/* How many characters valid text has. */
size_t utf8_count(const char *text, size_t bytes);

/* The length of the longest start of the text that is valid. */
size_t utf8_valid_bytes(const char *text, size_t bytes);

/* Unicode's White_Space. */
bool unicode_is_space(int32_t code);
/* In valid text between `start` and `end`: where the white space at either side stops. */
size_t utf8_after_spaces(const char *text, size_t start, size_t end);
size_t utf8_before_spaces(const char *text, size_t start, size_t end);

#endif
