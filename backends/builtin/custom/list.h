#ifndef FERRY_BUILTIN_CUSTOM_LIST_H
#define FERRY_BUILTIN_CUSTOM_LIST_H

#include "ferry/operators.h"

/* The custom operators that Ferry ships, ending with NULL. */
extern const ferry_custom_operator *const builtin_custom_operators[];

#endif
