/* Small tokenizers, and tokens as text. JSON here has ` for each double quote. */
#ifndef FERRY_TESTS_TOKENIZER_SAMPLES_H
#define FERRY_TESTS_TOKENIZER_SAMPLES_H

#include "support/test.h"
#include "tokenizer/tokenizer.h"

ferry_status open_json(const char *json, tokenizer **created);

/* BPE with byte fallback and the merges "ab", "\n\n" and "<s>". Tokens 0 to 255 are the bytes. <s>
 * and </s> are special, and <|user|>, <|bot|>, <think> and </think> are only added. `more` has
 * further members of the file, each followed by a comma. */
tokenizer *sample_tokenizer(const char *more);
enum { SAMPLE_START = 256, SAMPLE_END };

/* The names with | between them, and a printable byte as itself. Frees the tokens. */
const char *spelled(const tokenizer *vocabulary, token_list *tokens);
const char *encoded(const tokenizer *vocabulary, const char *text, bool read_controls);

#endif
