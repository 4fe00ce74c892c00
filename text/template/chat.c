#include "template/chat.h"

#include "basics/fail.h"
#include "template/syntax.h"
#include "template/turns.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SOURCE_BYTES = 1 << 20, MAX_MEMORY = 1 << 30 };

struct chat_template {
    context tree; /* holds the statements */
    const node *statements;
    chat_settings settings;
    turn_signs signs;
};

static value make_string(context *work, const char *data, size_t bytes, int marks) {
    const size_t place = out_place(work);
    emit_foreign(work, data, bytes, marks);
    return out_take(work, place);
}

static value from_json(context *work, json_t *json, int marks);

static void add_members(context *work, value dict, json_t *object, int marks, bool known_new) {
    const char *name;
    json_t *member;
    json_object_foreach(object, name, member) {
        const value key = make_string(work, name, strlen(name), marks);
        const value item = from_json(work, member, marks);
        if (known_new) {
            value_append(work, dict, key);
            value_append(work, dict, item);
        } else {
            value_set(work, dict, key, item);
        }
    }
}

static value from_json(context *work, json_t *json, int marks) {
    if (json_is_string(json))
        return make_string(work, json_string_value(json), json_string_length(json), marks);
    if (json_is_number(json))
        return json_is_real(json) ? FLOAT(json_real_value(json))
                                  : INTEGER(json_integer_value(json));
    if (json_is_boolean(json) || json_is_null(json))
        return json_is_null(json) ? NONE : BOOLEAN(json_is_true(json));
    if (!work_enter(work))
        return UNDEFINED;
    const value list = value_new_list(work, json_is_array(json) ? VALUE_LIST : VALUE_DICT);
    for (size_t i = 0; i < json_array_size(json); i++)
        value_append(work, list, from_json(work, json_array_get(json, i), marks));
    add_members(work, list, json, marks, true);
    work->depth--;
    return list;
}

static void add_json(context *work, value dict, const char *text, int marks, const char *what) {
    if (!text)
        return;
    json_error_t fault;
    json_t *object = json_loads(text, JSON_ALLOW_NUL, &fault);
    if (json_is_object(object))
        add_members(work, dict, object, marks, false);
    else
        work_fail(work, FERRY_BAD_ARGUMENT, "%s must be a JSON object: %s", what,
                  object ? "this is an array" : fault.text);
    json_decref(object);
}

/* Templates build markers such as <|user|> from roles, so the usual ones count as their text. */
static bool is_usual_role(const char *role) {
    static const char *const roles[] = {"system", "user",      "assistant",
                                        "tool",   "developer", "model"};
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (strcmp(role, roles[i]) == 0)
            return true;
    return false;
}

static value make_message(context *work, const chat_message *message) {
    const char *role = message->role;
    if (!role)
        return work_fail(work, FERRY_BAD_ARGUMENT, "a message has no role");
    const bool replies = strcmp(role, "assistant") == 0 || strcmp(role, "model") == 0;
    const int marks = replies ? MARK_ASSISTANT : MARK_TYPED;
    const value dict = value_new_list(work, VALUE_DICT);
    value_set(work, dict, value_word("role"),
              make_string(work, role, strlen(role), is_usual_role(role) ? 0 : MARK_TYPED));
    if (message->content)
        value_set(work, dict, value_word("content"),
                  make_string(work, message->content, message->content_bytes, marks));
    add_json(work, dict, message->fields, marks, "a message's fields");
    return dict;
}

static value name_of(context *work, const chat_template *self, int32_t token) {
    size_t bytes;
    const char *name = tokenizer_name(self->signs.vocabulary, token, &bytes);
    return make_string(work, name ? name : "", bytes, 0);
}

static value make_globals(context *work, const chat_template *self, const chat_request *request) {
    const value messages = value_new_list(work, VALUE_LIST);
    for (size_t i = 0; i < request->message_count; i++)
        value_append(work, messages, make_message(work, &request->messages[i]));
    const binding usual[] = {
        {"messages", messages},
        {"add_generation_prompt", BOOLEAN(request->add_generation_prompt)},
        {"bos_token", name_of(work, self, self->settings.start_token)},
        {"eos_token", name_of(work, self, self->settings.end_token)},
        {"tools", NONE},
        {"documents", NONE},
    };
    const value globals = value_new_list(work, VALUE_DICT);
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++)
        value_set(work, globals, value_word(usual[i].name), usual[i].value);
    add_json(work, globals, request->variables, MARK_TYPED, "the template's variables");
    return globals;
}

/* The limits grow with the chat, so that they stop a runaway template but no long conversation. */
static ferry_status set_limits(context *work, const chat_request *request) {
    uint64_t bytes = request->variables ? strlen(request->variables) : 0;
    for (size_t i = 0; i < request->message_count; i++) {
        const chat_message *message = &request->messages[i];
        bytes += message->content ? message->content_bytes : 0;
        bytes += message->fields ? strlen(message->fields) : 0;
    }
    if (bytes > TOKENIZER_MAX_TEXT_BYTES)
        return TEXT_FAIL(work->error, FERRY_OVER_LIMIT, "the messages are longer than %u MiB",
                         TOKENIZER_MAX_TEXT_BYTES >> 20U);
    const uint64_t size = bytes + 512 * (uint64_t)request->message_count;
    const uint64_t memory = (16U << 20U) + 256 * size;
    work->bytes_left = memory < MAX_MEMORY ? (size_t)memory : MAX_MEMORY;
    work->steps_left = 1000000 + 256 * size;
    return FERRY_OK;
}

