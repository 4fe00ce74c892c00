/* Regular expressions. Files hold them in Oniguruma's dialect, and PCRE2 runs them. */
#ifndef FERRY_TEXT_TOKENIZER_PATTERN_H
#define FERRY_TEXT_TOKENIZER_PATTERN_H

#include "basics/marked.h"
#include "tokenizer/settings.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef pcre2_code pattern; /* ended by pcre2_code_free() */

ferry_status pattern_create(setting_text source, bool literal, pattern **created,
                            ferry_error *error);
/* From a step's "pattern", which holds a "String" or a "Regex". */
ferry_status pattern_read(const json_t *step, pattern **created, ferry_error *error);

/* One thread's memory for searches. Starts as {0}. */
typedef struct matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
} matcher;
void matcher_release(matcher *self);

/* Starts as {0}, and holds each match in turn. */
typedef struct match {
    size_t start, end;
    bool found;
} match;
/* The text is valid UTF-8. */
ferry_status pattern_next(const pattern *self, matcher *memory, marked_view text, match *last,
                          ferry_error *error);

/* Appends the text with each match replaced, and fails if `out` would pass `limit` bytes. */
ferry_status pattern_replace(const pattern *self, matcher *memory, marked_view text,
                             setting_text content, size_t limit, marked_text *out,
                             ferry_error *error);

/* How long a tokenizer's steps may make a text. NFKC alone can make it 11 times as long. */
static inline size_t growth_limit(size_t bytes) {
    return 16 * bytes + 1024;
}
ferry_status check_growth(size_t bytes, size_t limit, ferry_error *error);

#endif
