/* Every option, described once for both the parser and --help. */
#ifndef FERRY_CLI_OPTION_TABLE_H
#define FERRY_CLI_OPTION_TABLE_H

#include "settings.h"

typedef enum value_kind {
    VALUE_FLAG,      /* bool */
    VALUE_TEXT,      /* const char * */
    VALUE_LIST,      /* string_list; the option may be repeated */
    VALUE_COUNT,     /* int32_t, from 1 */
    VALUE_NATURAL,   /* int32_t, from 0 */
    VALUE_SEED,      /* uint64_t */
    VALUE_BYTES,     /* size_t, with an optional K, M or G */
    VALUE_RATE,      /* float, from 0 */
    VALUE_FRACTION,  /* float, from 0 and below 1 */
    VALUE_CHANNELS,  /* channel_values */
    VALUE_CHOICE,    /* int32_t: the place, from 1, among the words of `placeholder` */
    VALUE_OPTIMIZER, /* the same among the library's optimizers */
} value_kind;

typedef struct option_row {
    const char *name;
    char letter;
    const char *placeholder;
    value_kind kind;
    size_t offset; /* in settings */
    unsigned groups;
    const char *help;
} option_row;

extern const option_row option_table[];
extern const size_t option_count;

typedef struct option_words {
    char text[128];
} option_words;

/* What stands for the row's value in --help. */
option_words option_placeholder(const option_row *row);
/* Stores `text` in the row's member of `parsed`. */
ferry_status parse_option_value(const option_row *row, const char *text, settings *parsed,
                                ferry_error *error);

#endif
