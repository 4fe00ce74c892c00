/* Parses a tokenizer.json without a tree of its two large lists, which would take ten times the
 * file's size. */
#ifndef FERRY_TEXT_TOKENIZER_JSON_STREAM_H
#define FERRY_TEXT_TOKENIZER_JSON_STREAM_H

#include "tokenizer/parts.h"

/* Fills the vocabulary, the scores and `merges` (see word_model_read). The rest of the file becomes
 * the settings, where "vocab" and "merges" are left empty. */
ferry_status json_stream_read(tokenizer *self, const char *data, size_t bytes, byte_list *merges,
                              ferry_error *error);

#endif
