#include "tokenizer/pattern.h"

#include "basics/fail.h"
#include "basics/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"

/* The escapes that mean something else in PCRE2. NULL is what it cannot say. */
static const struct {
    char letter;
    const char *alone, *in_class;
} escapes[] = {
    {'s', "\\p{White_Space}", "\\p{White_Space}"},
    {'S', "\\P{White_Space}", "\\P{White_Space}"},
    {'w', "[" WORD "]", WORD},
    {'W', "[^" WORD "]", NULL},
    {'h', "[0-9a-fA-F]", "0-9a-fA-F"},
    {'H', "[^0-9a-fA-F]", NULL},
    {'v', "\\x0B", "\\x0B"},
    {'V', NULL, NULL},
    {'K', NULL, NULL},
    {'Q', NULL, NULL},
};

typedef struct translation {
    const char *at, *end;
    int classes; /* how many are open */
    char piece[80];
} translation;

static pcre2_code *compile(const char *source, size_t bytes, uint32_t options, int *code) {
    PCRE2_SIZE place;
    return pcre2_compile((PCRE2_SPTR)source, bytes, options | PCRE2_UTF, code, &place, NULL);
}

/* A bare script's name takes in the script's extensions in PCRE2, but not in Oniguruma. */
static const char *translate_property(translation *self) {
    const char *name = self->at + 3;
    const int length = (int)strcspn(name, "}");
    if (length > 60 || name[length] != '}')
        return NULL;
    const char letter = self->at[1];
    self->at = name + length + 1;
    int code;
    snprintf(self->piece, sizeof self->piece, "\\%c{sc:%.*s}", letter, length, name);
    pcre2_code *script = compile(self->piece, strlen(self->piece), 0, &code);
    if (!script)
        snprintf(self->piece, sizeof self->piece, "\\%c{%.*s}", letter, length, name);
    pcre2_code_free(script);
    return self->piece;
}

static const char *translate_escape(translation *self) {
    const char *at = self->at;
    if ((at[1] == 'p' || at[1] == 'P') && at[2] == '{')
        return translate_property(self);
    if (at[1] == 'u' && self->end - at >= 6) {
        self->at += 6;
        snprintf(self->piece, sizeof self->piece, "\\x{%.4s}", at + 2);
        return self->piece;
    }
    if (!at[1])
        return NULL;
    self->at += 2;
    for (size_t i = 0; i < sizeof escapes / sizeof *escapes; i++)
        if (escapes[i].letter == at[1])
            return self->classes ? escapes[i].in_class : escapes[i].alone;
    snprintf(self->piece, sizeof self->piece, "%.2s", at);
    return self->piece;
}

/* Returns PCRE2's spelling of what comes next, or NULL. The source ends with a NUL. */
static const char *translate_next(translation *self) {
    if (*self->at == '\\')
        return translate_escape(self);
    const char letter = *self->at++, *rest = self->at;
    if (!letter)
        return "\\x00";
    if (self->classes) {
        if ((letter == '&' && *rest == '&') || (letter == '[' && (*rest == '^' || *rest == ':')))
            return NULL;
        self->classes += (letter == '[') - (letter == ']');
        if (self->classes && (letter == '[' || letter == ']'))
            return ""; /* a class inside a class adds its members */
    } else if (letter == '[') {
        self->classes = 1;
    } else if (letter == '{') {
        const size_t length = strspn(rest, "0123456789,");
        if (length && rest[length] == '}' && rest[length + 1] == '+')
            return NULL; /* possessive in one dialect, and repeated in the other */
        if (*rest == ',' && length > 1 && rest[length] == '}')
            return "{0";
    } else if (letter == '(' &&
               (*rest == '*' || (*rest == '?' && memchr(rest, 'm', strspn(rest, "?imx-"))))) {
        return NULL;
    }
    self->piece[0] = letter;
    self->piece[1] = '\0';
    return self->piece;
}

static ferry_status translate(setting_text source, byte_list *out, ferry_error *error) {
    translation state = {source.data, source.data + source.bytes};
    const char *piece = "(*LF)";
    while (byte_list_append(out, piece, strlen(piece))) {
        if (state.at >= state.end)
            return FERRY_OK;
        const char *place = state.at;
        if (!(piece = translate_next(&state)))
            return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                             "the tokenizer's regular expression is not supported at \"%.20s\"",
                             place);
    }
    return TEXT_NO_MEMORY(error);
}

