/* What a ferry_text holds. */
#ifndef FERRY_TEXT_GENERATE_TEXT_H
#define FERRY_TEXT_GENERATE_TEXT_H

#include "basics/fail.h"
#include "decoder/decoder.h"
#include "generate/sampler.h"
#include "generate/stops.h"
#include "template/chat.h"

/* The latest reply, and what making it needs. */
typedef struct answer {
    ferry_reply reply;
    token_list prompt, tokens;
    byte_list text;
    candidate *scratch;
    float *allowed_logits; /* only for a model that suppresses some tokens */
} answer;

struct ferry_text {
    ferry_text_info info;
    about facts;
    tokenizer *vocabulary; /* or NULL */
    chat_template *layout; /* made when it is first needed */
    char *template_variables;
    token_list start;
    stops stops;
    decoder decoder;

    LIST_OF(ferry_message) conversation; /* each role is a block that holds its content too */
    answer answer;
    token_list encoded, encoded_chat; /* what calls have handed out */
    byte_list decoded, learned;
    bool is_replying;
};

/* Refuses NULL, and a call from `on_text`. */
ferry_status text_check(const ferry_text *self, bool needs_tokenizer, ferry_error *error);
/* Refuses a text that is far too long for the cache, before time is spent on its tokens. */
ferry_status text_check_length(const ferry_text *self, size_t bytes, ferry_error *error);
/* Appends the tokens that the phrase stands for. */
ferry_status text_resolve(ferry_text *self, token_phrase phrase, token_list *tokens,
                          ferry_error *error);
/* Puts the start token in front, unless it is there. `learned` may be NULL. */
bool text_add_start(const ferry_text *self, token_list *tokens, byte_list *learned);
/* Replaces `tokens`, and `learned` unless that is NULL, as ferry_text_encode_chat() says. */
ferry_status text_lay_out(ferry_text *self, const ferry_message *messages, size_t count,
                          token_list *tokens, byte_list *learned, ferry_error *error);
/* Fills `answer`. With `is_turn` the reply is a text of its own, not the rest of the prompt's. */
ferry_status text_reply(ferry_text *text, ferry_tokens prompt, bool is_turn,
                        const ferry_generation *how, ferry_error *error);
void text_forget_messages(ferry_text *self, size_t kept);

static inline ferry_tokens tokens_of(const token_list *list) {
    return (ferry_tokens){list->data, (int32_t)list->count};
}

#endif
