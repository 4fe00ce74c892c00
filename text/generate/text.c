/* Making a ferry_text, and turning text into tokens and back. */
#include "generate/text.h"

#include "basics/sized.h"

#include <stdlib.h>

enum { MOST_BYTES_PER_TOKEN = 256 };

ferry_status text_check(const ferry_text *self, bool needs_tokenizer, ferry_error *error) {
    if (!self)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "the ferry_text is NULL");
    if (self->is_replying)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "a reply is in progress");
    if (needs_tokenizer && !self->vocabulary)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "the model holds no tokenizer; give its tokenizer.json or SentencePiece "
                         "model too");
    return FERRY_OK;
}

ferry_status text_check_length(const ferry_text *self, size_t bytes, ferry_error *error) {
    if (bytes > (uint64_t)self->info.capacity * MOST_BYTES_PER_TOKEN)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "the prompt has %zu bytes, but the model's cache holds %d tokens; shorten "
                         "it, or convert the model with a longer cache",
                         bytes, self->info.capacity);
    return FERRY_OK;
}

ferry_status text_resolve(ferry_text *self, token_phrase phrase, token_list *tokens,
                          ferry_error *error) {
    if (!phrase.text) {
        for (size_t i = 0; i < phrase.count; i++)
            if (!LIST_ADD(tokens, phrase.ids[i]))
                return TEXT_NO_MEMORY(error);
        return FERRY_OK;
    }
    if (!self->vocabulary)
        return FERRY_OK;
    size_t bytes = strlen(phrase.text);
    tokenizer_protect(self->vocabulary, phrase.text, bytes);
    int32_t token = tokenizer_find(self->vocabulary, phrase.text, bytes);
    if (token >= 0)
        return LIST_ADD(tokens, token) ? FERRY_OK : TEXT_NO_MEMORY(error);
    return tokenizer_encode(self->vocabulary, phrase.text, bytes, true, tokens, error);
}

bool text_add_start(const ferry_text *self, token_list *tokens, byte_list *learned) {
    size_t count = self->start.count, bytes = count * sizeof(int32_t);
    if (!count || (tokens->count >= count && memcmp(tokens->data, self->start.data, bytes) == 0))
        return true;
    if (!LIST_RESERVE(tokens, count) || (learned && !LIST_RESERVE(learned, count)))
        return false;
    memmove(tokens->data + count, tokens->data, tokens->count * sizeof(int32_t));
    memcpy(tokens->data, self->start.data, bytes);
    tokens->count += count;
    if (learned) {
        memmove(learned->data + count, learned->data, learned->count);
        memset(learned->data, 0, count);
        learned->count += count;
    }
    return true;
}

/* Before any text is encoded, so that what is typed cannot name a marker of the template. */
static void protect_markers(ferry_text *self) {
    const about *facts = &self->facts;
    const char *texts[2 + 2 * ROLE_COUNT] = {facts->jinja, facts->opening};
    for (int role = 0; role < ROLE_COUNT; role++) {
        texts[2 + 2 * role] = facts->roles[role].prefix;
        texts[3 + 2 * role] = facts->roles[role].suffix;
    }
    for (size_t i = 0; self->vocabulary && i < sizeof texts / sizeof *texts; i++)
        if (texts[i]) {
            tokenizer_protect(self->vocabulary, texts[i], strlen(texts[i]));
            self->info.has_template = true;
        }
}

static ferry_status resolve_tokens(ferry_text *self, ferry_error *error) {
    const about *facts = &self->facts;
    protect_markers(self);
    FERRY_TRY(stops_read(&self->stops, facts, self->vocabulary, error));
    FERRY_TRY(text_resolve(self, facts->start, &self->start, error));
    /* A bundle that names no start token means none. */
    bool is_described = facts->metadata || facts->parameters;
    int32_t own = self->vocabulary && !is_described ? tokenizer_start_token(self->vocabulary) : -1;
    if (!self->start.count && own >= 0 && !LIST_ADD(&self->start, own))
        return TEXT_NO_MEMORY(error);
    FERRY_TRY(text_resolve(self, facts->pad, &self->encoded, error));
    if (self->encoded.count == 1 && self->encoded.data[0] < self->decoder.vocabulary)
        self->decoder.pad = self->encoded.data[0];
    return FERRY_OK;
}

