/* Jansson values for what its own constructors refuse. */
#ifndef FERRY_CLI_TEXT_JSON_H
#define FERRY_CLI_TEXT_JSON_H

#include "ferry/types.h"

#include <jansson.h>
#include <stdio.h>

/* Bytes that are not UTF-8 become '?', and NULL becomes null. */
json_t *json_of_text(const char *text);
/* NaN and the infinities become null. */
json_t *json_of_number(double value);
json_t *json_of_integers(const int32_t *values, int32_t count);
json_t *json_of_shape(const ferry_shape *shape);

/* Both release `value`. */
void json_print(json_t *value);
void json_print_line(FILE *stream, json_t *value);

#endif
