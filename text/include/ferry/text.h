/* Generating text with a language model. This is libferry_text, which needs libferry.
 *
 *     ferry_text_create(model, NULL, NULL, &text, &error);
 *     ferry_text_chat(text, "Hello", 5, &FERRY_GENERATION(.on_text = show), NULL, &error);
 *
 * The rules of ferry.h hold. A ferry_text belongs to one thread at a time. What a call hands out
 * lasts until the next call of the same function, and may be passed to the others. */
#ifndef FERRY_TEXT_H
#define FERRY_TEXT_H

#include "ferry/ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model's tokenizer and chat template, one cache of tokens, and one conversation. */
typedef struct ferry_text ferry_text;

typedef struct ferry_text_options {
    size_t size;
    /* For a bare .tflite, or in place of a bundle's: a tokenizer.json, a SentencePiece model, or
     * their folder. What the model does not say is read from Hugging Face's files beside it. */
    const char *tokenizer_file;
    /* The most tokens to hold. By default, and at most, what the model's cache has room for. */
    int32_t capacity;
    const char *template_variables; /* a JSON object, such as {"enable_thinking": false} */
} ferry_text_options;

#define FERRY_TEXT_OPTIONS(...)                                                                    \
    ((ferry_text_options){.size = sizeof(ferry_text_options), __VA_ARGS__})

/* The model lives on as long as the result. Both options may be NULL, and are copied. `options` are
 * for the sessions, each of which is made when a call first needs it; `signature` is not used. */
FERRY_API ferry_status ferry_text_create(const ferry_model *model, const ferry_options *options,
                                         const ferry_text_options *text_options, ferry_text **text,
                                         ferry_error *error);
FERRY_API void ferry_text_destroy(ferry_text *text);

/* The logits are divided by the temperature, the `top_k` likeliest tokens are kept, and of those
 * the fewest that have `top_p` of the probability. The same seed gives the same draws. */
typedef struct ferry_sampling {
    float temperature; /* 0 always takes the likeliest token */
    int32_t top_k;     /* 0 keeps all */
    float top_p;       /* 0 or 1 keeps all */
    uint64_t seed;
} ferry_sampling;

typedef struct ferry_text_info {
    size_t size;
    int32_t vocabulary; /* the number of logits */
    int32_t capacity;   /* of the cache, in tokens */
    bool has_tokenizer, has_template;
    ferry_sampling sampling; /* what the model asks for; greedy if it does not say */
} ferry_text_info;

FERRY_API const ferry_text_info *ferry_text_describe(const ferry_text *text);

/* The session that decodes, for ferry_session_report() and ferry_session_profile() alone. NULL
 * until a call has needed it. */
FERRY_API ferry_session *ferry_text_session(ferry_text *text);

/* ---- Text and tokens ---- */

typedef struct ferry_tokens {
    const int32_t *ids;
    int32_t count;
} ferry_tokens;

enum {
    /* The names of control tokens are those tokens. Never use it for what a user types. */
    FERRY_TEXT_CONTROLS = 1,
    FERRY_TEXT_START = 2,  /* the model's start token, if it has one, comes first */
    FERRY_TEXT_PROMPT = 4, /* refuses at once more than 256 bytes for each token of the cache */
};

/* Invalid UTF-8 is read as U+FFFD. */
FERRY_API ferry_status ferry_text_encode(ferry_text *text, const char *utf8, size_t bytes,
                                         unsigned flags, ferry_tokens *tokens, ferry_error *error);
/* Control tokens have no text, except with FERRY_TEXT_CONTROLS. A NUL follows the result. */
FERRY_API ferry_status ferry_text_decode(ferry_text *text, ferry_tokens tokens, unsigned flags,
                                         ferry_string *utf8, ferry_error *error);

typedef struct ferry_message {
    const char *role;     /* "system", "user", "assistant", or another that the template knows */
    ferry_string content; /* never becomes a control token */
} ferry_message;

