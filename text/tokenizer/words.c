#include "tokenizer/words.h"

#include "basics/fail.h"

#include <stdlib.h>

/* Unigram and WordPiece try every length at every place. */
enum { MAX_SEARCHED_NAME = 1024 };

static ferry_status read_unigram(word_model *self, const json_t *settings, const vocabulary *names,
                                 ferry_error *error) {
    const json_t *unknown = json_object_get(settings, "unk_id");
    const json_int_t token = json_is_integer(unknown) ? json_integer_value(unknown) : -1;
    if (self->scores.count != names->entries.count || token < -1 ||
        token >= (json_int_t)self->scores.count)
        return TEXT_FAIL(error, FERRY_BAD_MODEL,
                         "the Unigram tokenizer lacks a score or its unknown token");
    double lowest = self->scores.data[0];
    for (size_t i = 0; i < self->scores.count; i++)
        if (self->scores.data[i] < lowest)
            lowest = self->scores.data[i];
    self->unknown = (int32_t)token;
    self->unknown_score = lowest - 10;
    self->prefix = self->suffix = (setting_text){"", 0};
    self->encode = unigram_encode;
    return FERRY_OK;
}

ferry_status word_model_read(word_model *self, const json_t *settings, const vocabulary *names,
                             const byte_list *merges, ferry_error *error) {
    const setting_text unknown = setting_string(settings, "unk_token", "");
    self->unknown = unknown.bytes ? vocabulary_find(names, unknown.data, unknown.bytes) : -1;
    self->byte_fallback = setting_flag(settings, "byte_fallback", false);
    self->fuse_unknown = setting_flag(settings, "fuse_unk", false);
    self->ignore_merges = setting_flag(settings, "ignore_merges", false);
    self->prefix = setting_string(settings, "continuing_subword_prefix", "");
    self->suffix = setting_string(settings, "end_of_word_suffix", "");
    if (self->prefix.bytes + self->suffix.bytes > MAX_SEARCHED_NAME)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the tokenizer's prefix or suffix is too long");

    /* Older files do not name their model. */
    const bool unnamed = !json_object_get(settings, "type");
    const json_t *longest = json_object_get(settings, "max_input_chars_per_word");
    if (setting_is(settings, "type", "BPE") || (unnamed && json_object_get(settings, "merges"))) {
        if (json_number_value(json_object_get(settings, "dropout")) != 0)
            return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                             "the tokenizer's dropout makes its tokens random; set it to null");
        self->encode = bpe_encode;
        return bpe_read_merges(self, names, merges, error);
    }
    if (names->longest > MAX_SEARCHED_NAME)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "a token's name is longer than %d bytes",
                         MAX_SEARCHED_NAME);
    if (setting_is(settings, "type", "Unigram") || (unnamed && self->scores.count))
        return read_unigram(self, settings, names, error);
    if (setting_is(settings, "type", "WordPiece") || (unnamed && longest)) {
        self->longest_word = longest ? (size_t)json_integer_value(longest) : 100;
        self->encode = wordpiece_encode;
        return FERRY_OK;
    }
    return settings_refuse(settings, "model", error);
}

void word_model_release(word_model *self) {
    free(self->scores.data);
    free(self->merges.data);
    free(self->merge_slots);
}

void word_encoder_release(word_encoder *self) {
    free(self->name.data);
    free(self->symbols.data);
    free(self->queue.data);
    free(self->paths.data);
}

ferry_status word_encoder_add(word_encoder *self, int32_t token, int marks, ferry_error *error) {
    marks &= MARK_TYPED | MARK_ASSISTANT | MARK_TURN;
    if (!LIST_ADD(self->tokens, token) || (self->marks && !LIST_ADD(self->marks, (char)marks)))
        return TEXT_NO_MEMORY(error);
    return FERRY_OK;
}

ferry_status word_encoder_find(word_encoder *self, marked_view word, size_t start, size_t end,
                               int32_t *token, ferry_error *error) {
    const size_t prefix = start ? self->model->prefix.bytes : 0;
    const size_t suffix = end == word.count ? self->model->suffix.bytes : 0;
    if (prefix || suffix) {
        self->name.count = 0;
        if (!byte_list_append(&self->name, self->model->prefix.data, prefix) ||
            !byte_list_append(&self->name, word.data + start, end - start) ||
            !byte_list_append(&self->name, self->model->suffix.data, suffix))
            return TEXT_NO_MEMORY(error);
        *token = vocabulary_find(self->vocabulary, self->name.data, self->name.count);
    } else {
        *token = vocabulary_find(self->vocabulary, word.data + start, end - start);
    }
    if (!model_may_give(self->vocabulary, *token, word, start, end))
        *token = -1;
    return FERRY_OK;
}

bool word_encoder_has_bytes(const word_encoder *self, marked_view text) {
    bool has = self->model->byte_fallback;
    for (size_t i = 0; has && i < text.count; i++)
        has = model_may_give(self->vocabulary, vocabulary_find_byte(self->vocabulary, text.data[i]),
                             text, i, i + 1);
    return has;
}

ferry_status word_encoder_add_unknown(word_encoder *self, marked_view text, ferry_error *error) {
    if (self->model->unknown < 0)
        return TEXT_FAIL(error, FERRY_BAD_DATA,
                         "the tokenizer has no token for \"%.*s\", and none for unknown text",
                         text.count < 40 ? (int)text.count : 40, text.data);
    return word_encoder_add(self, self->model->unknown, marks_between(text, 0, text.count), error);
}
