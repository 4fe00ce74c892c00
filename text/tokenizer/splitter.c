#include "tokenizer/splitter.h"

#include "basics/fail.h"
#include "basics/utf8.h"

#include <string.h>

#define WORD "\\w\\x{200C}\\x{200D}"
#define PUNCTUATION "[!-/:-@\\[-`{-~\\p{P}]"
#define GPT2_WORDS                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* The bytes that are invisible in Latin-1 take the characters from U+0100 on, in order. */
static int32_t letter_of_byte(int byte) {
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121 + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

int byte_of_letter(int32_t code) {
    if (code < 0x100)
        return code >= 0 && letter_of_byte(code) == code ? code : -1;
    if (code <= 0x142)
        return code <= 0x120 ? code - 0x100 : code - 0x121 + 0x7F;
    return code == 0x143 ? 0xAD : -1;
}

static ferry_status add(splitter *self, splitter_step step, ferry_error *error) {
    FERRY_TRY(settings_check_room(self->count, "pre-tokenizer", error));
    for (size_t i = 0; i < self->count; i++) /* each would double the text */
        if (step.kind == SPLIT_BYTES && self->steps[i].kind == SPLIT_BYTES)
            return TEXT_FAIL(error, FERRY_UNSUPPORTED, "the pre-tokenizer has ByteLevel twice");
    self->steps[self->count++] = step;
    return FERRY_OK;
}

static ferry_status add_pattern(splitter *self, setting_text source, bool literal,
                                split_behavior behavior, bool invert, ferry_error *error) {
    FERRY_TRY(add(self, (splitter_step){SPLIT_PATTERN, NULL, behavior, invert}, error));
    return pattern_create(source, literal, &self->steps[self->count - 1].pattern, error);
}

static ferry_status add_regex(splitter *self, const char *source, split_behavior behavior,
                              ferry_error *error) {
    return add_pattern(self, (setting_text){source, strlen(source)}, false, behavior, false, error);
}

static ferry_status read_behavior(const json_t *step, split_behavior *behavior,
                                  ferry_error *error) {
    static const char *const names[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
    const char *name = setting_string(step, "behavior", names[0]).data;
    for (*behavior = SPLIT_ISOLATED; *behavior <= SPLIT_CONTIGUOUS; ++*behavior)
        if (strcmp(name, names[*behavior]) == 0)
            return FERRY_OK;
    return TEXT_FAIL(error, FERRY_UNSUPPORTED, "the pre-tokenizer's behavior \"%s\" is unknown",
                     name);
}

static ferry_status read_byte_level(splitter *self, const json_t *step, ferry_error *error) {
    if (setting_flag(step, "add_prefix_space", true))
        FERRY_TRY(add(self,
                      (splitter_step){SPLIT_SPACES, .space = {" ", 1}, .prepend = PREPEND_ALWAYS},
                      error));
    if (setting_flag(step, "use_regex", true))
        FERRY_TRY(add_regex(self, GPT2_WORDS, SPLIT_ISOLATED, error));
    return add(self, (splitter_step){SPLIT_BYTES}, error);
}

static ferry_status read_metaspace(splitter *self, const json_t *step, ferry_error *error) {
    const setting_text space = setting_string(step, "replacement", METASPACE);
    int32_t code;
    if (!space.bytes || utf8_read(space.data, space.bytes, &code) != space.bytes)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "Metaspace's replacement is not one character");
    const prepend_scheme prepend = setting_prepend_scheme(step);
    FERRY_TRY(add(self, (splitter_step){SPLIT_SPACES, .space = space, .prepend = prepend}, error));
    if (!setting_flag(step, "split", true))
        return FERRY_OK;
    return add_pattern(self, space, true, SPLIT_WITH_NEXT, false, error);
}

static ferry_status read_step(void *user, const json_t *step, ferry_error *error) {
    splitter *self = user;
    split_behavior behavior;
    FERRY_TRY(read_behavior(step, &behavior, error));
    if (setting_is(step, "type", "ByteLevel"))
        return read_byte_level(self, step, error);
    if (setting_is(step, "type", "Metaspace"))
        return read_metaspace(self, step, error);
    if (setting_is(step, "type", "Split")) {
        const bool invert = setting_flag(step, "invert", false);
        FERRY_TRY(add(self, (splitter_step){SPLIT_PATTERN, NULL, behavior, invert}, error));
        return pattern_read(step, &self->steps[self->count - 1].pattern, error);
    }
    if (setting_is(step, "type", "Digits")) {
        const bool apart = setting_flag(step, "individual_digits", false);
        return add_regex(self, "\\p{N}", apart ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS, error);
    }
    if (setting_is(step, "type", "Punctuation"))
        return add_regex(self, PUNCTUATION, behavior, error);
    if (setting_is(step, "type", "WhitespaceSplit"))
        return add_regex(self, "\\s+", SPLIT_REMOVED, error);
    if (setting_is(step, "type", "Whitespace")) {
        static const char words[] = "[" WORD "]+|[^" WORD "\\s]+";
        return add_pattern(self, (setting_text){words, sizeof words - 1}, false, SPLIT_REMOVED,
                           true, error);
    }
    if (setting_is(step, "type", "BertPreTokenizer")) {
        FERRY_TRY(add_regex(self, "\\s+", SPLIT_REMOVED, error));
        return add_regex(self, PUNCTUATION, SPLIT_ISOLATED, error);
    }
    if (setting_is(step, "type", "CharDelimiterSplit"))
        return add_pattern(self, setting_string(step, "delimiter", " "), true, SPLIT_REMOVED, false,
                           error);
    return settings_refuse(step, "pre-tokenizer", error);
}

ferry_status splitter_read(splitter *self, const json_t *settings, ferry_error *error) {
    return settings_read_steps(settings, "pretokenizers", read_step, self, error);
}

void splitter_release(splitter *self) {
    for (size_t i = 0; i < self->count; i++)
        pcre2_code_free(self->steps[i].pattern);
}

static bool replace_spaces(const splitter_step *step, marked_view text, marked_text *out) {
    const setting_text space = step->space;
    const bool has_one = text.data[0] == ' ' || (text.count >= space.bytes &&
                                                 memcmp(text.data, space.data, space.bytes) == 0);
    const bool wants_one = step->prepend == PREPEND_ALWAYS ||
                           (step->prepend == PREPEND_FIRST && (text.marks[0] & MARK_FIRST));
    if (wants_one && !has_one && !marked_append(out, space.data, space.bytes, text.marks[0]))
        return false;
    for (const char *next; (next = memchr(text.data, ' ', text.count));) {
        const size_t at = (size_t)(next - text.data);
        if (!marked_append_view(out, marked_part(text, 0, at)) ||
            !marked_append(out, space.data, space.bytes, text.marks[at]))
            return false;
        text = marked_part(text, at + 1, text.count);
    }
    return marked_append_view(out, text);
}

static bool spell_bytes(marked_view text, marked_text *out) {
    for (size_t i = 0; i < text.count; i++)
        if (!marked_append_code(out, letter_of_byte((unsigned char)text.data[i]), text.marks[i]))
            return false;
    return true;
}

static ferry_status run_step(splitting *self, size_t index, marked_view text, ferry_error *error);

static bool joins(split_behavior behavior, bool after_match, bool is_match) {
    return (behavior == SPLIT_CONTIGUOUS && after_match == is_match) ||
           (behavior == SPLIT_WITH_PREVIOUS && !after_match && is_match) ||
           (behavior == SPLIT_WITH_NEXT && after_match && !is_match);
}

/* Walks the matches and the gaps between them. A word is handed on when the next does not join. */
static ferry_status split(splitting *self, size_t index, marked_view text, ferry_error *error) {
    const splitter_step *step = &self->splitter->steps[index];
    size_t start = 0, end = 0;
    bool after_match = false;
    match next = {0};
    do {
        FERRY_TRY(pattern_next(step->pattern, &self->memory, text, &next, error));
        for (int found = next.start == end; found <= next.found; found++) {
            const bool is_match = found != step->invert;
            if (!joins(step->behavior, after_match, is_match)) {
                FERRY_TRY(run_step(self, index + 1, marked_part(text, start, end), error));
                start = end;
            }
            end = found ? next.end : next.start;
            after_match = is_match;
            if (is_match && step->behavior == SPLIT_REMOVED)
                start = end;
        }
    } while (next.found);
    return run_step(self, index + 1, marked_part(text, start, end), error);
}

static ferry_status run_step(splitting *self, size_t index, marked_view text, ferry_error *error) {
    if (!text.count)
        return FERRY_OK;
    if (index == self->splitter->count)
        return self->take_word(self->user, text, error);
    const splitter_step *step = &self->splitter->steps[index];
    if (step->kind == SPLIT_PATTERN)
        return split(self, index, text, error);
    marked_text *out = &self->scratch[index];
    marked_clear(out);
    if (step->kind == SPLIT_BYTES ? !spell_bytes(text, out) : !replace_spaces(step, text, out))
        return TEXT_NO_MEMORY(error);
    return run_step(self, index + 1, marked_all(out), error);
}

ferry_status splitting_run(splitting *self, marked_view text, ferry_error *error) {
    return run_step(self, 0, text, error);
}

void splitting_release(splitting *self) {
    matcher_release(&self->memory);
    for (size_t i = 0; i < self->splitter->count; i++)
        marked_release(&self->scratch[i]);
}
