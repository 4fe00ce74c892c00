/* Writing a failure's message. `error` may always be NULL. */
#ifndef FERRY_BASE_ERROR_H
#define FERRY_BASE_ERROR_H

#include "ferry/types.h"

#include <stdarg.h>

void error_write(ferry_error *error, ferry_status status, const char *format, ...)
    FERRY_PRINTF(3, 4);
void error_write_list(ferry_error *error, ferry_status status, const char *format, va_list list);
/* Puts context, such as the file or the operator, in front of the message. */
void error_prefix(ferry_error *error, const char *format, ...) FERRY_PRINTF(2, 3);
void error_append(ferry_error *error, const char *format, ...) FERRY_PRINTF(2, 3);

/* Gives `status`, and unless that is FERRY_OK, copies the message of `cause`. */
static inline ferry_status error_pass(ferry_status status, const ferry_error *cause,
                                      ferry_error *error) {
    if (status != FERRY_OK)
        error_write(error, status, "%s", cause->message);
    return status;
}

/* Macros, so that static analysis sees which status is returned. */
#define FAIL(error, status, ...) (error_write(error, status, __VA_ARGS__), status)
#define FAIL_NO_MEMORY(error) FAIL(error, FERRY_NO_MEMORY, "out of memory")

/* "[1, 224, 224, 3]", for messages: printf("%s", shape_text(&shape).text). */
typedef struct shape_string {
    char text[FERRY_MAX_RANK * 13 + 3];
} shape_string;
shape_string shape_text(const ferry_shape *shape);

#endif
