/* SKIP_GRAM's results, which its shape rule counts and its kernel writes. */
#ifndef FERRY_GRAPH_GRAMS_H
#define FERRY_GRAPH_GRAMS_H

#include "ferry/operators.h"

enum { MOST_GRAM_WORDS = 64, MOST_GRAM_BYTES = 1 << 26 };

typedef struct grams {
    ferry_string *list; /* NULL to count only; or else with room for all, and so is the next */
    char *text;
    size_t count, bytes;
} grams;

/* Adds the grams of a sentence. False if they, or the search for them, pass MOST_GRAM_BYTES. */
bool grams_find(grams *found, ferry_string sentence, const ferry_params *params);

#endif
