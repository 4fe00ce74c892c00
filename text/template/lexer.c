#include "template/lexer.h"

#include "basics/utf8.h"
#include "template/builtins.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const char *rest_of(const lexer *self) {
    return self->source.data + self->at;
}

static void skip_spaces(lexer *self) {
    const marked_view rest = marked_part(self->source, self->at, self->source.count);
    self->at = self->source.count - string_trim(rest, true, false).count;
}

static value take(lexer *self, size_t bytes) {
    const size_t place = out_place(self->work);
    emit_bytes(self->work, rest_of(self), bytes, 0);
    self->at += bytes;
    return out_take(self->work, place);
}

/* Passes the end of a tag, if it comes next, and the white space that goes with it. */
static bool close_tag(lexer *self, char closer) {
    const char *at = rest_of(self);
    const bool sign = *at == '-' || (*at == '+' && closer != '}');
    if (at[sign] != closer || at[sign + 1] != '}')
        return false;
    self->at += 2U + sign;
    if (*at == '-')
        skip_spaces(self);
    else if (!sign && closer != '}' && *rest_of(self) == '\n')
        self->at++;
    return true;
}

/* The text up to the tag at `end`, less the white space that the tag takes. */
static marked_view text_before_tag(const lexer *self, size_t end) {
    const marked_view text = marked_part(self->source, self->at, end);
    const char *tag = self->source.data + end;
    if (end == self->source.count || tag[2] == '+' || (tag[1] == '{' && tag[2] != '-'))
        return text;
    const marked_view trimmed = string_trim(text, false, true);
    if (tag[2] == '-')
        return trimmed;
    for (size_t at = end; at >= self->at + trimmed.count; at--)
        if (at == 0 || self->source.data[at - 1] == '\n')
            return marked_part(self->source, self->at, at);
    return text;
}

/* Passes a whole tag that holds just this word, if one comes next. */
static bool pass_block(lexer *self, const char *word) {
    lexer trial = *self;
    if (strncmp(rest_of(self), "{%", 2) != 0)
        return false;
    trial.at += 2U + (rest_of(self)[2] == '-' || rest_of(self)[2] == '+');
    skip_spaces(&trial);
    if (strncmp(rest_of(&trial), word, strlen(word)) != 0)
        return false;
    trial.at += strlen(word);
    skip_spaces(&trial);
    if (!close_tag(&trial, '%'))
        return false;
    self->at = trial.at;
    return true;
}

static lexeme read_raw(lexer *self) {
    self->at -= strncmp(rest_of(self) - 3, "%}\n", 3) == 0 && rest_of(self)[-4] != '-';
    for (size_t end = self->at; end < self->source.count; end++) {
        lexer trial = *self;
        trial.at = end;
        if (pass_block(&trial, "endraw")) {
            const marked_view text = text_before_tag(self, end);
            self->at = trial.at;
            return (lexeme){LEXEME_TEXT, STRING(text)};
        }
    }
    return (lexeme){LEXEME_END, FAULT(self->work, "a raw block is not closed")};
}

static lexeme read_outside(lexer *self) {
    const char *source = self->source.data;
    size_t end = self->at;
    while (end < self->source.count &&
           (source[end] != '{' || !source[end + 1] || !strchr("{%#", source[end + 1])))
        end++;
    if (end > self->at) {
        const marked_view text = text_before_tag(self, end);
        self->at = end;
        return (lexeme){LEXEME_TEXT, STRING(text)};
    }
    if (pass_block(self, "raw"))
        return read_raw(self);
    const char kind = source[end + 1];
    self->at += 2U + (source[end + 2] == '-' || source[end + 2] == '+');
    if (kind != '#') {
        self->closer = kind == '{' ? '}' : '%';
        return (lexeme){kind == '{' ? LEXEME_OPEN_PRINT : LEXEME_OPEN_BLOCK};
    }
    for (; self->at < self->source.count; self->at++)
        if (close_tag(self, '#'))
            return (lexeme){LEXEME_TEXT, value_word("")};
    return (lexeme){LEXEME_END, FAULT(self->work, "a comment is not closed")};
}

