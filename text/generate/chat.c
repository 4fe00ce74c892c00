/* The conversation. It is laid out anew for each turn, and the cache skips what has not changed. */
#include "generate/text.h"

#include <stdlib.h>
#include <string.h>

static ferry_status check_message(const ferry_message *message, ferry_error *error) {
    if (!message->role || (!message->content.data && message->content.bytes))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "a message needs a role and its content");
    if (message->content.bytes > TOKENIZER_MAX_TEXT_BYTES)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "a message has %zu bytes, past the limit of %u",
                         message->content.bytes, TOKENIZER_MAX_TEXT_BYTES);
    return FERRY_OK;
}

ferry_status ferry_text_encode_chat(ferry_text *text, const ferry_message *messages, int32_t count,
                                    ferry_tokens *tokens, const uint8_t **learned,
                                    ferry_error *error) {
    if (!tokens || !messages || count < 1)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "it needs messages, and a place for the tokens");
    *tokens = (ferry_tokens){0};
    FERRY_TRY(text_check(text, true, error));
    for (int32_t i = 0; i < count; i++)
        FERRY_TRY(check_message(&messages[i], error));
    FERRY_TRY(text_lay_out(text, messages, (size_t)count, &text->encoded_chat,
                           learned ? &text->learned : NULL, error));
    *tokens = tokens_of(&text->encoded_chat);
    if (learned)
        *learned = (const uint8_t *)text->learned.data;
    return FERRY_OK;
}

ferry_status ferry_text_add_message(ferry_text *text, ferry_message message, ferry_error *error) {
    FERRY_TRY(text_check(text, true, error));
    FERRY_TRY(check_message(&message, error));
    size_t role_bytes = strlen(message.role) + 1, bytes = message.content.bytes;
    char *copy = LIST_RESERVE(&text->conversation, 1) ? malloc(role_bytes + bytes) : NULL;
    if (!copy)
        return TEXT_NO_MEMORY(error);
    memcpy(copy, message.role, role_bytes);
    if (bytes)
        memcpy(copy + role_bytes, message.content.data, bytes);
    text->conversation.data[text->conversation.count++] =
        (ferry_message){copy, {copy + role_bytes, bytes}};
    return FERRY_OK;
}

void text_forget_messages(ferry_text *self, size_t kept) {
    while (self->conversation.count > kept)
        free((char *)self->conversation.data[--self->conversation.count].role);
}

static ferry_status take_turn(ferry_text *self, token_list *prompt, const ferry_generation *how,
                              ferry_error *error) {
    size_t count = self->conversation.count;
    FERRY_TRY(text_lay_out(self, self->conversation.data, count, prompt, NULL, error));
    if (count > 1 && prompt->count > (size_t)self->info.capacity)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "with this message the conversation has %zu tokens, but the model's cache "
                         "holds %d; shorten it, or start a new conversation",
                         prompt->count, self->info.capacity);
    FERRY_TRY(text_reply(self, tokens_of(prompt), self->info.has_template, how, error));
    return ferry_text_add_message(self, (ferry_message){"assistant", self->answer.reply.text},
                                  error);
}

ferry_status ferry_text_chat(ferry_text *text, const char *utf8, size_t bytes,
                             const ferry_generation *how, const ferry_reply **reply,
                             ferry_error *error) {
    if (reply)
        *reply = NULL;
    FERRY_TRY(text_check(text, true, error));
    FERRY_TRY(text_check_length(text, bytes, error));
    FERRY_TRY(ferry_text_add_message(text, (ferry_message){"user", {utf8, bytes}}, error));
    text->decoder.is_cancelled = false;
    size_t before = text->conversation.count - 1;
    token_list prompt = {0};
    ferry_status status = take_turn(text, &prompt, how, error);
    free(prompt.data);
    if (status != FERRY_OK)
        text_forget_messages(text, before);
    else if (reply)
        *reply = &text->answer.reply;
    return status;
}
