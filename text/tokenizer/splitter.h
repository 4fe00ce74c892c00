/* The pre-tokenizer, which cuts a text into the words that the model sees. */
#ifndef FERRY_TEXT_TOKENIZER_SPLITTER_H
#define FERRY_TEXT_TOKENIZER_SPLITTER_H

#include "tokenizer/pattern.h"

enum { MARK_FIRST = 8 }; /* what came of the first character of the whole text */

typedef enum split_behavior {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_WITH_PREVIOUS,
    SPLIT_WITH_NEXT,
    SPLIT_CONTIGUOUS,
} split_behavior;

typedef struct splitter_step {
    enum { SPLIT_PATTERN, SPLIT_SPACES, SPLIT_BYTES } kind;
    pattern *pattern;
    split_behavior behavior;
    bool invert;
    setting_text space; /* what stands for a space, and may be put first */
    prepend_scheme prepend;
} splitter_step;

typedef struct splitter {
    splitter_step steps[MAX_STEPS];
    size_t count;
} splitter;

/* One thread's use of a splitter. */
typedef struct splitting {
    const splitter *splitter;
    ferry_status (*take_word)(void *user, marked_view word, ferry_error *error);
    void *user;
    matcher memory;
    marked_text scratch[MAX_STEPS];
} splitting;

ferry_status splitter_read(splitter *self, const json_t *settings, ferry_error *error);
void splitter_release(splitter *self);
ferry_status splitting_run(splitting *self, marked_view text, ferry_error *error);
void splitting_release(splitting *self);

/* Byte-level vocabularies write each byte as a visible character. This undoes it, or gives -1. */
int byte_of_letter(int32_t code);

#endif
