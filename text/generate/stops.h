/* What ends a reply: runs of tokens, and texts however they are split into tokens. */
#ifndef FERRY_TEXT_GENERATE_STOPS_H
#define FERRY_TEXT_GENERATE_STOPS_H

#include "about/about.h"

/* Starts as {0}. */
typedef struct stops {
    token_list runs;             /* each is its length, and then its tokens */
    LIST_OF(const char *) texts; /* ends with NULL, unless it is empty */
} stops;

/* `vocabulary` may be NULL. `facts` must outlive the result. */
ferry_status stops_read(stops *self, const about *facts, tokenizer *vocabulary, ferry_error *error);
void stops_release(stops *self);

/* How many of the last tokens are a stop; or else, negated, how many may become one. */
int32_t stops_match_tokens(const stops *self, const token_list *tokens);

/* Looks for any of `texts`, which ends with NULL or is NULL, from `from` on. Lowers `*end` to where
 * the first one starts and returns true, or lowers `*safe` to where one may be starting. */
bool stops_match_text(const char *const *texts, const byte_list *text, size_t from, size_t *end,
                      size_t *safe);

#endif
