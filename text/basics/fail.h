/* Error messages of the text library. */
#ifndef FERRY_TEXT_BASICS_FAIL_H
#define FERRY_TEXT_BASICS_FAIL_H

#include "ferry/types.h"

__attribute__((format(printf, 3, 4))) void fail_write(ferry_error *error, ferry_status status,
                                                      const char *format, ...);

/* Macros, so that static analysis sees which status is returned. */
#define TEXT_FAIL(error, status, ...) (fail_write(error, status, __VA_ARGS__), status)
#define TEXT_NO_MEMORY(error) TEXT_FAIL(error, FERRY_NO_MEMORY, "out of memory")

#endif
