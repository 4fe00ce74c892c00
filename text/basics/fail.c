#include "basics/fail.h"

#include "basics/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Messages quote text from files, whose control characters and stray bytes become \xNN. */
void fail_write(ferry_error *error, ferry_status status, const char *format, ...) {
    if (!error)
        return;
    char text[sizeof error->message] = "";
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);

    size_t used = 0;
    const size_t bytes = strlen(text);
    for (size_t at = 0; at < bytes && used + sizeof "\\xNN" <= sizeof error->message;) {
        int32_t code;
        const size_t length = utf8_read(text + at, bytes - at, &code);
        if (code < ' ' || code == 0x7F) {
            used += (size_t)sprintf(error->message + used, "\\x%02x", (unsigned char)text[at++]);
        } else {
            memcpy(error->message + used, text + at, length);
            used += length;
            at += length;
        }
    }
    error->message[used] = '\0';
    error->status = status;
}
