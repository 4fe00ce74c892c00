/* Opening the toy. Any failure ends the test. */
#ifndef FERRY_TESTS_TEXT_HARNESS_H
#define FERRY_TESTS_TEXT_HARNESS_H

#include "ferry/text.h"
#include "support/run.h"
#include "text/toy/toy.h"

/* Frees the bytes, and returns the file's path. */
const char *keep_file(const char *name, file_piece bytes);
const char *toy_path(const toy *wanted);
ferry_status try_text(const char *path, const ferry_options *options,
                      const ferry_text_options *text_options, ferry_text **text);
ferry_text *open_toy(const toy *wanted);

/* Asserts that the logits after these tokens are those of the whole sequence. */
void expect_total(ferry_text *text, toy_form form, const int32_t *tokens, int32_t count);
/* With the names of control tokens. */
const char *spelled(ferry_text *text, ferry_tokens tokens);

#endif
