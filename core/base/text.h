/* Reading the short strings that people type into variables, flags and manifests. */
#ifndef FERRY_BASE_TEXT_H
#define FERRY_BASE_TEXT_H

#include "ferry/types.h"

/* Print one with "%.*s", SPAN_ARGUMENTS(text). */
typedef struct span {
    const char *start;
    size_t length;
} span;

#define SPAN_ARGUMENTS(text) (int)((text).length < 200 ? (text).length : 200), (text).start

/* Without the spaces around it, and without one pair of quotes. NULL gives an empty span. */
span span_of(const char *text);
/* Takes the next item that is not empty off the front of `rest`. False if there is none. */
bool span_next(span *rest, const char *separators, span *item);
/* Splits at the first separator. False if there is none. */
bool span_split(span text, const char *separators, span *before, span *after);
/* In any letter case. */
bool span_is(span text, const char *word);
bool span_to_integer(span text, int32_t *value);

#endif