static ferry_status set_up(ferry_text *self, const ferry_model *model, const ferry_options *options,
                           const ferry_text_options *given, ferry_error *error) {
    if (given->capacity < 0)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "the capacity is %d", given->capacity);
    if (given->template_variables) {
        self->template_variables = strdup(given->template_variables);
        if (!self->template_variables)
            return TEXT_NO_MEMORY(error);
    }
    FERRY_TRY(about_read_bundle(&self->facts, model, error));
    FERRY_TRY(decoder_open(&self->decoder, model, &self->facts, options, given->capacity, error));
    FERRY_TRY(
        about_load_tokenizer(&self->facts, model, given->tokenizer_file, &self->vocabulary, error));
    self->info =
        (ferry_text_info){sizeof self->info, self->decoder.vocabulary, self->decoder.capacity,
                          self->vocabulary != NULL, .sampling = self->facts.sampling};
    return resolve_tokens(self, error);
}

ferry_status ferry_text_create(const ferry_model *model, const ferry_options *options,
                               const ferry_text_options *text_options, ferry_text **text,
                               ferry_error *error) {
    if (text)
        *text = NULL;
    if (!text || !model)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "it needs a model, and a place for the result");
    ferry_text *self = calloc(1, sizeof *self);
    if (!self)
        return TEXT_NO_MEMORY(error);
    ferry_text_options given;
    sized_copy(&given, sizeof given, text_options);
    ferry_status status = set_up(self, model, options, &given, error);
    if (status == FERRY_OK)
        *text = self;
    else
        ferry_text_destroy(self);
    return status;
}

void ferry_text_destroy(ferry_text *text) {
    if (!text)
        return;
    text_forget_messages(text, 0);
    decoder_close(&text->decoder);
    stops_release(&text->stops);
    chat_template_destroy(text->layout);
    tokenizer_destroy(text->vocabulary);
    about_release(&text->facts);
    void *blocks[] = {text->template_variables, text->start.data,
                      text->conversation.data,  text->answer.prompt.data,
                      text->answer.tokens.data, text->answer.text.data,
                      text->answer.scratch,     text->answer.allowed_logits,
                      text->encoded.data,       text->encoded_chat.data,
                      text->decoded.data,       text->learned.data};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
    free(text);
}

const ferry_text_info *ferry_text_describe(const ferry_text *text) {
    return text ? &text->info : NULL;
}

ferry_session *ferry_text_session(ferry_text *text) {
    return text ? text->decoder.decode.session : NULL;
}

ferry_status ferry_text_encode(ferry_text *text, const char *utf8, size_t bytes, unsigned flags,
                               ferry_tokens *tokens, ferry_error *error) {
    if (!tokens || (!utf8 && bytes))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "it needs text, and a place for the tokens");
    *tokens = (ferry_tokens){0};
    FERRY_TRY(text_check(text, true, error));
    if (flags & FERRY_TEXT_PROMPT)
        FERRY_TRY(text_check_length(text, bytes, error));
    text->encoded.count = 0;
    FERRY_TRY(tokenizer_encode(text->vocabulary, utf8 ? utf8 : "", bytes,
                               flags & FERRY_TEXT_CONTROLS, &text->encoded, error));
    if ((flags & FERRY_TEXT_START) && !text_add_start(text, &text->encoded, NULL))
        return TEXT_NO_MEMORY(error);
    *tokens = tokens_of(&text->encoded);
    return FERRY_OK;
}

ferry_status ferry_text_decode(ferry_text *text, ferry_tokens tokens, unsigned flags,
                               ferry_string *utf8, ferry_error *error) {
    if (!utf8 || tokens.count < 0 || (!tokens.ids && tokens.count))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "it needs tokens, and a place for the text");
    *utf8 = (ferry_string){0};
    FERRY_TRY(text_check(text, true, error));
    text->decoded.count = 0;
    FERRY_TRY(tokenizer_decode(text->vocabulary, tokens.ids, (size_t)tokens.count,
                               flags & FERRY_TEXT_CONTROLS ? DECODE_CONTROLS : 0, &text->decoded,
                               error));
    if (!byte_list_append(&text->decoded, "", 0))
        return TEXT_NO_MEMORY(error);
    *utf8 = (ferry_string){text->decoded.data, text->decoded.count};
    return FERRY_OK;
}

ferry_status ferry_text_prefill(ferry_text *text, ferry_tokens tokens, const float **logits,
                                ferry_error *error) {
    if (logits)
        *logits = NULL;
    FERRY_TRY(text_check(text, false, error));
    int32_t reused = 0;
    text->decoder.is_cancelled = false;
    FERRY_TRY(decoder_hold(&text->decoder, tokens, logits != NULL, &reused, error));
    if (logits)
        *logits = text->decoder.logits;
    return FERRY_OK;
}

void ferry_text_reset(ferry_text *text) {
    if (text_check(text, false, NULL) != FERRY_OK)
        return;
    text_forget_messages(text, 0);
    decoder_forget(&text->decoder);
}

void ferry_text_cancel(ferry_text *text) {
    if (text)
        decoder_cancel(&text->decoder);
}
