/* The steps that turn the names of tokens back into text. detokenizer.c runs them. */
#ifndef FERRY_TEXT_TOKENIZER_DECODER_H
#define FERRY_TEXT_TOKENIZER_DECODER_H

#include "tokenizer/pattern.h"

typedef enum decoder_kind {
    DECODER_REPLACE,
    DECODER_BYTE_LEVEL,
    DECODER_BYTE_FALLBACK,
    DECODER_STRIP,
    DECODER_METASPACE,
    DECODER_WORDPIECE,
    DECODER_SUFFIX,
} decoder_kind;

typedef struct decoder_step {
    decoder_kind kind;
    pattern *pattern;
    setting_text content;
    size_t count; /* how many characters Strip takes from the start */
    bool option;  /* Strip: the tokens are fused; Metaspace: one was put first; WordPiece: tidy */
} decoder_step;

typedef struct decoder {
    decoder_step steps[MAX_STEPS];
    size_t count;
    bool fused; /* the steps so far have made one token of all */
} decoder;

ferry_status decoder_read(decoder *self, const json_t *settings, ferry_error *error);
/* The steps for a SentencePiece model. */
ferry_status decoder_for_pieces(decoder *self, ferry_error *error);
void decoder_release(decoder *self);

#endif
