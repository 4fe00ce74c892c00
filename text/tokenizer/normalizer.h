/* The steps that change a text before it is cut into words. */
#ifndef FERRY_TEXT_TOKENIZER_NORMALIZER_H
#define FERRY_TEXT_TOKENIZER_NORMALIZER_H

#include "tokenizer/pattern.h"

typedef bool letter_rule(int32_t code, int marks, marked_text *out);

typedef struct normalizer_step {
    enum {
        NORMALIZE_FORM,
        NORMALIZE_LETTERS,
        NORMALIZE_STRIP,
        NORMALIZE_PREPEND,
        NORMALIZE_REPLACE,
        NORMALIZE_CHARMAP
    } kind;
    unsigned form;
    letter_rule *rule;
    bool left, right;
    setting_text content;
    pattern *pattern;
    byte_list charmap;
} normalizer_step;

typedef struct normalizer {
    normalizer_step steps[MAX_STEPS];
    size_t count;
} normalizer;

ferry_status normalizer_read(normalizer *self, const json_t *settings, ferry_error *error);
void normalizer_release(normalizer *self);
/* Afterwards `text` is as it was, or lies in one of the two scratch texts. */
ferry_status normalizer_apply(const normalizer *self, matcher *memory, marked_text scratch[2],
                              marked_view *text, ferry_error *error);

#endif
