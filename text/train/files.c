/* Reading documents from a file of plain text, of JSON lines, or of one JSON array. */
#include "basics/utf8.h"
#include "train/corpus.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_FILE_BYTES = 1 << 30, MOST_ROLE_BYTES = 32 };

static ferry_status within(ferry_status status, const char *place, size_t number,
                           ferry_error *error) {
    if (status == FERRY_OK || !error)
        return status;
    const ferry_error cause = *error;
    return number ? TEXT_FAIL(error, status, "%s %zu: %s", place, number, cause.message)
                  : TEXT_FAIL(error, status, "%s: %s", place, cause.message);
}

/* In any letter case. */
static const json_t *member(const json_t *object, const char *name) {
    const char *key = NULL;
    json_t *value = json_object_get(object, name);
    if (value)
        return value;
    json_object_foreach((json_t *)object, key, value) if (strcasecmp(key, name) == 0) return value;
    return NULL;
}

typedef struct role_name {
    char text[MOST_ROLE_BYTES];
} role_name;

static ferry_status read_message(const json_t *given, ferry_message *message, role_name *room,
                                 ferry_error *error) {
    const json_t *role = member(given, "role"), *content = member(given, "content");
    size_t length = json_string_length(role);
    if (!length || length >= sizeof room->text || !json_is_string(content))
        return TEXT_FAIL(error, FERRY_BAD_DATA, "it needs the strings \"role\" and \"content\"");
    for (size_t i = 0; i < length; i++)
        room->text[i] = (char)tolower((unsigned char)json_string_value(role)[i]);
    /* A template may pass over a role that it does not know, and the turn would be lost. */
    static const char *const known[] = {"system", "user", "assistant", "tool", "developer"};
    *message = (ferry_message){NULL, {json_string_value(content), json_string_length(content)}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        message->role = strcmp(room->text, known[i]) == 0 ? known[i] : message->role;
    if (!message->role)
        return TEXT_FAIL(error, FERRY_BAD_DATA,
                         "the role \"%s\" is not system, user, assistant, tool or developer",
                         room->text);
    return FERRY_OK;
}

static ferry_status add_messages(ferry_corpus *self, const json_t *list, ferry_error *error) {
    size_t count = json_array_size(list);
    ferry_message *messages = calloc(count + 1, sizeof *messages);
    ferry_status status = messages ? FERRY_OK : TEXT_NO_MEMORY(error);
    for (size_t i = 0; status == FERRY_OK && i < count; i++)
        status =
            within(read_message(json_array_get(list, i), &messages[i], &(role_name){""}, error),
                   "message", i + 1, error);
    if (status == FERRY_OK)
        status = ferry_corpus_add_chat(self, messages, (int32_t)count, error);
    free(messages);
    return status;
}

static ferry_status add_object(ferry_corpus *self, const json_t *object, ferry_error *error) {
    const json_t *messages = member(object, "messages"), *text = member(object, "text");
    if (json_array_size(messages))
        return add_messages(self, messages, error);
    if (!messages && json_is_string(text))
        return ferry_corpus_add_text(self, json_string_value(text), json_string_length(text),
                                     error);
    return TEXT_FAIL(error, FERRY_BAD_DATA,
                     "it must be {\"messages\": [{\"role\": \"user\", \"content\": \"...\"}, ...]} "
                     "or {\"text\": \"...\"}");
}

static ferry_status add_value(ferry_corpus *self, const json_t *value, ferry_error *error) {
    if (!json_is_array(value))
        return add_object(self, value, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        FERRY_TRY(within(add_object(self, json_array_get(value, i), error), "entry", i + 1, error));
    return FERRY_OK;
}

static size_t line_of(const byte_list *file, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += file->data[i] == '\n';
    return line;
}

static size_t skip_spaces(const byte_list *file, size_t offset) {
    return offset + strspn(file->data + offset, " \t\n");
}

static json_t *parse_at(const byte_list *file, size_t offset, json_error_t *found) {
    return json_loadb(file->data + offset, file->count - offset,
                      JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, found);
}

/* One value after another, so one that is spread over several lines is as good. */
static ferry_status add_json(ferry_corpus *self, const byte_list *file, ferry_error *error) {
    for (size_t at = skip_spaces(file, 0); at < file->count;) {
        json_error_t found;
        json_t *value = parse_at(file, at, &found);
        ferry_status status =
            value ? add_value(self, value, error)
                  : TEXT_FAIL(error, FERRY_BAD_DATA, "it is not JSON: %s", found.text);
        json_decref(value);
        if (status != FERRY_OK) {
            bool is_array = !value && file->data[at] == '[' && found.line > 1;
            return within(status, "line",
                          line_of(file, at) + (is_array ? (size_t)found.line - 1 : 0), error);
        }
        at = skip_spaces(file, at + (size_t)found.position);
    }
    return FERRY_OK;
}

/* By its name, or by its first value, so that chats are never learned as if they were prose. */
static bool is_json(const char *path, const byte_list *file) {
    const char *ending = strrchr(path, '.');
    if (ending && (strcasecmp(ending, ".jsonl") == 0 || strcasecmp(ending, ".ndjson") == 0 ||
                   strcasecmp(ending, ".json") == 0))
        return true;
    json_error_t found;
    json_t *value = parse_at(file, skip_spaces(file, 0), &found);
    const json_t *first = json_is_array(value) ? json_array_get(value, 0) : value;
    bool has_document = member(first, "messages") || member(first, "text");
    json_decref(value);
    return has_document;
}

/* Drops a byte order mark, and makes every line end in LF. */
static ferry_status clean(byte_list *file, ferry_error *error) {
    const unsigned char *bytes = (const unsigned char *)file->data;
    if (file->count >= 2 && bytes[0] + bytes[1] == 0xFF + 0xFE)
        return TEXT_FAIL(error, FERRY_BAD_DATA, "it is UTF-16; save it as UTF-8");
    size_t kept = 0;
    for (size_t i = strncmp(file->data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; i < file->count; i++)
        if (file->data[i] != '\r' || file->data[i + 1] != '\n')
            file->data[kept++] = (char)(file->data[i] == '\r' ? '\n' : file->data[i]);
    file->data[file->count = kept] = '\0';
    size_t valid = utf8_valid_bytes(file->data, strlen(file->data));
    if (valid < kept)
        return TEXT_FAIL(error, FERRY_BAD_DATA, "line %zu is not UTF-8 text; save it as that",
                         line_of(file, valid));
    return skip_spaces(file, 0) < kept ? FERRY_OK : TEXT_FAIL(error, FERRY_BAD_DATA, "it is empty");
}

static ferry_status add_contents(ferry_corpus *self, const char *path, byte_list *file,
                                 ferry_error *error) {
    if (!byte_list_append(file, "", 0))
        return TEXT_NO_MEMORY(error);
    FERRY_TRY(clean(file, error));
    return is_json(path, file) ? add_json(self, file, error)
                               : ferry_corpus_add_text(self, file->data, file->count, error);
}

ferry_status ferry_corpus_add_file(ferry_corpus *corpus, const char *path, ferry_error *error) {
    if (!corpus || !path)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "the corpus or the path is NULL");
    FERRY_TRY(text_check(corpus->text, true, error));
    size_t before = corpus->documents.count;
    byte_list file = {0};
    ferry_status status = file_load_whole(path, MOST_FILE_BYTES, &file, error);
    if (status == FERRY_OK)
        status = within(add_contents(corpus, path, &file, error), path, 0, error);
    if (status != FERRY_OK)
        corpus_keep(corpus, before);
    free(file.data);
    return status;
}