ferry_status pattern_create(setting_text source, bool literal, pattern **created,
                            ferry_error *error) {
    int code = 0;
    if (literal) {
        *created = compile(source.data, source.bytes, PCRE2_LITERAL, &code);
    } else {
        byte_list translated = {0};
        const ferry_status status = translate(source, &translated, error);
        if (status == FERRY_OK)
            *created = compile(translated.data, translated.count,
                               PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &code);
        free(translated.data);
        FERRY_TRY(status);
    }
    if (!*created) {
        char cause[160];
        pcre2_get_error_message(code, (PCRE2_UCHAR *)cause, sizeof cause);
        return TEXT_FAIL(error, FERRY_UNSUPPORTED, "the tokenizer's regular expression %.200s: %s",
                         source.data, cause);
    }
    pcre2_jit_compile(*created, PCRE2_JIT_COMPLETE); /* where it fails, PCRE2 interprets */
    return FERRY_OK;
}

ferry_status pattern_read(const json_t *step, pattern **created, ferry_error *error) {
    const json_t *holder = json_object_get(step, "pattern");
    const bool literal = json_is_string(json_object_get(holder, "String"));
    if (!literal && !json_is_string(json_object_get(holder, "Regex")))
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the tokenizer's %s has no pattern",
                         setting_string(step, "type", "step").data);
    return pattern_create(setting_string(holder, literal ? "String" : "Regex", ""), literal,
                          created, error);
}

void matcher_release(matcher *self) {
    pcre2_match_data_free(self->data);
    pcre2_match_context_free(self->context);
}

static ferry_status search(const pattern *self, matcher *memory, marked_view text, size_t from,
                           match *result, ferry_error *error) {
    if ((!memory->data && !(memory->data = pcre2_match_data_create(1, NULL))) ||
        (!memory->context && !(memory->context = pcre2_match_context_create(NULL))))
        return TEXT_NO_MEMORY(error);
    /* One long word may take steps in proportion to its length, but no more. */
    const uint64_t steps = 1000000 + 32 * (uint64_t)text.count;
    pcre2_set_match_limit(memory->context, steps > UINT32_MAX ? UINT32_MAX : (uint32_t)steps);
    pcre2_set_heap_limit(memory->context, 256 << 10);
    int code = pcre2_match(self, (PCRE2_SPTR)text.data, text.count, from, PCRE2_NO_UTF_CHECK,
                           memory->data, memory->context);
    if (code == PCRE2_ERROR_JIT_STACKLIMIT)
        code = pcre2_match(self, (PCRE2_SPTR)text.data, text.count, from,
                           PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, memory->data, memory->context);
    if (code == PCRE2_ERROR_NOMEMORY)
        return TEXT_NO_MEMORY(error);
    if (code < PCRE2_ERROR_NOMATCH)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "the tokenizer's regular expression takes too many steps on this text");
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(memory->data);
    *result = code < 0 ? (match){text.count, text.count, false} : (match){ends[0], ends[1], true};
    return FERRY_OK;
}

ferry_status pattern_next(const pattern *self, matcher *memory, marked_view text, match *last,
                          ferry_error *error) {
    const match before = *last;
    FERRY_TRY(search(self, memory, text, before.end, last, error));
    if (!before.found || !last->found || last->end != before.end)
        return FERRY_OK;
    /* An empty match does not count where the last one ended. */
    last->found = false;
    if (before.end == text.count)
        return FERRY_OK;
    int32_t code;
    const size_t length = utf8_read(text.data + before.end, text.count - before.end, &code);
    return search(self, memory, text, before.end + length, last, error);
}

ferry_status check_growth(size_t bytes, size_t limit, ferry_error *error) {
    if (bytes <= limit)
        return FERRY_OK;
    return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the tokenizer makes the text over 16 times as long");
}

ferry_status pattern_replace(const pattern *self, matcher *memory, marked_view text,
                             setting_text content, size_t limit, marked_text *out,
                             ferry_error *error) {
    for (match next = {0}; text.count;) {
        const size_t done = next.end;
        FERRY_TRY(pattern_next(self, memory, text, &next, error));
        if (!marked_append_view(out, marked_part(text, done, next.start)))
            return TEXT_NO_MEMORY(error);
        if (!next.found)
            break;
        FERRY_TRY(check_growth(out->bytes.count + content.bytes, limit, error));
        const int marks = next.end > next.start ? marks_between(text, next.start, next.end)
                                                : text.marks[next.start ? next.start - 1 : 0];
        if (!marked_append(out, content.data, content.bytes, marks))
            return TEXT_NO_MEMORY(error);
    }
    return FERRY_OK;
}
