/* Values as Python prints them, and as its json module writes them. jansson cannot do the second,
 * as each byte must keep its marks. */
#include "basics/utf8.h"
#include "template/builtins.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

typedef struct print_style {
    bool json, ascii, sorted;
    value indent, comma, colon;
} print_style;

/* The fewest digits that give the number back. No locale's decimal sign gets through. */
static void emit_float(context *work, double number, bool json) {
    emit_word(work, signbit(number) && !isnan(number) ? "-" : "");
    if (!isfinite(number)) {
        emit_word(work, isnan(number) ? (json ? "NaN" : "nan") : (json ? "Infinity" : "inf"));
        return;
    }
    char text[48], digits[48];
    for (int precision = 0; precision <= 16; precision++) {
        snprintf(text, sizeof text, "%.*e", precision, fabs(number));
        if (!work_spend(work, 10) || strtod(text, NULL) == fabs(number))
            break;
    }
    const char *tail = text;
    int count = 0;
    for (; *tail != 'e'; tail++)
        if (*tail >= '0' && *tail <= '9')
            digits[count++] = *tail;
    const int exponent = (int)strtol(tail + 1, NULL, 10);
    const bool plain = exponent >= -4 && exponent < 16;
    const int point = plain ? exponent + 1 : 1; /* digits before it */
    for (int i = point > 0 ? 0 : point - 1; i < count || (plain && i <= point); i++) {
        emit_word(work, i == point ? "." : "");
        emit_bytes(work, i >= 0 && i < count ? &digits[i] : "0", 1, 0);
    }
    emit_word(work, plain ? "" : tail);
}

/* Leaves `escape` empty for a character that stands for itself. */
static void escape_code(int32_t code, char quote, const print_style *style, char escape[16]) {
    static const char controls[] = "\n\r\t\b\f";
    const char *control = code < ' ' ? memchr(controls, code, style->json ? 5 : 3) : NULL;
    const utf8proc_category_t category = utf8proc_category(code);
    const unsigned number = (unsigned)code & 0x1FFFFFU;
    *escape = '\0';
    if (control || code == quote || code == '\\')
        snprintf(escape, 16, "\\%c", control ? "nrtbf"[control - controls] : code);
    else if (style->json && style->ascii && code > 0xFFFF)
        snprintf(escape, 16, "\\u%04x\\u%04x", 0xD7C0 + number / 1024, 0xDC00 + number % 1024);
    else if (style->json && (code < ' ' || (style->ascii && code > '~')))
        snprintf(escape, 16, "\\u%04x", number);
    else if (!style->json && code != ' ' && (!category || category >= UTF8PROC_CATEGORY_ZS))
        snprintf(escape, 16,
                 code < 0x100     ? "\\x%02x"
                 : code < 0x10000 ? "\\u%04x"
                                  : "\\U%08x",
                 number);
}

static void emit_quoted(context *work, marked_view text, const print_style *style) {
    const bool doubled =
        style->json || (memchr(text.data, '\'', text.count) && !memchr(text.data, '"', text.count));
    const char quote = doubled ? '"' : '\'';
    emit_bytes(work, &quote, 1, 0);
    for (size_t at = 0, length; at < text.count && work->status == FERRY_OK; at += length) {
        int32_t code;
        char escape[16];
        length = utf8_read(text.data + at, text.count - at, &code);
        escape_code(code, quote, style, escape);
        if (*escape)
            emit_bytes(work, escape, strlen(escape), text.marks[at]);
        else
            emit(work, marked_part(text, at, at + length));
    }
    emit_bytes(work, &quote, 1, 0);
}

static void emit_styled(context *work, value self, const print_style *style, int level);

static void break_line(context *work, const print_style *style, int level) {
    if (value_is_absent(style->indent))
        return;
    emit_word(work, "\n");
    while (level--)
        emit_value(work, style->indent);
}

static void emit_member(context *work, value pair, const print_style *style, int level) {
    const value key = pair.list->data[0];
    const char *quote = style->json && key.kind != VALUE_STRING ? "\"" : "";
    emit_word(work, quote);
    emit_styled(work, key, style, level);
    emit_word(work, quote);
    emit_value(work, style->colon);
    emit_styled(work, pair.list->data[1], style, level);
}

