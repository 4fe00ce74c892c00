#include "base/text.h"

#include <string.h>
#include <strings.h>

static bool is_one_of(char letter, const char *letters) {
    return letter && strchr(letters, letter);
}

static span trim(span text) {
    static const char spaces[] = " \t\r\n";
    while (text.length && is_one_of(text.start[0], spaces))
        text.start++, text.length--;
    while (text.length && is_one_of(text.start[text.length - 1], spaces))
        text.length--;
    return text;
}

span span_of(const char *text) {
    span whole = trim((span){text ? text : "", text ? strlen(text) : 0});
    bool quoted = whole.length >= 2 && is_one_of(whole.start[0], "\"'") &&
                  whole.start[whole.length - 1] == whole.start[0];
    return quoted ? trim((span){whole.start + 1, whole.length - 2}) : whole;
}

bool span_split(span text, const char *separators, span *before, span *after) {
    for (size_t i = 0; i < text.length; i++) {
        if (is_one_of(text.start[i], separators)) {
            *before = trim((span){text.start, i});
            *after = trim((span){text.start + i + 1, text.length - i - 1});
            return true;
        }
    }
    return false;
}

bool span_next(span *rest, const char *separators, span *item) {
    while (rest->length) {
        if (!span_split(*rest, separators, item, rest)) {
            *item = trim(*rest);
            rest->length = 0;
        }
        if (item->length)
            return true;
    }
    return false;
}

bool span_is(span text, const char *word) {
    return strlen(word) == text.length && strncasecmp(text.start, word, text.length) == 0;
}

bool span_to_integer(span text, int32_t *value) {
    size_t first = text.length && is_one_of(text.start[0], "+-") ? 1 : 0;
    int64_t magnitude = 0;
    for (size_t i = first; i < text.length; i++) {
        if (text.start[i] < '0' || text.start[i] > '9')
            return false;
        magnitude = magnitude * 10 + (text.start[i] - '0');
        if (magnitude > INT32_MAX)
            return false;
    }
    if (first == text.length)
        return false;
    *value = (int32_t)(text.start[0] == '-' ? -magnitude : magnitude);
    return true;
}
