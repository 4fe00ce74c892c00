/* Every result takes its marks from the bytes that it is made of. */
#include "basics/utf8.h"
#include "template/builtins.h"

#include <string.h>
#include <utf8proc.h>

size_t string_next(marked_view text, size_t at) {
    int32_t code;
    return at + utf8_read(text.data + at, text.count - at, &code);
}

static int32_t code_at(marked_view text, size_t at) {
    int32_t code;
    utf8_read(text.data + at, text.count - at, &code);
    return code;
}

static bool space_is_at(marked_view text, size_t at) {
    const int32_t code = code_at(text, at);
    return unicode_is_space(code) || (code >= 0x1C && code <= 0x1F);
}

size_t string_find(context *work, marked_view text, size_t from, marked_view part) {
    const char *found = memmem(text.data + from, text.count - from, part.data, part.count);
    const size_t at = found ? (size_t)(found - text.data) : text.count;
    return work_spend(work, 1 + (at - from + part.count) / 32) && found ? at : SIZE_MAX;
}

static bool is_among(context *work, marked_view text, size_t at, const marked_view *letters) {
    if (!letters)
        return space_is_at(text, at);
    return string_find(work, *letters, 0, marked_part(text, at, string_next(text, at))) != SIZE_MAX;
}

static marked_view trim(context *work, marked_view text, const marked_view *letters, bool left,
                        bool right) {
    size_t start = 0, end = text.count;
    while (left && start < end && is_among(work, text, start, letters))
        start = string_next(text, start);
    while (right && end > start && is_among(work, text, utf8_before(text.data, end), letters))
        end = utf8_before(text.data, end);
    return marked_part(text, start, end);
}

marked_view string_trim(marked_view text, bool left, bool right) {
    return trim(NULL, text, NULL, left, right);
}

static marked_view text_argument(context *work, arguments given, size_t place, const char *name) {
    const value text = argument(given, place, name, UNDEFINED);
    if (text.kind != VALUE_STRING)
        return value_refuse(work, text, "search a string for").text;
    return text.text;
}

static value strip(context *work, value self, arguments given, bool left, bool right) {
    const bool spaces = value_is_absent(argument(given, 0, "chars", NONE));
    const marked_view text = value_text(work, self);
    const marked_view letters = spaces ? text : text_argument(work, given, 0, "chars");
    const marked_view kept = trim(work, text, spaces ? NULL : &letters, left, right);
    work_spend(work, text.count - kept.count);
    return STRING(kept);
}

value string_strip(context *work, value self, arguments given) {
    return strip(work, self, given, true, true);
}

value string_lstrip(context *work, value self, arguments given) {
    return strip(work, self, given, true, false);
}

value string_rstrip(context *work, value self, arguments given) {
    return strip(work, self, given, false, true);
}

static void split_at_spaces(context *work, marked_view rest, uint64_t cuts, value parts) {
    for (; work_spend(work, 1) && (rest = string_trim(rest, true, false)).count; cuts--) {
        size_t end = cuts ? 0 : rest.count;
        while (end < rest.count && !space_is_at(rest, end))
            end = string_next(rest, end);
        value_append(work, parts, STRING(marked_part(rest, 0, end)));
        rest = marked_part(rest, end, rest.count);
    }
}

