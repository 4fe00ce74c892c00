#include "template/syntax.h"

#include <string.h>

static node *parse_statements(parser *self, bool inside);

static void close_tag(parser *self) {
    expect_kind(self, LEXEME_CLOSE, "the end of the tag");
}

/* Closes the tag, and reads up to the name of the one that ends or divides its block. */
static node *parse_body(parser *self) {
    accept_word(self, ":");
    close_tag(self);
    return parse_statements(self, true);
}

/* A body that no break can leave. */
static node *parse_sealed_body(parser *self, const char *end) {
    const int loops = self->loops;
    self->loops = 0;
    node *body = parse_body(self);
    self->loops = loops;
    expect_word(self, end);
    return body;
}

static node *parse_if(parser *self) {
    node *first = NULL, **branch = &first;
    do {
        node *test = new_node(self, NODE_IF, NONE, parse_tuple(self, parse_condition), NULL);
        test->second = parse_body(self);
        *branch = test;
        branch = &test->third;
    } while (accept_word(self, "elif"));
    if (accept_word(self, "else"))
        *branch = parse_body(self);
    expect_word(self, "endif");
    return first;
}

static node *parse_for(parser *self) {
    node *loop = new_node(self, NODE_FOR, NONE, parse_tuple(self, parse_primary), NULL);
    expect_word(self, "in");
    node *sequence = loop->second = parse_tuple(self, parse_condition);
    if (accept_word(self, "if"))
        sequence->next = parse_expression(self);
    if (next_is(self, "recursive"))
        work_fail(self->work, FERRY_UNSUPPORTED, "recursive loops are not supported");
    self->loops++;
    loop->third = parse_body(self);
    self->loops--;
    if (accept_word(self, "else"))
        loop->otherwise = parse_body(self);
    expect_word(self, "endfor");
    return loop;
}

/* The block's output, through the filters that its tag names. */
static node *parse_filtered_block(parser *self, bool starts_with_filter, const char *end) {
    node *capture = new_node(self, NODE_CAPTURE, NONE, NULL, NULL);
    node *result = starts_with_filter ? parse_filter(self, capture) : capture;
    while (accept_word(self, "|"))
        result = parse_filter(self, result);
    capture->first = parse_sealed_body(self, end);
    return result;
}

static node *parse_set(parser *self) {
    node *set = new_node(self, NODE_SET, NONE, parse_tuple(self, parse_primary), NULL);
    set->second = accept_word(self, "=") ? parse_tuple(self, parse_expression)
                                         : parse_filtered_block(self, false, "endset");
    return set;
}

static node *parse_macro(parser *self) {
    node *macro = new_node(self, NODE_MACRO, expect_kind(self, LEXEME_NAME, "a name"), NULL, NULL);
    expect_word(self, "(");
    macro->first = parse_arguments(self, false);
    for (const node *at = macro->first; at && self->work->status == FERRY_OK; at = at->next)
        if (at->kind != NODE_NAME && at->kind != NODE_KEYWORD)
            FAULT(self->work, "a macro's parameter is not a name");
    macro->second = parse_sealed_body(self, "endmacro");
    return macro;
}

static node *parse_tag(parser *self) {
    const value name = expect_kind(self, LEXEME_NAME, "the name of a tag");
    if (value_is_word(name, "if"))
        return parse_if(self);
    if (value_is_word(name, "for"))
        return parse_for(self);
    if (value_is_word(name, "set"))
        return parse_set(self);
    if (value_is_word(name, "macro"))
        return parse_macro(self);
    if (value_is_word(name, "filter"))
        return parse_filtered_block(self, true, "endfilter");
    if (value_is_word(name, "generation"))
        return new_node(self, NODE_GENERATION, NONE, parse_sealed_body(self, "endgeneration"),
                        NULL);
    const bool leaves = value_is_word(name, "break");
    if (!leaves && !value_is_word(name, "continue"))
        work_fail(self->work, FERRY_UNSUPPORTED, "the tag \"%s\" is not supported", name.text.data);
    if (!self->loops)
        FAULT(self->work, "\"%s\" is outside a loop", name.text.data);
    return new_node(self, leaves ? NODE_BREAK : NODE_CONTINUE, NONE, NULL, NULL);
}

static bool ends_block(const parser *self) {
    const lexeme *next = &self->lexer.next;
    return next_is(self, "else") || next_is(self, "elif") ||
           (next->kind == LEXEME_NAME && strncmp(next->value.text.data, "end", 3) == 0);
}

static node *parse_statements(parser *self, bool inside) {
    if (!work_enter(self->work))
        return NULL;
    node *first = NULL;
    for (node **tail = &first; self->work->status == FERRY_OK; tail = &(*tail)->next) {
        const lexeme next = self->lexer.next;
        lexer_advance(&self->lexer);
        if (next.kind == LEXEME_END || (next.kind == LEXEME_OPEN_BLOCK && ends_block(self))) {
            if (!inside && next.kind != LEXEME_END)
                FAULT(self->work, "\"%s\" is outside a block", self->lexer.next.value.text.data);
            break;
        }
        if (next.kind == LEXEME_TEXT) {
            *tail = new_node(self, NODE_CONSTANT, next.value, NULL, NULL);
            continue;
        }
        *tail =
            next.kind == LEXEME_OPEN_PRINT ? parse_tuple(self, parse_expression) : parse_tag(self);
        close_tag(self);
    }
    self->work->depth--;
    return first;
}

const node *template_parse(context *work, const char *source, size_t bytes) {
    parser state = {.work = work};
    lexer_start(&state.lexer, work, source, bytes);
    const node *statements = parse_statements(&state, false);
    return work->status == FERRY_OK ? statements : NULL;
}
