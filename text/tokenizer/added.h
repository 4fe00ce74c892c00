/* Added tokens, which are found in a text before the model sees what lies between them. */
#ifndef FERRY_TEXT_TOKENIZER_ADDED_H
#define FERRY_TEXT_TOKENIZER_ADDED_H

#include "tokenizer/vocabulary.h"

enum { ADDED_MAX_BYTES = 1024 };

typedef struct added_token {
    char *text; /* owned by the set */
    size_t bytes;
    int32_t token;
    bool lstrip, rstrip, single_word;
} added_token;

typedef struct added_set {
    LIST_OF(added_token) tokens;
    bool starts[256]; /* which bytes begin one */
} added_set;

/* Copies the text. Call added_set_sort() after the last. */
ferry_status added_set_add(added_set *self, const char *text, added_token token,
                           ferry_error *error);
void added_set_sort(added_set *self);
void added_set_release(added_set *self);

typedef struct added_match {
    size_t start, end;           /* with the white space that it strips */
    size_t name_start, name_end; /* without */
    int32_t token;
} added_match;

/* Finds the leftmost, longest token that its marks allow, after `last`, which starts as {0}. If
 * there is none, the match is empty and lies at the end of the text. */
bool added_set_next(const added_set *self, const vocabulary *names, marked_view text,
                    added_match *last);

#endif
