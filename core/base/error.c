#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* Messages quote names from files, whose control characters are written as \xNN. */
static void append_list(ferry_error *error, const char *format, va_list list) {
    char text[sizeof error->message];
    if (vsnprintf(text, sizeof text, format, list) < 0)
        return;
    char *end = error->message + strlen(error->message);
    char *last = error->message + sizeof error->message - sizeof "...";
    for (const char *at = text; *at; at++) {
        unsigned char letter = (unsigned char)*at;
        bool is_control = letter < ' ' || letter == 0x7F;
        if (last - end < (is_control ? 4 : 1)) {
            memcpy(end < last ? end : last, "...", sizeof "...");
            return;
        }
        if (is_control)
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", letter);
        else
            *end++ = *at;
    }
    *end = '\0';
}

void error_write_list(ferry_error *error, ferry_status status, const char *format, va_list list) {
    if (!error)
        return;
    error->status = status;
    error->message[0] = '\0';
    append_list(error, format, list);
}

void error_write(ferry_error *error, ferry_status status, const char *format, ...) {
    va_list list;
    va_start(list, format);
    error_write_list(error, status, format, list);
    va_end(list);
}

void error_append(ferry_error *error, const char *format, ...) {
    if (!error)
        return;
    va_list list;
    va_start(list, format);
    append_list(error, format, list);
    va_end(list);
}

void error_prefix(ferry_error *error, const char *format, ...) {
    if (!error)
        return;
    ferry_error cause = *error;
    va_list list;
    va_start(list, format);
    error_write_list(error, cause.status, format, list);
    va_end(list);
    error_append(error, "%s", cause.message);
}

shape_string shape_text(const ferry_shape *shape) {
    shape_string result = {"["};
    size_t used = 1;
    for (int32_t axis = 0; axis < shape->rank && axis < FERRY_MAX_RANK; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%d",
                                 axis ? ", " : "", shape->dims[axis]);
    result.text[used] = ']';
    return result;
}
