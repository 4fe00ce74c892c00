/* The loop that makes a reply. Tokens and text that may turn out to be a stop are held back. */
#include "basics/sized.h"
#include "basics/utf8.h"
#include "generate/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct writer {
    ferry_text *owner;
    answer *out;
    ferry_generation how;
    ferry_sampling sampling;
    detokenizer *pieces; /* NULL without a tokenizer */
    size_t decoded;      /* of the tokens, */
    size_t shown;        /* and of the text */
} writer;

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static ferry_status choose(writer *w, int32_t *token, ferry_error *error) {
    const decoder *model = &w->owner->decoder;
    const token_phrase *banned = &w->owner->facts.suppressed;
    const float *logits = model->logits;
    if (banned->count) {
        float *allowed = w->out->allowed_logits;
        logits = memcpy(allowed, logits, (size_t)model->vocabulary * sizeof *logits);
        for (size_t i = 0; i < banned->count; i++)
            if (banned->ids[i] >= 0 && banned->ids[i] < model->vocabulary)
                allowed[banned->ids[i]] = -INFINITY;
    }
    *token = sample(logits, model->vocabulary, &w->sampling, (int32_t)model->held.count,
                    w->out->scratch);
    if (*token < 0)
        return TEXT_FAIL(error, FERRY_NOT_FINITE,
                         "the model's logits after %zu tokens are NaN or infinite",
                         model->held.count);
    return LIST_ADD(&w->out->tokens, *token) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

/* Passes on the text that no stop can start in, or at the end all that is before a stop. */
static void show(writer *w, bool is_last) {
    byte_list *text = &w->out->text;
    ferry_reply *reply = &w->out->reply;
    size_t end = text->count, safe = text->count;
    bool stopped = stops_match_text(w->how.stops, text, w->shown, &end, &safe);
    if (!w->how.ignore_model_stops)
        stopped |= stops_match_text(w->owner->stops.texts.data, text, w->shown, &end, &safe);
    if (stopped)
        reply->ending = FERRY_ENDED_BY_STOP;
    size_t from = w->shown;
    w->shown = stopped || is_last ? end : safe;
    bool goes_on = w->shown == from || !w->how.on_text ||
                   w->how.on_text(w->how.user, text->data + from, w->shown - from);
    if (!goes_on && !reply->ending)
        reply->ending = FERRY_ENDED_BY_CALLER;
    /* Nothing more is shown. */
    if (stopped || !goes_on) {
        detokenizer_destroy(w->pieces);
        w->pieces = NULL;
    }
}

static ferry_status write_text(writer *w, size_t token_count, bool is_last, ferry_error *error) {
    if (!w->pieces)
        return FERRY_OK;
    for (; w->decoded < token_count; w->decoded++)
        FERRY_TRY(
            detokenizer_add(w->pieces, w->out->tokens.data[w->decoded], &w->out->text, error));
    if (is_last)
        FERRY_TRY(detokenizer_finish(w->pieces, &w->out->text, error));
    show(w, is_last);
    return FERRY_OK;
}

static ferry_status write_tokens(writer *w, ferry_error *error) {
    decoder *model = &w->owner->decoder;
    token_list *tokens = &w->out->tokens;
    ferry_reply *reply = &w->out->reply;
    double start = now_ms();
    FERRY_TRY(decoder_hold(model, reply->prompt, true, &reply->reused_tokens, error));
    for (;;) {
        int32_t token = 0;
        FERRY_TRY(choose(w, &token, error));
        if (tokens->count == 1)
            reply->first_token_ms = now_ms() - start;
        else
            reply->decode_ms = now_ms() - start - reply->first_token_ms;
        int32_t match =
            w->how.ignore_model_stops ? 0 : stops_match_tokens(&w->owner->stops, tokens);
        if (match > 0) {
            tokens->count -= (size_t)match;
            reply->ending = FERRY_ENDED_BY_STOP;
            return FERRY_OK;
        }
        FERRY_TRY(write_text(w, tokens->count - (size_t)-match, false, error));
        if (!reply->ending && tokens->count == (size_t)w->how.max_tokens)
            reply->ending = FERRY_ENDED_BY_MAX_TOKENS;
        if (!reply->ending && model->held.count == (size_t)model->capacity)
            reply->ending = FERRY_ENDED_BY_CAPACITY;
        if (reply->ending)
            return FERRY_OK;
        FERRY_TRY(decoder_step(model, token, error));
    }
}

static ferry_status write_reply(writer *w, ferry_error *error) {
    answer *out = w->out;
    ferry_error cause;
    ferry_status status = write_tokens(w, &cause);
    if (status == FERRY_CANCELLED)
        out->reply.ending = FERRY_ENDED_BY_CALLER;
    else if (status != FERRY_OK)
        return TEXT_FAIL(error, status, "%s", cause.message);
    FERRY_TRY(write_text(w, out->tokens.count, true, error));
    out->text.count = w->shown;
    if (!byte_list_append(&out->text, "", 0))
        return TEXT_NO_MEMORY(error);
    out->reply.tokens = tokens_of(&out->tokens);
    out->reply.text = (ferry_string){out->text.data, out->text.count};
    return FERRY_OK;
}

/* The prompt may be a part of the last reply. */
static bool begin(answer *out, const ferry_text *self, ferry_tokens prompt) {
    size_t vocabulary = (size_t)self->decoder.vocabulary, count = (size_t)prompt.count;
    if (!out->scratch)
        out->scratch = calloc(vocabulary, sizeof *out->scratch);
    if (!out->allowed_logits && self->facts.suppressed.count)
        out->allowed_logits = calloc(vocabulary, sizeof *out->allowed_logits);
    out->prompt.count = out->tokens.count = out->text.count = 0;
    if (!out->scratch || (!out->allowed_logits && self->facts.suppressed.count) ||
        !LIST_RESERVE(&out->prompt, count))
        return false;
    memmove(out->prompt.data, prompt.ids, count * sizeof *prompt.ids);
    out->prompt.count = count;
    out->reply = (ferry_reply){sizeof out->reply, tokens_of(&out->prompt)};
    return true;
}

ferry_status text_reply(ferry_text *text, ferry_tokens prompt, bool is_turn,
                        const ferry_generation *how, ferry_error *error) {
    writer w = {text, &text->answer};
    sized_copy(&w.how, sizeof w.how, how);
    w.sampling = w.how.sampling ? *w.how.sampling : text->info.sampling;
    FERRY_TRY(sampling_check(&w.sampling, error));
    if (w.how.max_tokens < 0)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "max_tokens is %d", w.how.max_tokens);
    /* Any other stop would end a reply in the middle of a character. */
    for (const char *const *stop = w.how.stops; stop && *stop; stop++)
        if (utf8_valid_bytes(*stop, strlen(*stop)) != strlen(*stop))
            return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "a stop text is not UTF-8");
    FERRY_TRY(decoder_check_tokens(&text->decoder, prompt, error));
    if (!begin(w.out, text, prompt))
        return TEXT_NO_MEMORY(error);
    if (text->vocabulary) {
        /* A reply that goes on with the prompt's own line keeps its first space. */
        int32_t last = w.out->prompt.data[prompt.count - 1];
        bool continues = !is_turn && !tokenizer_is_control(text->vocabulary, last);
        FERRY_TRY(detokenizer_create(text->vocabulary, continues ? DECODE_CONTINUES : 0, &w.pieces,
                                     error));
    }
    text->is_replying = true;
    ferry_status status = write_reply(&w, error);
    text->is_replying = false;
    detokenizer_destroy(w.pieces);
    if (status == FERRY_NOT_FINITE) /* no mask hides a NaN in the cache */
        decoder_forget(&text->decoder);
    return status;
}

ferry_status ferry_text_generate(ferry_text *text, ferry_tokens prompt, const ferry_generation *how,
                                 const ferry_reply **reply, ferry_error *error) {
    if (reply)
        *reply = NULL;
    FERRY_TRY(text_check(text, false, error));
    text->decoder.is_cancelled = false;
    FERRY_TRY(text_reply(text, prompt, false, how, error));
    if (reply)
        *reply = &text->answer.reply;
    return FERRY_OK;
}
