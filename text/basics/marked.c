#include "basics/marked.h"

#include "basics/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

bool marked_append(marked_text *text, const char *data, size_t bytes, int marks) {
    if (!LIST_RESERVE(&text->marks, bytes) || !byte_list_append(&text->bytes, data, bytes))
        return false;
    memset(text->marks.data + text->marks.count, marks, bytes);
    text->marks.count += bytes;
    return true;
}

bool marked_append_view(marked_text *text, marked_view view) {
    if (!marked_append(text, view.data, view.count, 0))
        return false;
    memcpy(text->marks.data + text->marks.count - view.count, view.marks, view.count);
    return true;
}

bool marked_append_code(marked_text *text, int32_t code, int marks) {
    uint8_t bytes[4];
    const size_t length = (size_t)utf8proc_encode_char(code, bytes);
    return marked_append(text, (const char *)bytes, length, marks);
}

bool marked_append_valid(marked_text *text, marked_view view) {
    for (;;) {
        const size_t valid = utf8_valid_bytes(view.data, view.count);
        if (!marked_append_view(text, marked_part(view, 0, valid)))
            return false;
        if (valid == view.count)
            return true;
        int32_t code;
        const size_t end = valid + utf8_read(view.data + valid, view.count - valid, &code);
        if (!marked_append(text, UTF8_REPLACEMENT, 3, marks_between(view, valid, end)))
            return false;
        view = marked_part(view, end, view.count);
    }
}

void marked_release(marked_text *text) {
    free(text->bytes.data);
    free(text->marks.data);
    *text = (marked_text){0};
}
