/* Strings for a model, from a .npy file or from the lines of a text. */
#ifndef FERRY_CLI_DATA_STRINGS_H
#define FERRY_CLI_DATA_STRINGS_H

#include "support.h"

typedef struct string_array {
    ferry_shape shape;
    bool is_text;        /* so it has one axis, of lines */
    ferry_string *items; /* with their bytes behind them, for one free(), also after a failure */
} string_array;

ferry_status strings_parse(const uint8_t *bytes, size_t count, string_array *parsed,
                           ferry_error *error);

#endif
