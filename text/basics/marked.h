/* Text that knows where each of its bytes came from, so that what people type stays text. */
#ifndef FERRY_TEXT_BASICS_MARKED_H
#define FERRY_TEXT_BASICS_MARKED_H

#include "basics/lists.h"

enum {
    MARK_TYPED = 1,     /* from a message: never part of a control token */
    MARK_ASSISTANT = 2, /* from an assistant's message: likewise, but for tags such as <think> */
    MARK_TURN = 4,      /* in an assistant's turn, as training sees it */
};

/* Borrowed bytes, each with its marks. */
typedef struct marked_view {
    const char *data;
    const char *marks;
    size_t count;
} marked_view;

/* Starts as {0}. The functions that add to it return false when memory runs out. */
typedef struct marked_text {
    byte_list bytes, marks;
} marked_text;

bool marked_append(marked_text *text, const char *data, size_t bytes, int marks);
bool marked_append_view(marked_text *text, marked_view view);
bool marked_append_code(marked_text *text, int32_t code, int marks);
/* Adds U+FFFD for what is not UTF-8. */
bool marked_append_valid(marked_text *text, marked_view view);
void marked_release(marked_text *text);

static inline void marked_clear(marked_text *text) {
    text->bytes.count = text->marks.count = 0;
}

static inline marked_view marked_all(const marked_text *text) {
    return text->bytes.count ? (marked_view){text->bytes.data, text->marks.data, text->bytes.count}
                             : (marked_view){"", "", 0};
}

static inline marked_view marked_part(marked_view view, size_t start, size_t end) {
    return (marked_view){view.data + start, view.marks + start, end - start};
}

/* Every mark that one of these bytes has. */
static inline int marks_between(marked_view view, size_t start, size_t end) {
    unsigned marks = 0;
    for (size_t i = start; i < end; i++)
        marks |= (unsigned char)view.marks[i];
    return (int)marks;
}

#endif
