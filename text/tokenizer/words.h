/* The three models that turn one word into tokens. */
#ifndef FERRY_TEXT_TOKENIZER_WORDS_H
#define FERRY_TEXT_TOKENIZER_WORDS_H

#include "tokenizer/settings.h"
#include "tokenizer/vocabulary.h"

typedef struct bpe_merge {
    int32_t left, right, result;
} bpe_merge;

typedef struct bpe_symbol {
    int32_t token;          /* -1 once merged into the one before */
    int32_t previous, next; /* -1 at the ends */
    uint32_t start, end;    /* in the word */
} bpe_symbol;

typedef struct unigram_path {
    double score;
    int32_t token; /* the last one; -1 until a path is known */
    uint32_t link; /* where that token starts */
} unigram_path;

typedef struct word_encoder word_encoder;

typedef struct word_model {
    ferry_status (*encode)(word_encoder *encoder, marked_view word, ferry_error *error);
    int32_t unknown; /* or -1 */
    bool byte_fallback, fuse_unknown, ignore_merges;
    setting_text prefix, suffix; /* of a token that continues a word, and of one that ends it */
    size_t longest_word;         /* WordPiece's, in characters */
    LIST_OF(double) scores;      /* Unigram's */
    double unknown_score;
    LIST_OF(bpe_merge) merges; /* by rank */
    uint32_t *merge_slots;     /* open addressing; a rank plus one, or zero */
    size_t merge_slot_count;
} word_model;

/* One thread's use of a model. */
struct word_encoder {
    const word_model *model;
    const vocabulary *vocabulary;
    token_list *tokens;
    byte_list *marks; /* or NULL */
    byte_list name;
    LIST_OF(bpe_symbol) symbols;
    LIST_OF(uint64_t) queue;
    LIST_OF(unigram_path) paths;
};

/* The merges as a file has them: each name's length in four bytes, and then the name. */
ferry_status word_model_read(word_model *self, const json_t *settings, const vocabulary *names,
                             const byte_list *merges, ferry_error *error);
void word_model_release(word_model *self);
void word_encoder_release(word_encoder *self);

ferry_status word_encoder_add(word_encoder *self, int32_t token, int marks, ferry_error *error);
/* The model's token for a part of the word, or -1. With the model's prefix and suffix in place. */
ferry_status word_encoder_find(word_encoder *self, marked_view word, size_t start, size_t end,
                               int32_t *token, ferry_error *error);
/* Whether byte fallback can spell the text. */
bool word_encoder_has_bytes(const word_encoder *self, marked_view text);
ferry_status word_encoder_add_unknown(word_encoder *self, marked_view text, ferry_error *error);

ferry_status bpe_read_merges(word_model *self, const vocabulary *names, const byte_list *merges,
                             ferry_error *error);
ferry_status bpe_encode(word_encoder *self, marked_view word, ferry_error *error);
ferry_status unigram_encode(word_encoder *self, marked_view word, ferry_error *error);
ferry_status wordpiece_encode(word_encoder *self, marked_view word, ferry_error *error);

static inline bool model_may_give(const vocabulary *names, int32_t token, marked_view word,
                                  size_t start, size_t end) {
    return token >= 0 && (names->entries.data[token].flags & TOKEN_IN_MODEL) &&
           vocabulary_allows(names, token, word, start, end);
}

#endif
