/* A parsed template. */
#ifndef FERRY_TEXT_TEMPLATE_SYNTAX_H
#define FERRY_TEXT_TEMPLATE_SYNTAX_H

#include "template/lexer.h"

/* Each comment says what `first`, `second` and `third` are. Lists are chained by `next`. */
typedef enum node_kind {
    NODE_CONSTANT,
    NODE_NAME,
    NODE_LIST,      /* items; the value gives the kind, and a dictionary's keys are items too */
    NODE_ATTRIBUTE, /* holder */
    NODE_ITEM,      /* holder, key */
    NODE_SLICE,     /* holder, three bounds */
    NODE_CALL,      /* callee, arguments */
    NODE_KEYWORD,   /* the argument or the default of that name */
    NODE_FILTER,    /* operand, arguments */
    NODE_TEST,      /* operand, arguments */
    NODE_OPERATOR,  /* left, right */
    NODE_AND,       /* left, right */
    NODE_OR,        /* left, right */
    NODE_NOT,       /* operand */
    NODE_CHOICE,    /* condition, if true, if false */
    NODE_CAPTURE,   /* statements, whose output is the value */
    /* Statements. Any other node prints its value. */
    NODE_IF,         /* condition, statements, the other statements */
    NODE_FOR,        /* target, sequence and then any condition, statements; `otherwise` */
    NODE_SET,        /* target, value */
    NODE_MACRO,      /* parameters, statements */
    NODE_GENERATION, /* statements */
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

typedef struct template_node {
    node_kind kind;
    int line;
    value value; /* a constant, a name or an operator's symbol */
    struct template_node *first, *second, *third, *otherwise, *next;
} node;

typedef struct template_parser {
    lexer lexer;
    context *work;
    int loops;  /* that a break here could leave */
    node spare; /* stands in for each new node after a failure */
} parser;

/* The statements, which live in the context. NULL is an empty template, or a failure. */
const node *template_parse(context *work, const char *source, size_t bytes);
/* Emits the output. `globals` is a dictionary. */
void template_run(context *work, const node *statements, value globals);

/* ---- For parse_statement.c, from parse_expression.c ---- */

node *new_node(parser *self, node_kind kind, value content, node *first, node *second);
/* These take a name or a symbol. */
bool next_is(const parser *self, const char *word);
bool accept_word(parser *self, const char *word);
void expect_word(parser *self, const char *word);
value expect_kind(parser *self, lexeme_kind kind, const char *description);

node *parse_expression(parser *self);
node *parse_condition(parser *self); /* an expression that leaves an `if` for the caller */
node *parse_primary(parser *self);
/* One item, or a tuple of those that commas part. */
node *parse_tuple(parser *self, node *parse_item(parser *));
node *parse_filter(parser *self, node *operand);
node *parse_arguments(parser *self, bool may_spread); /* after the ( */

#endif