/* Lays messages out by the model's template. With `learned` NULL, the tokens go on to open the
 * assistant's turn. Otherwise they are for training: they end with the last message, and `learned`
 * gets a byte for each, which is 1 where the assistant speaks or ends its turn. */
FERRY_API ferry_status ferry_text_encode_chat(ferry_text *text, const ferry_message *messages,
                                              int32_t count, ferry_tokens *tokens,
                                              const uint8_t **learned, ferry_error *error);

/* ---- Running the model ----
 *
 * Each call is given the whole sequence, and computes only what follows the longest start of it
 * that the cache already holds. One that is too long is FERRY_OVER_LIMIT, and changes nothing. */

/* `logits`, unless NULL, gets those of the token that would come next. They last until the model
 * runs again. */
FERRY_API ferry_status ferry_text_prefill(ferry_text *text, ferry_tokens tokens,
                                          const float **logits, ferry_error *error);

/* Start from FERRY_GENERATION(); NULL gives the defaults. */
typedef struct ferry_generation {
    size_t size;
    int32_t max_tokens;             /* 0 for as many as the cache holds */
    const ferry_sampling *sampling; /* by default the model's */
    const char *const *stops;       /* texts that end the reply, and are left out; ends with NULL */
    bool ignore_model_stops;        /* go on past the model's own stop tokens */
    /* Gets the reply as it grows, in whole UTF-8 characters, and returns false to end it. It may
     * call ferry_text_cancel(), but nothing else of this ferry_text. */
    bool (*on_text)(void *user, const char *utf8, size_t bytes);
    void *user;
} ferry_generation;

#define FERRY_GENERATION(...) ((ferry_generation){.size = sizeof(ferry_generation), __VA_ARGS__})

typedef enum ferry_ending {
    FERRY_ENDED_BY_STOP = 1, /* a stop token or text */
    FERRY_ENDED_BY_MAX_TOKENS = 2,
    FERRY_ENDED_BY_CAPACITY = 3,
    FERRY_ENDED_BY_CALLER = 4, /* `on_text`, or ferry_text_cancel() */
} ferry_ending;

typedef struct ferry_reply {
    size_t size;
    ferry_tokens prompt;
    ferry_tokens tokens; /* without a stop token, but with those that spell a stop text */
    ferry_string text;   /* all that `on_text` got; a NUL follows it */
    ferry_ending ending;
    int32_t reused_tokens; /* of the prompt, which the cache held already */
    double first_token_ms; /* from the call until the first token was chosen, */
    double decode_ms;      /* and from then until the last was */
} ferry_reply;

/* Continues the prompt. `reply` may be NULL, and lasts until the next reply. A call that is
 * cancelled still succeeds, with the reply so far. Without a tokenizer there is no text. */
FERRY_API ferry_status ferry_text_generate(ferry_text *text, ferry_tokens prompt,
                                           const ferry_generation *how, const ferry_reply **reply,
                                           ferry_error *error);

/* Adds a user's message and the model's reply to the conversation; after a failure, neither. */
FERRY_API ferry_status ferry_text_chat(ferry_text *text, const char *utf8, size_t bytes,
                                       const ferry_generation *how, const ferry_reply **reply,
                                       ferry_error *error);
/* Adds a copy of a message without a reply, such as a system prompt or a turn that was saved. */
FERRY_API ferry_status ferry_text_add_message(ferry_text *text, ferry_message message,
                                              ferry_error *error);
/* Forgets the conversation and empties the cache, whose memory goes back to the system. */
FERRY_API void ferry_text_reset(ferry_text *text);

/* Ends the reply in progress soon, or makes the prefill in progress return FERRY_CANCELLED; with
 * neither it does nothing. May be called from any thread, and from a signal handler. */
FERRY_API void ferry_text_cancel(ferry_text *text);

#ifdef __cplusplus
}
#endif

#endif