value string_split(context *work, value self, arguments given) {
    const marked_view text = value_text(work, self);
    const value parts = value_new_list(work, VALUE_LIST);
    uint64_t cuts = (uint64_t)value_whole(work, argument(given, 1, "maxsplit", INTEGER(-1)));
    if (value_is_absent(argument(given, 0, "sep", NONE))) {
        work_spend(work, text.count / 2);
        split_at_spaces(work, text, cuts, parts);
        return parts;
    }
    const marked_view separator = text_argument(work, given, 0, "sep");
    if (!separator.count)
        return FAULT(work, "cannot split at an empty string");
    size_t start = 0;
    for (size_t at; cuts && (at = string_find(work, text, start, separator)) != SIZE_MAX; cuts--) {
        value_append(work, parts, STRING(marked_part(text, start, at)));
        start = at + separator.count;
    }
    value_append(work, parts, STRING(marked_part(text, start, text.count)));
    return parts;
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

value string_splitlines(context *work, value self, arguments given) {
    const marked_view text = value_text(work, self);
    const bool keep = value_truth(argument(given, 0, "keepends", NONE));
    const value lines = value_new_list(work, VALUE_LIST);
    for (size_t start = 0, next; start < text.count; start = next) {
        size_t end = start;
        while (end < text.count && !ends_line(code_at(text, end)))
            end = string_next(text, end);
        next = end < text.count ? string_next(text, end) : end;
        next += next < text.count && text.data[end] == '\r' && text.data[next] == '\n';
        if (!work_spend(work, (next - start) / 4))
            break;
        value_append(work, lines, STRING(marked_part(text, start, keep ? next : end)));
    }
    return lines;
}

value string_replace(context *work, value self, arguments given) {
    const marked_view text = value_text(work, self);
    const marked_view old = value_text(work, argument(given, 0, "old", UNDEFINED));
    const marked_view new = value_text(work, argument(given, 1, "new", UNDEFINED));
    const value count = argument(given, 2, "count", NONE);
    const size_t place = out_place(work);
    size_t done = 0;
    uint64_t left = value_is_absent(count) ? UINT64_MAX : (uint64_t)value_whole(work, count);
    for (size_t from = 0, at; left && (at = string_find(work, text, from, old)) != SIZE_MAX;
         left--) {
        emit(work, marked_part(text, done, at));
        emit(work, new);
        done = at + old.count;
        if (at == text.count)
            break;
        from = old.count ? done : string_next(text, at);
    }
    emit(work, marked_part(text, done, text.count));
    return out_take(work, place);
}

static value has_at_side(context *work, value self, arguments given, bool end) {
    const marked_view text = value_text(work, self);
    value wanted = argument(given, 0, "", UNDEFINED);
    if (given.count > 1)
        return work_fail(work, FERRY_UNSUPPORTED, "startswith and endswith take one argument");
    const value_list choices = wanted.kind == VALUE_TUPLE ? *wanted.list : (value_list){&wanted, 1};
    for (size_t i = 0; i < choices.count && work_spend(work, 1); i++) {
        if (choices.data[i].kind != VALUE_STRING)
            return value_refuse(work, choices.data[i], "search a string for");
        const size_t bytes = choices.data[i].text.count, start = end ? text.count - bytes : 0;
        if (bytes <= text.count &&
            value_equal(work, choices.data[i], STRING(marked_part(text, start, start + bytes))))
            return BOOLEAN(true);
    }
    return BOOLEAN(false);
}

value string_startswith(context *work, value self, arguments given) {
    return has_at_side(work, self, given, false);
}

value string_endswith(context *work, value self, arguments given) {
    return has_at_side(work, self, given, true);
}

value string_index(context *work, value self, arguments given) {
    const marked_view text = value_text(work, self);
    if (given.count > 1)
        return work_fail(work, FERRY_UNSUPPORTED, "find takes one argument");
    const size_t at = string_find(work, text, 0, text_argument(work, given, 0, "sub"));
    return at == SIZE_MAX ? INTEGER(-1) : INTEGER(utf8_count(text.data, at));
}

value string_count(context *work, value self, arguments given) {
    if (given.count > 1)
        return work_fail(work, FERRY_UNSUPPORTED, "count takes one argument");
    return INTEGER((int64_t)value_items(work, string_split(work, self, given)).count - 1);
}

typedef enum capitals {
    NO_LETTER,
    FIRST_LETTER,
    AFTER_UNCASED,
    AFTER_SPACE,
    EVERY_LETTER
} capitals;

static value change_case(context *work, value self, capitals rule) {
    const marked_view text = value_text(work, self);
    const size_t place = out_place(work);
    bool capital = rule != NO_LETTER;
    for (size_t at = 0; at < text.count && work->status == FERRY_OK; at = string_next(text, at)) {
        const int32_t code = code_at(text, at);
        if (capital && code == 0xDF) /* ß */
            emit_bytes(work, rule == EVERY_LETTER ? "SS" : "Ss", 2, text.marks[at]);
        else
            emit_code(work, capital ? utf8proc_toupper(code) : utf8proc_tolower(code),
                      text.marks[at]);
        capital = rule == EVERY_LETTER ||
                  (rule == AFTER_UNCASED && !utf8proc_islower(code) && !utf8proc_isupper(code)) ||
                  (rule == AFTER_SPACE &&
                   (space_is_at(text, at) || (code > 0 && code < 0x80 && strchr("-({[<", code))));
    }
    return out_take(work, place);
}

#define CASE_BUILTIN(name, rule)                                                                   \
    value name(context *work, value self, arguments given) {                                       \
        (void)given;                                                                               \
        return change_case(work, self, rule);                                                      \
    }
CASE_BUILTIN(string_lower, NO_LETTER)
CASE_BUILTIN(string_upper, EVERY_LETTER)
CASE_BUILTIN(string_capitalize, FIRST_LETTER)
CASE_BUILTIN(string_title, AFTER_UNCASED)
CASE_BUILTIN(filter_title, AFTER_SPACE)

value string_join(context *work, value self, arguments given) {
    return filter_join(work, argument(given, 0, "", UNDEFINED),
                       (arguments){&(binding){NULL, self}, 1});
}

value filter_indent(context *work, value self, arguments given) {
    value margin = argument(given, 0, "width", INTEGER(4));
    if (margin.kind != VALUE_STRING)
        margin = value_operate(work, "*", value_word(" "), margin);
    const bool first = value_truth(argument(given, 1, "first", NONE));
    const bool blank = value_truth(argument(given, 2, "blank", NONE));
    const value ended = value_operate(work, "~", self, value_word("\n"));
    const value_list lines = value_items(work, string_splitlines(work, ended, (arguments){0}));
    const size_t place = out_place(work);
    for (size_t i = 0; i < lines.count; i++) {
        emit_word(work, i ? "\n" : "");
        if (i ? blank || lines.data[i].text.count : first)
            emit_value(work, margin);
        emit_value(work, lines.data[i]);
    }
    return out_take(work, place);
}

/* The argument that a field names: the next one, one by its digit, or one by its name. */
static value format_field(context *work, marked_view field, arguments given, size_t *next) {
    size_t place = field.count ? SIZE_MAX : (*next)++;
    if (field.count == 1 && field.data[0] >= '0' && field.data[0] <= '9')
        place = (size_t)(field.data[0] - '0');
    for (size_t i = 0; i < given.count && work_spend(work, 1); i++)
        if (given.data[i].name ? value_is_word(STRING(field), given.data[i].name) : i == place)
            return given.data[i].value;
    return work_fail(work, FERRY_UNSUPPORTED, "format() cannot fill {%.*s}", (int)field.count,
                     field.data);
}

value string_format(context *work, value self, arguments given) {
    const marked_view text = value_text(work, self);
    const size_t place = out_place(work);
    for (size_t at = 0, next = 0; at < text.count && work->status == FERRY_OK; at++) {
        const char letter = text.data[at];
        const bool doubled = at + 1 < text.count && text.data[at + 1] == letter;
        if (letter != '{' || doubled) {
            emit(work, marked_part(text, at, at + 1));
            at += doubled && (letter == '{' || letter == '}');
            continue;
        }
        const size_t end = string_find(work, text, at, value_word("}").text);
        if (end == SIZE_MAX)
            FAULT(work, "a format's { is not closed");
        else
            emit_value(work, format_field(work, marked_part(text, at + 1, end), given, &next));
        at = end;
    }
    return out_take(work, place);
}

value string_percent(context *work, marked_view format, value values) {
    const value_list items = values.kind == VALUE_TUPLE ? *values.list : (value_list){&values, 1};
    const size_t place = out_place(work);
    for (size_t at = 0, next = 0; at < format.count && work->status == FERRY_OK; at++) {
        if (format.data[at] != '%' || (++at < format.count && format.data[at] == '%'))
            emit(work, marked_part(format, at, at + 1));
        else if (at == format.count || next == items.count ||
                 (format.data[at] != 's' && format.data[at] != 'd'))
            work_fail(work, FERRY_UNSUPPORTED, "a format may hold one %%s or %%d for each value");
        else if (format.data[at] == 'd')
            emit_value(work, INTEGER(value_whole(work, items.data[next++])));
        else
            emit_value(work, items.data[next++]);
    }
    return out_take(work, place);
}
