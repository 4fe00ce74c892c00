#include "text/format.h"

#include "support.h"

#include <stdarg.h>
#include <string.h>

phrase dims_text(const ferry_shape *shape) {
    phrase result = {"["};
    char *end = result.text + 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        end += sprintf(end, "%s%d", axis ? ", " : "", shape->dims[axis]);
    *end = ']';
    return result;
}

phrase tensor_text(const ferry_tensor *tensor) {
    phrase result;
    snprintf(result.text, sizeof result.text, "%s %.200s", ferry_type_name(tensor->type),
             dims_text(&tensor->shape).text);
    return result;
}

phrase bytes_text(size_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    phrase result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return result;
}

phrase duration_text(double seconds) {
    long whole = (long)(seconds + 0.5);
    phrase result;
    if (whole >= 3600)
        snprintf(result.text, sizeof result.text, "%ld h %02ld min", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        snprintf(result.text, sizeof result.text, "%ld min %02ld s", whole / 60, whole % 60);
    else
        snprintf(result.text, sizeof result.text, "%.*f s", seconds < 10, seconds);
    return result;
}

const char *operator_type_text(const ferry_operator *op) {
    bool has_own_name = op->type != FERRY_OP_VAR_HANDLE && op->custom_name && *op->custom_name;
    return has_own_name ? op->custom_name : ferry_operator_name(op->type);
}

const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

size_t utf8_length(const char *text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0U) != 0x80)
            return 0;
        code = code << 6U | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= smallest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Copies or escapes one character into at most five bytes, and returns how many it consumed. */
static size_t escape_character(const char *text, char *out) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = utf8_length(text);
    if (!length || bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0)) {
        sprintf(out, "\\x%02x", bytes[0]);
        return 1;
    }
    memcpy(out, text, length);
    out[length] = '\0';
    return length;
}

phrase printable(const char *name) {
    phrase result = {""};
    size_t used = 0;
    while (*name && used + sizeof "\\xNN..." <= sizeof result.text) {
        name += escape_character(name, result.text + used);
        used += strlen(result.text + used);
    }
    if (*name)
        memcpy(result.text + used, "...", sizeof "...");
    return result;
}

void print_escaped(FILE *stream, const char *text) {
    while (*text) {
        char character[5];
        text += escape_character(text, character);
        fputs(character, stream);
    }
}

void print_message(const char *prefix, const char *message) {
    fputs(prefix, stderr);
    print_escaped(stderr, message);
    fputc('\n', stderr);
}

void warning(const char *format, ...) {
    ferry_error line;
    va_list values;
    va_start(values, format);
    vsnprintf(line.message, sizeof line.message, format, values);
    va_end(values);
    print_message("ferry: warning: ", line.message);
}
