/* A custom operator's options, which converters write as a FlexBuffer map. */
#ifndef FERRY_BUILTIN_CUSTOM_ATTRIBUTES_H
#define FERRY_BUILTIN_CUSTOM_ATTRIBUTES_H

#include "ferry/operators.h"

/* Fails if there are options that are not a map. Then the two below fall back as for absent keys.
 */
ferry_status attributes_check(const ferry_operator *op, ferry_error *error);
/* An integer, a float or a bool. */
double attribute_number(const ferry_operator *op, const char *key, double if_absent);
const char *attribute_text(const ferry_operator *op, const char *key, const char *if_absent);

#endif
