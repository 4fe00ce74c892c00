/* Finds the tokens of a chat that training learns: the assistant's turns, each with its end. */
#ifndef FERRY_TEXT_TEMPLATE_TURNS_H
#define FERRY_TEXT_TEMPLATE_TURNS_H

#include "tokenizer/tokenizer.h"

typedef struct turn_signs {
    const tokenizer *vocabulary;
    token_list opening; /* what the template puts before a reply; may be empty */
    int32_t end_token;
} turn_signs;

/* Replaces each token's marks with 1 or 0. */
void turns_mark(const turn_signs *signs, const int32_t *tokens, char *marks, size_t count);

#endif
