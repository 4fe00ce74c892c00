/* SentencePiece's compiled table of replacements: a double-array trie, and the texts that it
 * leads to. */
#ifndef FERRY_TEXT_TOKENIZER_CHARMAP_H
#define FERRY_TEXT_TOKENIZER_CHARMAP_H

#include "basics/marked.h"
#include "tokenizer/settings.h"

/* `table` gets the decoded bytes, and is the caller's to free, also after a failure. */
ferry_status charmap_read(setting_text base64, byte_list *table, ferry_error *error);
/* As `tokenizers` applies it, which is by graphemes. Fails if `out` would pass `limit` bytes. */
ferry_status charmap_apply(const byte_list *table, marked_view text, size_t limit, marked_text *out,
                           ferry_error *error);

/* libsentencepiece follows a table without checking it, so this walks all of it first. */
ferry_status charmap_check(const byte_list *table, ferry_error *error);

#endif
