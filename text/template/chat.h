/* Lays out a conversation by a model's Jinja template, as transformers' apply_chat_template does.
 * Only the template's own text can become control tokens. Threads may share a template. */
#ifndef FERRY_TEXT_TEMPLATE_CHAT_H
#define FERRY_TEXT_TEMPLATE_CHAT_H

#include "tokenizer/tokenizer.h"

typedef struct chat_template chat_template;

typedef struct chat_message {
    const char *role; /* "system", "user", "assistant" or another that the template knows */
    const char *content;
    size_t content_bytes;
    const char *fields; /* NULL, or a JSON object of further members, such as tool_calls */
} chat_message;

typedef struct chat_request {
    const chat_message *messages;
    size_t message_count;
    bool add_generation_prompt;
    const char *variables; /* NULL, or a JSON object, such as {"enable_thinking": false} */
} chat_request;

typedef struct chat_settings {
    int32_t start_token; /* the template's bos_token, or -1 */
    int32_t end_token;   /* its eos_token, or -1 */
    bool add_start;      /* put the start token first, unless the template has done so */
} chat_settings;

/* Copies the source, and calls tokenizer_protect() with it. The tokenizer must outlive it. */
ferry_status chat_template_create(const char *source, size_t bytes, tokenizer *vocabulary,
                                  chat_settings settings, chat_template **created,
                                  ferry_error *error);
void chat_template_destroy(chat_template *self);

/* Appends the text. A conversation that the template refuses is FERRY_BAD_ARGUMENT. */
ferry_status chat_template_render(const chat_template *self, const chat_request *request,
                                  marked_text *text, ferry_error *error);
/* Appends the tokens. `learned`, if given, gets a byte for each: 1 for what the assistant says and
 * for the token that ends each of its turns, and otherwise 0. */
ferry_status chat_template_encode(const chat_template *self, const chat_request *request,
                                  token_list *tokens, byte_list *learned, ferry_error *error);

#endif
