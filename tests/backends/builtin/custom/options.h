/* Custom operators whose options are a FlexBuffer map. */
#ifndef FERRY_TESTS_CUSTOM_OPTIONS_H
#define FERRY_TESTS_CUSTOM_OPTIONS_H

#include "support/literal.h"

typedef struct option {
    const char *key;
    float number;
    const char *text;    /* instead of the number */
    const int32_t *list; /* or this, which ends with -1 */
} option;

/* The list ends with an empty option. */
ferry_operator custom_operator(const char *name, const option *options);
#define CUSTOM(name, ...) custom_operator(name, (const option[]){__VA_ARGS__, {0}})
#define PLAIN_CUSTOM(name) ((ferry_operator){.type = FERRY_OP_CUSTOM, .custom_name = (name)})

#endif
