#include "text/json.h"

#include "support.h"
#include "text/format.h"

#include <math.h>
#include <stdlib.h>

/* Enough digits to give any float32 back exactly. */
#define PRECISION JSON_REAL_PRECISION(9)

json_t *json_of_text(const char *text) {
    if (!text)
        return json_null();
    char *valid = format_string("%s", text);
    for (char *at = valid; *at; at += utf8_length(at))
        if (!utf8_length(at))
            *at = '?';
    json_t *value = json_string(valid);
    free(valid);
    return value;
}

json_t *json_of_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_of_integers(const int32_t *values, int32_t count) {
    json_t *list = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

json_t *json_of_shape(const ferry_shape *shape) {
    return json_of_integers(shape->dims, shape->rank);
}

static void print_and_release(FILE *stream, json_t *value, size_t flags) {
    json_dumpf(value, stream, flags | PRECISION);
    fputc('\n', stream);
    json_decref(value);
}

void json_print(json_t *value) {
    print_and_release(stdout, value, JSON_INDENT(2));
}

void json_print_line(FILE *stream, json_t *value) {
    print_and_release(stream, value, 0);
}
