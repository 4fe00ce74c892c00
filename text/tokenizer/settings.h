/* Reading the small parts of a tokenizer.json. */
#ifndef FERRY_TEXT_TOKENIZER_SETTINGS_H
#define FERRY_TEXT_TOKENIZER_SETTINGS_H

#include "ferry/types.h"

#include <jansson.h>

enum { MAX_STEPS = 32 }; /* of a normalizer, a pre-tokenizer or a decoder */

/* Borrowed from the settings, which last as long as the tokenizer. */
typedef struct setting_text {
    const char *data;
    size_t bytes;
} setting_text;

setting_text setting_string(const json_t *object, const char *key, const char *fallback);
bool setting_flag(const json_t *object, const char *key, bool fallback);
bool setting_is(const json_t *object, const char *key, const char *value);

/* Calls `read` for a step, or for each in a "Sequence", whose members are under `key`. */
typedef ferry_status step_reader(void *user, const json_t *step, ferry_error *error);
ferry_status settings_read_steps(const json_t *step, const char *key, step_reader *read, void *user,
                                 ferry_error *error);
ferry_status settings_refuse(const json_t *step, const char *part, ferry_error *error);
ferry_status settings_check_room(size_t step_count, const char *part, ferry_error *error);

/* Of Metaspace, which older files spell in another way. */
typedef enum prepend_scheme { PREPEND_NEVER, PREPEND_FIRST, PREPEND_ALWAYS } prepend_scheme;
prepend_scheme setting_prepend_scheme(const json_t *step);
#define METASPACE "\xE2\x96\x81"

#endif
