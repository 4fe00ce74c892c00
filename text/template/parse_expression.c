/* Jinja's expressions, by recursive descent. After a failure every token is the end. */
#include "template/syntax.h"

#include <stddef.h>

node *new_node(parser *self, node_kind kind, value content, node *first, node *second) {
    node *made = work_allocate(self->work, 1, sizeof *made);
    if (!made)
        return &self->spare;
    *made = (node){kind, self->work->line, content, first, second};
    return made;
}

static lexeme_kind next_kind(const parser *self) {
    return self->work->status == FERRY_OK ? self->lexer.next.kind : LEXEME_END;
}

bool next_is(const parser *self, const char *word) {
    return (next_kind(self) == LEXEME_NAME || next_kind(self) == LEXEME_SYMBOL) &&
           value_is_word(self->lexer.next.value, word);
}

static value advance(parser *self) {
    const value passed = self->lexer.next.value;
    lexer_advance(&self->lexer);
    return passed;
}

bool accept_word(parser *self, const char *word) {
    const bool found = next_is(self, word);
    if (found)
        advance(self);
    return found;
}

void expect_word(parser *self, const char *word) {
    if (!accept_word(self, word))
        FAULT(self->work, "expected \"%s\"", word);
}

value expect_kind(parser *self, lexeme_kind kind, const char *description) {
    return next_kind(self) == kind ? advance(self) : FAULT(self->work, "expected %s", description);
}

/* Whether another item comes before the closing bracket. A comma may follow the last. */
static bool another_item(parser *self, const char *closer, bool first) {
    if (!first && !next_is(self, closer) && !accept_word(self, ","))
        expect_word(self, closer);
    return !accept_word(self, closer) && self->work->status == FERRY_OK;
}

static node *parse_list(parser *self, value_kind kind, const char *closer) {
    node *list = new_node(self, NODE_LIST, (value){kind}, NULL, NULL);
    for (node **tail = &list->first; another_item(self, closer, !list->first);) {
        *tail = parse_expression(self);
        tail = &(*tail)->next;
        if (kind == VALUE_DICT) {
            expect_word(self, ":");
            *tail = parse_expression(self);
            tail = &(*tail)->next;
        }
    }
    return list;
}

node *parse_tuple(parser *self, node *parse_item(parser *)) {
    node *first = parse_item(self);
    if (!next_is(self, ","))
        return first;
    for (node *last = first; accept_word(self, ",") && !next_is(self, ")") &&
                             !next_is(self, "in") && next_kind(self) != LEXEME_CLOSE;
         last = last->next)
        last->next = parse_item(self);
    return new_node(self, NODE_LIST, (value){VALUE_TUPLE}, first, NULL);
}

static node *parse_atom(parser *self) {
    if (accept_word(self, "["))
        return parse_list(self, VALUE_LIST, "]");
    if (accept_word(self, "{"))
        return parse_list(self, VALUE_DICT, "}");
    if (accept_word(self, "(")) {
        node *inner = next_is(self, ")")
                          ? new_node(self, NODE_LIST, (value){VALUE_TUPLE}, NULL, NULL)
                          : parse_tuple(self, parse_expression);
        expect_word(self, ")");
        return inner;
    }
    if (next_kind(self) == LEXEME_NAME &&
        !(next_is(self, "true") || next_is(self, "True") || next_is(self, "false") ||
          next_is(self, "False") || next_is(self, "none") || next_is(self, "None")))
        return new_node(self, NODE_NAME, advance(self), NULL, NULL);
    if (next_kind(self) == LEXEME_NAME) {
        const int initial = self->lexer.next.value.text.data[0] | 0x20;
        advance(self);
        return new_node(self, NODE_CONSTANT, initial == 'n' ? NONE : BOOLEAN(initial == 't'), NULL,
                        NULL);
    }
    value constant = expect_kind(self, LEXEME_LITERAL, "an expression");
    while (constant.kind == VALUE_STRING && next_kind(self) == LEXEME_LITERAL &&
           self->lexer.next.value.kind == VALUE_STRING)
        constant = value_operate(self->work, "+", constant, advance(self));
    return new_node(self, NODE_CONSTANT, constant, NULL, NULL);
}

/* Every cycle of the grammar passes through here. */
static node *nested(parser *self, node *parse(parser *)) {
    if (!work_enter(self->work))
        return &self->spare;
    self->work->depth += 3; /* a level of brackets takes a dozen frames of the stack */
    node *parsed = parse(self);
    self->work->depth -= 4;
    return parsed;
}

node *parse_arguments(parser *self, bool may_spread) {
    node *first = NULL;
    bool named = false;
    for (node **tail = &first; another_item(self, ")", !first); tail = &(*tail)->next) {
        if (may_spread && accept_word(self, "**")) {
            *tail = new_node(self, NODE_KEYWORD, value_word("**"), parse_expression(self), NULL);
            continue;
        }
        if (next_is(self, "*") || next_is(self, "**"))
            work_fail(self->work, FERRY_UNSUPPORTED, "only dict() can take unpacked arguments");
        *tail = parse_expression(self);
        if ((*tail)->kind == NODE_NAME && accept_word(self, "=")) {
            const value name = (*tail)->value;
            *tail = new_node(self, NODE_KEYWORD, name, parse_expression(self), NULL);
            named = true;
        } else if (named) {
            FAULT(self->work, "an argument without a name follows one with a name");
        }
    }
    return first;
}