ferry_status chat_template_render(const chat_template *self, const chat_request *request,
                                  marked_text *text, ferry_error *error) {
    context work = {.line = 1, .error = error};
    FERRY_TRY(set_limits(&work, request));
    template_run(&work, self->statements, make_globals(&work, self, request));
    if (work.status == FERRY_OK && !marked_append_view(text, marked_all(&work.out)))
        work.status = TEXT_NO_MEMORY(error);
    work_release(&work);
    return work.status;
}

/* The text is encoded whole, since a token may span the border of a message. */
static ferry_status encode(const chat_template *self, const chat_request *request,
                           token_list *tokens, byte_list *marks, ferry_error *error) {
    marked_text text = {0};
    ferry_status status = chat_template_render(self, request, &text, error);
    if (status == FERRY_OK)
        status = tokenizer_encode_marked(self->signs.vocabulary, marked_all(&text), tokens, marks,
                                         error);
    marked_release(&text);
    return status;
}

static ferry_status append_chat(const chat_template *self, const token_list *chat,
                                const byte_list *marks, token_list *tokens, byte_list *learned,
                                ferry_error *error) {
    if (!LIST_RESERVE(tokens, chat->count + 1) ||
        (learned && !LIST_RESERVE(learned, chat->count + 1)))
        return TEXT_NO_MEMORY(error);
    size_t starts = 0;
    while (starts < chat->count && chat->data[starts] == self->settings.start_token)
        starts++;
    if (starts || (self->settings.add_start && self->settings.start_token >= 0)) {
        tokens->data[tokens->count++] = self->settings.start_token;
        if (learned)
            learned->data[learned->count++] = 0;
    }
    if (learned)
        turns_mark(&self->signs, chat->data, marks->data, chat->count);
    for (size_t i = starts; i < chat->count; i++) {
        tokens->data[tokens->count++] = chat->data[i];
        if (learned)
            learned->data[learned->count++] = marks->data[i];
    }
    return FERRY_OK;
}

ferry_status chat_template_encode(const chat_template *self, const chat_request *request,
                                  token_list *tokens, byte_list *learned, ferry_error *error) {
    token_list chat = {0};
    byte_list marks = {0};
    ferry_status status = encode(self, request, &chat, &marks, error);
    if (status == FERRY_OK)
        status = append_chat(self, &chat, &marks, tokens, learned, error);
    free(chat.data);
    free(marks.data);
    return status;
}

static const chat_message samples[] = {
    {"system", "s", 1}, {"user", "u", 1}, {"assistant", "a", 1}, {"user", "u", 1}};

/* A template may refuse a sample, which then says nothing about it. */
static ferry_status unless_refused(ferry_status status, ferry_error *error) {
    return status == FERRY_NO_MEMORY ? TEXT_NO_MEMORY(error) : FERRY_OK;
}

/* Markers that the template puts together from pieces show only in its output. */
static ferry_status protect_output(const chat_template *self, tokenizer *vocabulary, size_t first,
                                   ferry_error *error) {
    marked_text text = {0};
    const ferry_status status =
        chat_template_render(self, &(chat_request){samples + first, 4 - first, true}, &text, NULL);
    tokenizer_protect(vocabulary, text.bytes.data, text.bytes.count);
    marked_release(&text);
    return unless_refused(status, error);
}

/* What add_generation_prompt adds, up to any tag that the reply starts with. */
static ferry_status find_opening(chat_template *self, ferry_error *error) {
    token_list plain = {0}, *opening = &self->signs.opening;
    ferry_status status = encode(self, &(chat_request){samples + 1, 1, false}, &plain, NULL, NULL);
    if (status == FERRY_OK)
        status = encode(self, &(chat_request){samples + 1, 1, true}, opening, NULL, NULL);
    size_t start = 0, kept = 0;
    while (start < plain.count && start < opening->count &&
           plain.data[start] == opening->data[start])
        start++;
    for (;
         start < opening->count && !tokenizer_is_tag(self->signs.vocabulary, opening->data[start]);
         start++)
        opening->data[kept++] = opening->data[start];
    opening->count = kept;
    free(plain.data);
    return unless_refused(status, error);
}

static ferry_status prepare(chat_template *self, const char *source, size_t bytes,
                            tokenizer *vocabulary, ferry_error *error) {
    self->tree = (context){.bytes_left = 128U << 20U, .steps_left = 32U << 20U, .error = error};
    self->statements = template_parse(&self->tree, source, bytes);
    marked_release(&self->tree.out);
    FERRY_TRY(self->tree.status);
    tokenizer_protect(vocabulary, source, bytes);
    FERRY_TRY(protect_output(self, vocabulary, 0, error));
    FERRY_TRY(protect_output(self, vocabulary, 1, error));
    return find_opening(self, error);
}

ferry_status chat_template_create(const char *source, size_t bytes, tokenizer *vocabulary,
                                  chat_settings settings, chat_template **created,
                                  ferry_error *error) {
    *created = NULL;
    if (bytes > MAX_SOURCE_BYTES)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the chat template is longer than 1 MiB");
    chat_template *self = calloc(1, sizeof *self);
    if (!self)
        return TEXT_NO_MEMORY(error);
    self->settings = settings;
    self->signs = (turn_signs){vocabulary, .end_token = settings.end_token};
    const ferry_status status = prepare(self, source, bytes, vocabulary, error);
    if (status == FERRY_OK)
        *created = self;
    else
        chat_template_destroy(self);
    return status;
}

void chat_template_destroy(chat_template *self) {
    if (!self)
        return;
    work_release(&self->tree);
    free(self->signs.opening.data);
    free(self);
}
