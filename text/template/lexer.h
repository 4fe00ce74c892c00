/* Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks. */
#ifndef FERRY_TEXT_TEMPLATE_LEXER_H
#define FERRY_TEXT_TEMPLATE_LEXER_H

#include "template/value.h"

typedef enum lexeme_kind {
    LEXEME_END, /* of the source, or after a failure */
    LEXEME_TEXT,
    LEXEME_OPEN_PRINT, /* {{ */
    LEXEME_OPEN_BLOCK, /* {% */
    LEXEME_CLOSE,      /* either's end */
    LEXEME_NAME,
    LEXEME_SYMBOL,
    LEXEME_LITERAL,
} lexeme_kind;

typedef struct lexeme {
    lexeme_kind kind;
    value value; /* the text of a name or a symbol is followed by a NUL */
} lexeme;

typedef struct lexer {
    context *work;
    marked_view source; /* followed by a NUL */
    size_t at, counted; /* `work` has the line at `counted` */
    char closer;        /* inside a tag, the first character of its end */
    int brackets;
    lexeme next;
} lexer;

/* Copies the source, with every kind of line end as \n, and reads the first token. */
void lexer_start(lexer *self, context *work, const char *source, size_t bytes);
void lexer_advance(lexer *self);

#endif
