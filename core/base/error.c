#include "base/error.h"

#include <stdio.h>
#include <string.h>

static void append_list(ferry_error *error, const char *format, va_list list) {
    size_t used = strlen(error->message);
    size_t room = sizeof error->message - used;
    if ((size_t)vsnprintf(error->message + used, room, format, list) >= room)
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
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