static void emit_container(context *work, value self, const print_style *style, int level) {
    const bool dict = self.kind == VALUE_DICT, tuple = self.kind == VALUE_TUPLE && !style->json;
    const arguments by_case = {&(binding){NULL, BOOLEAN(true)}, 1};
    if (dict)
        self = (style->sorted ? filter_dictsort : dict_items)(work, self, by_case);
    const value_list items = value_items(work, self);
    emit_word(work, dict ? "{" : tuple ? "(" : "[");
    for (size_t i = 0; i < items.count && work->status == FERRY_OK; i++) {
        if (i)
            emit_value(work, style->comma);
        break_line(work, style, level + 1);
        (dict ? emit_member : emit_styled)(work, items.data[i], style, level + 1);
    }
    if (items.count)
        break_line(work, style, level);
    emit_word(work, dict ? "}" : !tuple ? "]" : items.count == 1 ? ",)" : ")");
}

static void emit_styled(context *work, value self, const print_style *style, int level) {
    if (!work_enter(work))
        return;
    char digits[24];
    if (self.kind == VALUE_NONE) {
        emit_word(work, style->json ? "null" : "None");
    } else if (self.kind == VALUE_BOOLEAN) {
        static const char *const words[2][2] = {{"False", "True"}, {"false", "true"}};
        emit_word(work, words[style->json][self.integer]);
    } else if (self.kind == VALUE_INTEGER) {
        snprintf(digits, sizeof digits, "%" PRId64, self.integer);
        emit_word(work, digits);
    } else if (self.kind == VALUE_FLOAT) {
        emit_float(work, self.real, style->json);
    } else if (self.kind == VALUE_STRING) {
        emit_quoted(work, self.text, style);
    } else if (value_is_list(self) || self.kind == VALUE_DICT) {
        emit_container(work, self, style, level);
    } else if (self.kind == VALUE_UNDEFINED && !style->json) {
        emit_word(work, "Undefined");
    } else {
        value_refuse(work, self, "print");
    }
    work->depth--;
}

void emit_value(context *work, value self) {
    if (self.kind == VALUE_STRING)
        emit(work, self.text);
    else if (self.kind != VALUE_UNDEFINED)
        emit_styled(work, self, &(print_style){.comma = value_word(", "), value_word(": ")}, 0);
}

marked_view value_text(context *work, value self) {
    if (self.kind == VALUE_STRING)
        return self.text;
    const size_t place = out_place(work);
    emit_value(work, self);
    return out_take(work, place).text;
}

void emit_escaped(context *work, marked_view text) {
    static const char letters[] = "&<>'\"";
    static const char *const escapes[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    for (size_t at = 0; at < text.count && work->status == FERRY_OK; at++) {
        const char *letter = memchr(letters, text.data[at], sizeof letters - 1);
        const char *escape = letter ? escapes[letter - letters] : NULL;
        emit_bytes(work, escape ? escape : text.data + at, escape ? strlen(escape) : 1,
                   text.marks[at]);
    }
}

/* The arguments are those of transformers' own filter. */
value filter_tojson(context *work, value self, arguments given) {
    print_style style = {true, value_truth(argument(given, 0, "ensure_ascii", NONE)),
                         value_truth(argument(given, 3, "sort_keys", NONE)),
                         argument(given, 1, "indent", NONE)};
    if (value_is_whole(style.indent))
        style.indent = value_operate(work, "*", value_word(" "), style.indent);
    const value separators = argument(given, 2, "separators", NONE);
    const bool usual = value_is_absent(separators);
    style.comma = usual ? value_word(value_is_absent(style.indent) ? ", " : ",")
                        : value_item(work, separators, INTEGER(0));
    style.colon = usual ? value_word(": ") : value_item(work, separators, INTEGER(1));
    const size_t place = out_place(work);
    emit_styled(work, self, &style, 0);
    return out_take(work, place);
}
