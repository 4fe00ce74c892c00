/* Builds a tokenizer from Hugging Face's tokenizer.json. */
#include "basics/fail.h"
#include "tokenizer/json_stream.h"

#include <stdlib.h>
#include <string.h>

/* As in `tokenizers`, one that the model lacks takes the next number, whatever its "id" says. */
static ferry_status read_added_token(tokenizer *self, const json_t *entry, matcher *memory,
                                     marked_text scratch[3], ferry_error *error) {
    vocabulary *names = &self->vocabulary;
    const setting_text name = setting_string(entry, "content", "");
    if (!name.bytes)
        return FERRY_OK;
    int32_t token = vocabulary_find(names, name.data, name.bytes);
    if (token < 0) {
        token = (int32_t)names->name_count;
        FERRY_TRY(vocabulary_add(names, token, name.data, name.bytes, 0, error));
    }
    const bool special = setting_flag(entry, "special", false);
    names->entries.data[token].flags |= TOKEN_ADDED | (special ? TOKEN_SPECIAL : 0);

    marked_clear(&scratch[2]);
    if (!marked_append(&scratch[2], name.data, name.bytes, 0))
        return TEXT_NO_MEMORY(error);
    marked_view text = marked_all(&scratch[2]);
    const bool normalized = setting_flag(entry, "normalized", !special);
    if (normalized)
        FERRY_TRY(normalizer_apply(&self->normalizer, memory, scratch, &text, error));
    if (!special && (text.count != name.bytes || memcmp(text.data, name.data, name.bytes) != 0))
        names->entries.data[token].flags |= TOKEN_RESPELLED;
    const added_token added = {.bytes = text.count,
                               .token = token,
                               .lstrip = setting_flag(entry, "lstrip", false),
                               .rstrip = setting_flag(entry, "rstrip", false),
                               .single_word = setting_flag(entry, "single_word", false)};
    return added_set_add(normalized ? &self->added_normalized : &self->added, text.data, added,
                         error);
}

static ferry_status read_added_tokens(tokenizer *self, const json_t *list, ferry_error *error) {
    matcher memory = {0};
    marked_text scratch[3] = {0};
    ferry_status status = FERRY_OK;
    for (size_t i = 0; status == FERRY_OK && i < json_array_size(list); i++)
        status = read_added_token(self, json_array_get(list, i), &memory, scratch, error);
    for (size_t i = 0; i < 3; i++)
        marked_release(&scratch[i]);
    matcher_release(&memory);
    added_set_sort(&self->added);
    added_set_sort(&self->added_normalized);
    return status;
}

static ferry_status read_start_token(void *user, const json_t *step, ferry_error *error) {
    (void)error;
    tokenizer *self = user;
    const json_t *first = json_array_get(json_object_get(step, "single"), 0);
    const char *name = setting_string(json_object_get(first, "SpecialToken"), "id", "").data;
    const json_t *special = json_object_get(json_object_get(step, "special_tokens"), name);
    const json_t *token = special ? json_array_get(json_object_get(special, "ids"), 0)
                                  : json_array_get(json_object_get(step, "cls"), 1);
    if (json_is_integer(token) && json_integer_value(token) >= 0 &&
        json_integer_value(token) < tokenizer_size(self))
        self->start_token = (int32_t)json_integer_value(token);
    return FERRY_OK;
}

static ferry_status read_model(tokenizer *self, const char *data, size_t bytes, byte_list *merges,
                               ferry_error *error) {
    FERRY_TRY(json_stream_read(self, data, bytes, merges, error));
    if (!self->vocabulary.name_count)
        return TEXT_FAIL(error, FERRY_BAD_MODEL,
                         "this JSON has no \"model\" with a \"vocab\"; the file to use is "
                         "tokenizer.json");
    if (!vocabulary_index(&self->vocabulary))
        return TEXT_NO_MEMORY(error);
    return word_model_read(&self->model, json_object_get(self->settings, "model"),
                           &self->vocabulary, merges, error);
}

ferry_status tokenizer_read_json(tokenizer *self, const char *data, size_t bytes,
                                 ferry_error *error) {
    byte_list merges = {0};
    const ferry_status status = read_model(self, data, bytes, &merges, error);
    free(merges.data);
    FERRY_TRY(status);
    json_t *all = self->settings;
    FERRY_TRY(normalizer_read(&self->normalizer, json_object_get(all, "normalizer"), error));
    FERRY_TRY(splitter_read(&self->splitter, json_object_get(all, "pre_tokenizer"), error));
    FERRY_TRY(decoder_read(&self->decoder, json_object_get(all, "decoder"), error));
    FERRY_TRY(read_added_tokens(self, json_object_get(all, "added_tokens"), error));
    json_object_del(all, "added_tokens");
    return settings_read_steps(json_object_get(all, "post_processor"), "processors",
                               read_start_token, self, error);
}
