/* A custom operator's options, which converters write as a FlexBuffer map. */
#ifndef FERRY_BUILTIN_CUSTOM_ATTRIBUTES_H
#define FERRY_BUILTIN_CUSTOM_ATTRIBUTES_H

#include "ferry/operators.h"

/* Fails if there are options that are not a map. Then those below fall back as for absent keys.
 */
ferry_status attributes_check(const ferry_operator *op, ferry_error *error);
/* An integer, a float or a bool. */
double attribute_number(const ferry_operator *op, const char *key, double if_absent);
const char *attribute_text(const ferry_operator *op, const char *key, const char *if_absent);

typedef struct number_list {
    const ferry_operator *op;
    size_t count, at;
    unsigned width, type;
} number_list;

/* Empty if the key is absent, or is no list. */
number_list attribute_list(const ferry_operator *op, const char *key);
/* NaN for an entry that is no number. */
double list_number(const number_list *list, size_t index);

#endif
