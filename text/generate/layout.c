/* Turns messages into tokens: by a Jinja template, or by a prefix and a suffix for each role. */
#include "generate/text.h"

#include <stdlib.h>
#include <string.h>

/* The template's eos_token: the one that the files call so, or else the first stop. */
static ferry_status find_end_token(ferry_text *self, int32_t *token, ferry_error *error) {
    token_list named = {0};
    ferry_status status = text_resolve(self, self->facts.end, &named, error);
    const token_list *runs = &self->stops.runs;
    *token = named.count == 1 ? named.data[0] : runs->count ? runs->data[1] : -1;
    free(named.data);
    return status;
}

static ferry_status by_jinja(ferry_text *self, const ferry_message *messages, size_t count,
                             token_list *tokens, byte_list *learned, ferry_error *error) {
    if (!self->layout) {
        chat_settings settings = {self->start.count == 1 ? self->start.data[0] : -1};
        FERRY_TRY(find_end_token(self, &settings.end_token, error));
        FERRY_TRY(chat_template_create(self->facts.jinja, strlen(self->facts.jinja),
                                       self->vocabulary, settings, &self->layout, error));
    }
    chat_message *list = calloc(count, sizeof *list);
    if (!list)
        return TEXT_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        list[i] = (chat_message){messages[i].role,
                                 messages[i].content.data ? messages[i].content.data : "",
                                 messages[i].content.bytes};
    ferry_status status = chat_template_encode(
        self->layout, &(chat_request){list, count, !learned, self->template_variables}, tokens,
        learned, error);
    free(list);
    return status;
}

static bool append(marked_text *text, const char *string, int marks) {
    return !string || marked_append(text, string, strlen(string), marks);
}

/* Older files say only how a user's turn ends. The same marker ends the model's. */
static const char *reply_suffix(const about *facts) {
    const char *own = facts->roles[ROLE_ASSISTANT].suffix, *users = facts->roles[ROLE_USER].suffix;
    for (size_t i = 0; !(own && *own) && users && i < facts->stops.count; i++)
        if (facts->stops.data[i].text && strstr(users, facts->stops.data[i].text))
            own = facts->stops.data[i].text;
    return own;
}

static ferry_status append_message(const about *facts, const ferry_message *message,
                                   marked_text *text, ferry_error *error) {
    static const char *const names[ROLE_COUNT] = {"user", "assistant", "system"};
    int role = 0;
    while (role < ROLE_COUNT && strcmp(message->role, names[role]) != 0)
        role++;
    if (role == ROLE_COUNT)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "the role \"%.100s\" is not system, user or assistant", message->role);
    bool is_reply = role == ROLE_ASSISTANT;
    const ferry_string content = message->content;
    return append(text, facts->roles[role].prefix, 0) &&
                   marked_append(text, content.data ? content.data : "", content.bytes,
                                 is_reply ? MARK_ASSISTANT | MARK_TURN : MARK_TYPED) &&
                   (is_reply ? append(text, reply_suffix(facts), MARK_TURN)
                             : append(text, facts->roles[role].suffix, 0))
               ? FERRY_OK
               : TEXT_NO_MEMORY(error);
}

static ferry_status write_affixed(const about *facts, const ferry_message *messages, size_t count,
                                  bool opens_reply, marked_text *text, ferry_error *error) {
    if (!append(text, facts->opening, 0))
        return TEXT_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        FERRY_TRY(append_message(facts, &messages[i], text, error));
    return !opens_reply || append(text, facts->roles[ROLE_ASSISTANT].prefix, 0)
               ? FERRY_OK
               : TEXT_NO_MEMORY(error);
}

static ferry_status by_affixes(const ferry_text *self, const ferry_message *messages, size_t count,
                               token_list *tokens, byte_list *learned, ferry_error *error) {
    marked_text text = {0};
    ferry_status status = write_affixed(&self->facts, messages, count, !learned, &text, error);
    if (status == FERRY_OK)
        status =
            tokenizer_encode_marked(self->vocabulary, marked_all(&text), tokens, learned, error);
    /* A turn ends with its first control token. */
    bool has_ended = false;
    for (size_t i = 0; status == FERRY_OK && learned && i < learned->count; i++) {
        int marks = (unsigned char)learned->data[i];
        learned->data[i] = (char)((marks & MARK_TURN) && !has_ended);
        has_ended = (marks & MARK_TURN) &&
                    (has_ended || (!(marks & MARK_ASSISTANT) &&
                                   tokenizer_is_control(self->vocabulary, tokens->data[i])));
    }
    marked_release(&text);
    return status;
}

ferry_status text_lay_out(ferry_text *self, const ferry_message *messages, size_t count,
                          token_list *tokens, byte_list *learned, ferry_error *error) {
    tokens->count = 0;
    if (learned)
        learned->count = 0;
    FERRY_TRY(self->facts.jinja ? by_jinja(self, messages, count, tokens, learned, error)
                                : by_affixes(self, messages, count, tokens, learned, error));
    return text_add_start(self, tokens, learned) ? FERRY_OK : TEXT_NO_MEMORY(error);
}
