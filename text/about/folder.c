/* The files that Hugging Face keeps beside a tokenizer. Any of them may be missing. */
#include "about/about.h"
#include "basics/fail.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MOST_FILE_BYTES = 16 << 20 };

/* Gives a copy that lasts as long as `self`; NULL without memory. */
static void *keep(about *self, const void *data, size_t bytes) {
    void *copy = malloc(bytes);
    if (copy && LIST_ADD(&self->owned, copy))
        return memcpy(copy, data, bytes);
    free(copy);
    return NULL;
}

/* Leaves `*kept` alone if that is set, or if there is no text. */
static bool keep_text(about *self, const char *text, const char **kept) {
    if (*kept || !text || !*text)
        return true;
    *kept = keep(self, text, strlen(text) + 1);
    return *kept;
}

/* A token is its text, or an object that holds it. */
static bool keep_token(about *self, const json_t *value, token_phrase *kept) {
    if (json_is_object(value))
        value = json_object_get(value, "content");
    return kept->count || keep_text(self, json_string_value(value), &kept->text);
}

static const char *default_template(const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *entry = json_array_get(value, i);
        const char *name = json_string_value(json_object_get(entry, "name"));
        if (name && strcmp(name, "default") == 0)
            return json_string_value(json_object_get(entry, "template"));
    }
    return json_string_value(value);
}

static bool lacks_template(const about *self) {
    return !self->roles[ROLE_USER].prefix && !self->roles[ROLE_USER].suffix;
}

static bool take_tokenizer_config(about *self, const json_t *config) {
    const char *jinja = default_template(json_object_get(config, "chat_template"));
    if (!keep_text(self, lacks_template(self) ? jinja : NULL, &self->jinja) ||
        !keep_token(self, json_object_get(config, "eos_token"), &self->end) ||
        !keep_token(self, json_object_get(config, "pad_token"), &self->pad))
        return false;
    /* Many tokenizers name a start token that they never use. */
    bool starts = json_is_true(json_object_get(config, "add_bos_token")) ||
                  (self->jinja && strstr(self->jinja, "bos_token"));
    return (!starts || keep_token(self, json_object_get(config, "bos_token"), &self->start)) &&
           (!self->end.text || LIST_ADD(&self->stops, self->end));
}

static bool take_generation_config(about *self, const json_t *config) {
    const json_t *ends = json_object_get(config, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(ends) ? json_array_size(ends) : 1); i++) {
        const json_t *end = json_is_array(ends) ? json_array_get(ends, i) : ends;
        if (!json_is_integer(end))
            continue;
        int32_t id = (int32_t)json_integer_value(end);
        const int32_t *kept = keep(self, &id, sizeof id);
        if (!kept || !LIST_ADD(&self->stops, (token_phrase){NULL, kept, 1}))
            return false;
    }
    if (self->metadata || !json_is_true(json_object_get(config, "do_sample")))
        return true;
    const json_t *temperature = json_object_get(config, "temperature");
    self->sampling =
        (ferry_sampling){json_is_number(temperature) ? (float)json_number_value(temperature) : 1,
                         (int32_t)json_integer_value(json_object_get(config, "top_k")),
                         (float)json_number_value(json_object_get(config, "top_p"))};
    return true;
}

/* A file without `take` is the template. */
static ferry_status take_file(about *self, const char *path, const char *text,
                              bool (*take)(about *, const json_t *), ferry_error *error) {
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    if (!take)
        return keep_text(self, text, &self->jinja) ? FERRY_OK : TEXT_NO_MEMORY(error);
    /* model_max_length is often 1e30 written out, which no integer holds. */
    json_error_t cause;
    json_t *root =
        json_loads(text, take == take_tokenizer_config ? JSON_DECODE_INT_AS_REAL : 0, &cause);
    if (!root)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "%s, line %d: %s", path, cause.line, cause.text);
    bool had_memory = take(self, root);
    json_decref(root);
    return had_memory ? FERRY_OK : TEXT_NO_MEMORY(error);
}

static ferry_status read_file(about *self, const char *folder, const char *name,
                              bool (*take)(about *, const json_t *), ferry_error *error) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX || access(path, F_OK) != 0)
        return FERRY_OK;
    byte_list bytes = {0};
    ferry_status status = file_load_whole(path, MOST_FILE_BYTES, &bytes, error);
    if (status == FERRY_OK)
        status = take_file(self, path, bytes.data ? bytes.data : "", take, error);
    free(bytes.data);
    return status;
}

ferry_status about_read_folder(about *self, const char *folder, ferry_error *error) {
    if (lacks_template(self))
        FERRY_TRY(read_file(self, folder, "chat_template.jinja", NULL, error));
    FERRY_TRY(read_file(self, folder, "tokenizer_config.json", take_tokenizer_config, error));
    return read_file(self, folder, "generation_config.json", take_generation_config, error);
}