static node *parse_bound(parser *self) {
    return next_is(self, ":") || next_is(self, "]")
               ? new_node(self, NODE_CONSTANT, NONE, NULL, NULL)
               : parse_expression(self);
}

static node *parse_subscript(parser *self, node *holder) {
    node *start = parse_bound(self);
    const bool slice = accept_word(self, ":");
    if (slice) {
        node *stop = start->next = parse_bound(self);
        accept_word(self, ":");
        stop->next = parse_bound(self);
    }
    expect_word(self, "]");
    return new_node(self, slice ? NODE_SLICE : NODE_ITEM, NONE, holder, start);
}

node *parse_primary(parser *self) {
    for (node *result = parse_atom(self);;) {
        if (accept_word(self, "["))
            result = parse_subscript(self, result);
        else if (accept_word(self, "("))
            result = new_node(self, NODE_CALL, NONE, result,
                              parse_arguments(self, result->kind == NODE_NAME &&
                                                        value_is_word(result->value, "dict")));
        else if (accept_word(self, "."))
            result = new_node(self, NODE_ATTRIBUTE,
                              next_kind(self) == LEXEME_LITERAL
                                  ? advance(self)
                                  : expect_kind(self, LEXEME_NAME, "a name"),
                              result, NULL);
        else
            return result;
    }
}

node *parse_filter(parser *self, node *operand) {
    const value name = expect_kind(self, LEXEME_NAME, "a filter");
    return new_node(self, NODE_FILTER, name, operand,
                    accept_word(self, "(") ? parse_arguments(self, false) : NULL);
}

static node *parse_test(parser *self, node *operand) {
    const bool negated = accept_word(self, "not");
    const value name = expect_kind(self, LEXEME_NAME, "a test");
    node *given = NULL;
    if (accept_word(self, "("))
        given = parse_arguments(self, false);
    else if (next_kind(self) == LEXEME_LITERAL || next_is(self, "[") || next_is(self, "{") ||
             (next_kind(self) == LEXEME_NAME && !next_is(self, "else") && !next_is(self, "or") &&
              !next_is(self, "and")))
        given = parse_primary(self);
    node *test = new_node(self, NODE_TEST, name, operand, given);
    return negated ? new_node(self, NODE_NOT, NONE, test, NULL) : test;
}

static node *parse_signed(parser *self) {
    if (!next_is(self, "-") && !next_is(self, "+"))
        return parse_primary(self);
    const value sign = advance(self);
    node *zero = new_node(self, NODE_CONSTANT, INTEGER(0), NULL, NULL);
    return new_node(self, NODE_OPERATOR, sign, zero, nested(self, parse_signed));
}

/* From the loosest to the tightest. In Jinja all of them group from the left. */
static const char *const levels[][5] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

static bool next_among(const parser *self, const char *const *words) {
    while (*words && !next_is(self, *words))
        words++;
    return *words;
}

static node *parse_arithmetic(parser *self, size_t level) {
    if (level == sizeof levels / sizeof *levels) {
        for (node *result = parse_signed(self);;) {
            if (accept_word(self, "|"))
                result = parse_filter(self, result);
            else if (accept_word(self, "is"))
                result = parse_test(self, result);
            else
                return result;
        }
    }
    node *left = parse_arithmetic(self, level + 1);
    while (next_among(self, levels[level])) {
        const value symbol = advance(self);
        left = new_node(self, NODE_OPERATOR, symbol, left, parse_arithmetic(self, level + 1));
    }
    return left;
}

/* a < b < c becomes a < b and b < c. */
static node *parse_comparison(parser *self) {
    static const char *const symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in", "not", NULL};
    node *left = parse_arithmetic(self, 0), *result = NULL;
    while (next_among(self, symbols)) {
        const value symbol = advance(self);
        if (value_is_word(symbol, "not"))
            expect_word(self, "in");
        node *right = parse_arithmetic(self, 0);
        node *link = new_node(self, NODE_OPERATOR, symbol, left, right);
        result = result ? new_node(self, NODE_AND, NONE, result, link) : link;
        left = right;
    }
    return result ? result : left;
}

static node *parse_not(parser *self) {
    if (!accept_word(self, "not"))
        return parse_comparison(self);
    return new_node(self, NODE_NOT, NONE, nested(self, parse_not), NULL);
}

static node *parse_and(parser *self) {
    node *left = parse_not(self);
    while (accept_word(self, "and"))
        left = new_node(self, NODE_AND, NONE, left, parse_not(self));
    return left;
}

node *parse_condition(parser *self) {
    node *left = parse_and(self);
    while (accept_word(self, "or"))
        left = new_node(self, NODE_OR, NONE, left, parse_and(self));
    return left;
}

static node *parse_choice(parser *self) {
    node *result = parse_condition(self);
    while (accept_word(self, "if")) {
        result = new_node(self, NODE_CHOICE, NONE, parse_condition(self), result);
        result->third = accept_word(self, "else") ? parse_expression(self) : NULL;
    }
    return result;
}

node *parse_expression(parser *self) {
    return nested(self, parse_choice);
}
