/* What a tokenizer is made of, for the files of this folder. */
#ifndef FERRY_TEXT_TOKENIZER_PARTS_H
#define FERRY_TEXT_TOKENIZER_PARTS_H

#include "tokenizer/added.h"
#include "tokenizer/decoder.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/splitter.h"
#include "tokenizer/words.h"

struct tokenizer {
    json_t *settings;
    vocabulary vocabulary;
    added_set added, added_normalized; /* found before and after the normalizer */
    normalizer normalizer;
    splitter splitter;
    word_model model;
    decoder decoder;
    int32_t start_token;

    /* A SentencePiece model stands in for the normalizer, the splitter and the model. */
    piece_model *pieces;
    first_spaces first_spaces;
    const char *unknown_text;
};

/* These fill a zeroed tokenizer, which is to be destroyed after a failure too. */
ferry_status tokenizer_read_json(tokenizer *self, const char *data, size_t bytes,
                                 ferry_error *error);
ferry_status tokenizer_read_pieces(tokenizer *self, const char *data, size_t bytes,
                                   ferry_error *error);

void pieces_release(tokenizer *self);
ferry_status pieces_encode(const tokenizer *self, word_encoder *words, marked_view text,
                           ferry_error *error);

/* Whether a name has the form of a marker, such as <start_of_turn> or [INST]. */
bool name_is_marker(const char *name, size_t bytes);

#endif
