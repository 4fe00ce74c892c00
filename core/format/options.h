/* Where each operator's options lie in a file and in ferry_params, for reading and writing. */
#ifndef FERRY_FORMAT_OPTIONS_H
#define FERRY_FORMAT_OPTIONS_H

#include "ferry/operators.h"
#include "format/flat_reader.h"

typedef enum option_kind {
    OPTION_SKIPPED, /* it changes no result, or it is read elsewhere */
    OPTION_WORD,    /* an int32 or a float */
    OPTION_FACTOR,  /* an int32 that is 1 if absent */
    OPTION_ENUM,    /* a byte in the file, and 32 bits in ferry_params */
    OPTION_FLAG,
    OPTION_DIMS,
    OPTION_LONG,      /* an int64 in the file, and 32 bits in ferry_params */
    OPTION_LONG_DIMS, /* a list of those */
    OPTION_TRUE,      /* a flag that is set if absent */
    OPTION_WIDE,      /* 64 bits in both */
    OPTION_PAIRS,     /* a list of int64, of `low_padding` and `high_padding` in turn */
    OPTION_LIST,      /* a list of any length of int32 or floats, which `custom_options` holds */
    OPTION_ZERO,      /* a byte that Ferry supports only as 0 */
} option_kind;

typedef struct option_field {
    const char *name;
    uint16_t offset; /* in ferry_params */
    uint8_t kind;
    uint8_t highest; /* of an OPTION_ENUM */
} option_field;

enum { MOST_OPTIONS = 8 };

typedef struct option_table {
    int16_t type;
    uint8_t tag;                       /* in the union BuiltinOptions */
    option_field fields[MOST_OPTIONS]; /* by slot */
    bool is_second;                    /* the tag is in the union BuiltinOptions2 */
} option_table;

/* NULL for an operator whose options hold nothing. */
const option_table *option_table_find(ferry_operator_type type);

/* The bits of a flag, an enum, a word or a factor. */
uint32_t option_value(const option_field *field, const ferry_params *params);

/* NULL for a field that is no list. */
const ferry_shape *option_list(const option_field *field, const ferry_params *params);

/* The options in an operator's table; absent if it has none of this layout. */
flat_table options_of(flat_table table, const option_table *layout);

/* Fills op->params from the operator's table. */
ferry_status options_read(flat_table table, ferry_operator *op, ferry_error *error);

#endif
