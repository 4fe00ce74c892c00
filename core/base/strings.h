/* The elements of a string tensor, which only point to their bytes. */
#ifndef FERRY_BASE_STRINGS_H
#define FERRY_BASE_STRINGS_H

#include "base/memory.h"

/* As memcmp() does, with a string before any that it begins. */
int string_compare(ferry_string a, ferry_string b);
/* Of all of them; SIZE_MAX on overflow. */
size_t strings_bytes(const ferry_string *strings, size_t count);
/* Copies their bytes to `text`, one after another, and points them there. */
void strings_move(ferry_string *strings, size_t count, char *text);
/* A copy with bytes of its own. NULL without memory. */
ferry_string *strings_copy(pool *memory, const ferry_string *strings, size_t count);

#endif
