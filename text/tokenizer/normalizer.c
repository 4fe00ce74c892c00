#include "tokenizer/normalizer.h"

#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/charmap.h"
#include "tokenizer/forms.h"

#include <stdlib.h>
#include <utf8proc.h>

static bool lower(int32_t code, int marks, marked_text *out) {
    /* The dotted capital I is the one letter whose small form is two characters. */
    return marked_append_code(out, utf8proc_tolower(code), marks) &&
           (code != 0x130 || marked_append_code(out, 0x307, marks));
}

static bool drop_accents(int32_t code, int marks, marked_text *out) {
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) ||
           marked_append_code(out, code, marks);
}

static bool drop_nonspacing(int32_t code, int marks, marked_text *out) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_MN || marked_append_code(out, code, marks);
}

static bool clean(int32_t code, int marks, marked_text *out) {
    if (code != '\t' && code != '\n' && code != '\r' &&
        (code == 0xFFFD || utf8proc_category(code) >= UTF8PROC_CATEGORY_CC))
        return true;
    return marked_append_code(out, unicode_is_space(code) ? ' ' : code, marks);
}

static bool part_ideographs(int32_t code, int marks, marked_text *out) {
    static const int32_t blocks[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                        {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                        {0x2F800, 0x2FA1F}};
    size_t spaces = 0;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        spaces += code >= blocks[i][0] && code <= blocks[i][1];
    return marked_append(out, " ", spaces, marks) && marked_append_code(out, code, marks) &&
           marked_append(out, " ", spaces, marks);
}

static ferry_status add(normalizer *self, normalizer_step step, ferry_error *error) {
    FERRY_TRY(settings_check_room(self->count, "normalizer", error));
    self->steps[self->count++] = step;
    return FERRY_OK;
}

static ferry_status add_rule(normalizer *self, bool wanted, letter_rule *rule, ferry_error *error) {
    return wanted ? add(self, (normalizer_step){NORMALIZE_LETTERS, .rule = rule}, error) : FERRY_OK;
}

static ferry_status read_bert(normalizer *self, const json_t *step, ferry_error *error) {
    const bool lowercase = setting_flag(step, "lowercase", true);
    const bool strip = setting_flag(step, "strip_accents", lowercase);
    FERRY_TRY(add_rule(self, setting_flag(step, "clean_text", true), clean, error));
    FERRY_TRY(
        add_rule(self, setting_flag(step, "handle_chinese_chars", true), part_ideographs, error));
    if (strip)
        FERRY_TRY(add(self, (normalizer_step){NORMALIZE_FORM, FORM_NFD}, error));
    FERRY_TRY(add_rule(self, strip, drop_nonspacing, error));
    return add_rule(self, lowercase, lower, error);
}

static ferry_status read_step(void *user, const json_t *step, ferry_error *error) {
    static const char *const forms[] = {
        [FORM_NFD] = "NFD", [FORM_NFC] = "NFC", [FORM_NFKD] = "NFKD", [FORM_NFKC] = "NFKC"};
    normalizer *self = user;
    for (unsigned form = 0; form < 4; form++)
        if (setting_is(step, "type", forms[form]))
            return add(self, (normalizer_step){NORMALIZE_FORM, form}, error);
    if (setting_is(step, "type", "BertNormalizer"))
        return read_bert(self, step, error);
    if (setting_is(step, "type", "Lowercase"))
        return add_rule(self, true, lower, error);
    if (setting_is(step, "type", "StripAccents"))
        return add_rule(self, true, drop_accents, error);
    if (setting_is(step, "type", "Strip"))
        return add(self,
                   (normalizer_step){NORMALIZE_STRIP,
                                     .left = setting_flag(step, "strip_left", true),
                                     .right = setting_flag(step, "strip_right", true)},
                   error);
    if (setting_is(step, "type", "Prepend")) {
        const setting_text content = setting_string(step, "prepend", "");
        return add(self, (normalizer_step){NORMALIZE_PREPEND, .content = content}, error);
    }
    if (setting_is(step, "type", "Replace")) {
        const setting_text content = setting_string(step, "content", "");
        FERRY_TRY(add(self, (normalizer_step){NORMALIZE_REPLACE, .content = content}, error));
        return pattern_read(step, &self->steps[self->count - 1].pattern, error);
    }
    if (setting_is(step, "type", "Precompiled")) {
        FERRY_TRY(add(self, (normalizer_step){NORMALIZE_CHARMAP}, error));
        return charmap_read(setting_string(step, "precompiled_charsmap", ""),
                            &self->steps[self->count - 1].charmap, error);
    }
    return settings_refuse(step, "normalizer", error);
}

ferry_status normalizer_read(normalizer *self, const json_t *settings, ferry_error *error) {
    return settings_read_steps(settings, "normalizers", read_step, self, error);
}

void normalizer_release(normalizer *self) {
    for (size_t i = 0; i < self->count; i++) {
        pcre2_code_free(self->steps[i].pattern);
        free(self->steps[i].charmap.data);
    }
}

static bool apply_rule(letter_rule *rule, marked_view text, marked_text *out) {
    for (size_t at = 0, length; at < text.count; at += length) {
        int32_t code;
        length = utf8_read(text.data + at, text.count - at, &code);
        if (!rule(code, marks_between(text, at, at + length), out))
            return false;
    }
    return true;
}

static ferry_status apply_step(const normalizer_step *step, matcher *memory, marked_view text,
                               size_t limit, marked_text *out, ferry_error *error) {
    bool ok = false;
    switch (step->kind) {
    case NORMALIZE_REPLACE:
        return pattern_replace(step->pattern, memory, text, step->content, limit, out, error);
    case NORMALIZE_CHARMAP:
        return charmap_apply(&step->charmap, text, limit, out, error);
    case NORMALIZE_FORM:
        ok = form_apply(step->form, text, out);
        break;
    case NORMALIZE_LETTERS:
        ok = apply_rule(step->rule, text, out);
        break;
    case NORMALIZE_PREPEND:
        ok = marked_append(out, step->content.data, step->content.bytes, text.marks[0]) &&
             marked_append_view(out, text);
        break;
    case NORMALIZE_STRIP: {
        const size_t end = step->right ? utf8_before_spaces(text.data, 0, text.count) : text.count;
        const size_t start = step->left ? utf8_after_spaces(text.data, 0, end) : 0;
        ok = marked_append_view(out, marked_part(text, start, end));
        break;
    }
    }
    return ok ? check_growth(out->bytes.count, limit, error) : TEXT_NO_MEMORY(error);
}

ferry_status normalizer_apply(const normalizer *self, matcher *memory, marked_text scratch[2],
                              marked_view *text, ferry_error *error) {
    const size_t limit = growth_limit(text->count);
    for (size_t i = 0; i < self->count && text->count; i++) {
        marked_text *out = &scratch[i % 2];
        marked_clear(out);
        FERRY_TRY(apply_step(&self->steps[i], memory, *text, limit, out, error));
        *text = marked_all(out);
    }
    return FERRY_OK;
}
