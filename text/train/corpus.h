/* What a ferry_corpus holds. */
#ifndef FERRY_TEXT_TRAIN_CORPUS_H
#define FERRY_TEXT_TRAIN_CORPUS_H

#include "ferry/corpus.h"
#include "generate/text.h"

typedef struct document {
    size_t first, count; /* among the corpus's tokens */
    bool is_chat;
} document;

/* Its inputs are the tokens from `first`, and its targets those from the one after. */
typedef struct excerpt {
    size_t first;
    int32_t count;
    int32_t start_count; /* of the start tokens that come before them */
} excerpt;

struct ferry_corpus {
    ferry_text *text;
    token_list tokens;
    byte_list learned; /* by token */
    LIST_OF(document) documents;

    /* As it was last cut. */
    int32_t length;
    LIST_OF(excerpt) samples;
    token_list row; /* one sample's inputs */
    input_role roles[INPUT_ROLE_COUNT];
    ferry_column inputs[INPUT_ROLE_COUNT], targets;
    ferry_dataset data;
};

/* Goes back to having so many documents. */
void corpus_keep(ferry_corpus *self, size_t count);

#endif