/* Python's escapes. One that it does not know keeps its backslash. */
static void read_escape(lexer *self) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *at = rest_of(self), *simple = memchr(letters, *at, sizeof letters - 1);
    const size_t hex = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    char digits[9] = "";
    if (simple || *at == '\n') {
        emit_bytes(self->work, simple ? &meanings[simple - letters] : "", simple != NULL, 0);
        self->at++;
    } else if (hex || (*at >= '0' && *at <= '7')) {
        memcpy(digits, at + (hex != 0), strnlen(at + (hex != 0), hex ? hex : 3));
        const size_t length = strspn(digits, hex ? DIGITS "abcdefABCDEF" : "01234567");
        const unsigned long code = strtoul(digits, NULL, hex ? 16 : 8);
        if (length < hex || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            FAULT(self->work, "the escape \\%c%s is not a character", *at, digits);
        emit_code(self->work, (int32_t)code, 0);
        self->at += length + (hex != 0);
    } else {
        emit_word(self->work, "\\");
    }
}

static value read_string(lexer *self) {
    const size_t place = out_place(self->work);
    const char quote = self->source.data[self->at++];
    while (self->at < self->source.count && *rest_of(self) != quote) {
        const char *letter = &self->source.data[self->at++];
        if (*letter == '\\')
            read_escape(self);
        else
            emit_bytes(self->work, letter, 1, 0);
    }
    if (self->at == self->source.count)
        FAULT(self->work, "a string is not closed");
    else
        self->at++;
    return out_take(self->work, place);
}

static value read_number(lexer *self) {
    const char *at = rest_of(self);
    size_t length = strspn(at, DIGITS);
    if (at[-1] != '.' && at[length] == '.' && strspn(at + length + 1, DIGITS)) /* not in x.0.1 */
        length += 1 + strspn(at + length + 1, DIGITS);
    if (at[length] == 'e' || at[length] == 'E') {
        const size_t sign = at[length + 1] == '-' || at[length + 1] == '+';
        const size_t digits = strspn(at + length + 1 + sign, DIGITS);
        length += digits ? 1 + sign + digits : 0;
    }
    self->at += length;
    json_t *parsed = json_loadb(at, length, JSON_DECODE_ANY, NULL); /* in any locale */
    const value number = !parsed ? FAULT(self->work, "%.*s is not a number", (int)length, at)
                         : json_is_real(parsed) ? FLOAT(json_real_value(parsed))
                                                : INTEGER(json_integer_value(parsed));
    json_decref(parsed);
    return number;
}

static lexeme read_inside(lexer *self) {
    const char *at = rest_of(self);
    if (!self->brackets && close_tag(self, self->closer)) {
        self->closer = '\0';
        return (lexeme){LEXEME_CLOSE};
    }
    if (*at == '"' || *at == '\'')
        return (lexeme){LEXEME_LITERAL, read_string(self)};
    if (*at >= '0' && *at <= '9')
        return (lexeme){LEXEME_LITERAL, read_number(self)};
    const size_t name = strspn(at, LETTERS DIGITS);
    if (name > 64)
        work_fail(self->work, FERRY_OVER_LIMIT, "a name is longer than 64 bytes");
    if (name)
        return (lexeme){LEXEME_NAME, take(self, name)};
    if (!*at || !strchr("+-*/%~<>=!|.,:()[]{}", *at))
        return (lexeme){LEXEME_END, FAULT(self->work, "unexpected \"%.8s\"", at)};
    self->brackets += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
    const bool pair = (strchr("<>=!", *at) && at[1] == '=') || (strchr("*/", *at) && at[1] == *at);
    return (lexeme){LEXEME_SYMBOL, take(self, 1U + pair)};
}

void lexer_advance(lexer *self) {
    if (self->closer)
        skip_spaces(self);
    for (; self->counted < self->at; self->counted++)
        self->work->line += self->source.data[self->counted] == '\n';
    if (self->at < self->source.count && self->work->status == FERRY_OK)
        self->next = self->closer ? read_inside(self) : read_outside(self);
    else
        self->next = (lexeme){LEXEME_END};
    if (self->work->status != FERRY_OK)
        self->next = (lexeme){LEXEME_END};
}

void lexer_start(lexer *self, context *work, const char *source, size_t bytes) {
    work->line = 1;
    if (utf8_valid_bytes(source, bytes) != bytes)
        FAULT(work, "it is not UTF-8");
    const size_t place = out_place(work);
    for (size_t at = bytes >= 3 && memcmp(source, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; at < bytes;
         at++) {
        at += source[at] == '\r' && at + 1 < bytes && source[at + 1] == '\n';
        const bool line_end = source[at] == '\r' || source[at] == '\n';
        if (!line_end || at + 1 < bytes) /* Jinja drops the last */
            emit_bytes(work, line_end ? "\n" : source + at, 1, 0);
    }
    *self = (lexer){work, out_take(work, place).text};
    lexer_advance(self);
}
