/* Turns text into tokens and back, as Hugging Face's tokenizer.json or a SentencePiece model says.
 * Any number of threads may use a const tokenizer at once. */
#ifndef FERRY_TEXT_TOKENIZER_TOKENIZER_H
#define FERRY_TEXT_TOKENIZER_TOKENIZER_H

#include "basics/marked.h"
#include "ferry/types.h"

#define TOKENIZER_MAX_TOKENS (1 << 22)
#define TOKENIZER_MAX_FILE_BYTES (256U << 20U)
#define TOKENIZER_MAX_TEXT_BYTES (64U << 20U) /* in one call */

typedef struct tokenizer tokenizer;

/* Takes the bytes of either kind of file, which are not needed afterwards. */
ferry_status tokenizer_create(const void *data, size_t bytes, tokenizer **created,
                              ferry_error *error);
void tokenizer_destroy(tokenizer *self);

/* One more than the largest token. */
int32_t tokenizer_size(const tokenizer *self);
/* The token with exactly this name in the vocabulary, or -1. */
int32_t tokenizer_find(const tokenizer *self, const char *name, size_t bytes);
/* Its name in the vocabulary, followed by a NUL; NULL if there is no such token. */
const char *tokenizer_name(const tokenizer *self, int32_t token, size_t *bytes);
/* What the file itself puts before every text, or -1. Encoding never adds it. */
int32_t tokenizer_start_token(const tokenizer *self);

/* Control tokens are those that the file calls special, and those that tokenizer_protect() adds. */
bool tokenizer_is_control(const tokenizer *self, int32_t token);
/* Whether it is one of a pair such as <think> and </think>, which an assistant may write. */
bool tokenizer_is_tag(const tokenizer *self, int32_t token);
/* Some files do not call their turn markers special. This makes a control token of each added or
 * user-defined token in <> or [] that is named in `text`: a template or a stop. */
void tokenizer_protect(tokenizer *self, const char *text, size_t bytes);

/* Appends the tokens of the text, in which NUL is a character and invalid UTF-8 is U+FFFD. The
 * names of control tokens become those tokens only with `read_controls`. */
ferry_status tokenizer_encode(const tokenizer *self, const char *text, size_t bytes,
                              bool read_controls, token_list *tokens, ferry_error *error);
/* The same, where the marks of each byte decide. `marks`, if given, gets those of each token. */
ferry_status tokenizer_encode_marked(const tokenizer *self, marked_view text, token_list *tokens,
                                     byte_list *marks, ferry_error *error);

/* Decodes tokens as they come. The pieces are whole UTF-8 characters, and add up to the text of all
 * the tokens. A token outside the vocabulary has no text. */
typedef struct detokenizer detokenizer;

enum {
    DECODE_CONTROLS = 1,  /* special tokens give their names, instead of nothing */
    DECODE_CONTINUES = 2, /* text came before, so a first space is kept */
};

ferry_status detokenizer_create(const tokenizer *source, unsigned flags, detokenizer **created,
                                ferry_error *error);
/* Appends to `text` what has become certain, which may be nothing. */
ferry_status detokenizer_add(detokenizer *self, int32_t token, byte_list *text, ferry_error *error);
/* Appends what was held back. No token may follow. */
ferry_status detokenizer_finish(detokenizer *self, byte_list *text, ferry_error *error);
void detokenizer_destroy(detokenizer *self);

/* Appends the text of all the tokens. */
ferry_status tokenizer_decode(const tokenizer *self, const int32_t *tokens, size_t count,
                              unsigned flags, byte_list *text, ferry_error *error);

#endif
