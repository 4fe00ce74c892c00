/* Keeps track of the tokens that the cache holds. */
#include "basics/fail.h"
#include "decoder/decoder.h"

#include <string.h>

ferry_status decoder_check_tokens(const decoder *self, ferry_tokens tokens, ferry_error *error) {
    if (tokens.count < 1 || !tokens.ids)
        return TEXT_FAIL(error, FERRY_BAD_DATA, "the prompt is empty");
    if (tokens.count > self->capacity)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                         "the prompt has %d tokens, but the model's cache holds %d; shorten it, or "
                         "convert the model with a longer cache",
                         tokens.count, self->capacity);
    for (int32_t i = 0; i < tokens.count; i++)
        if (tokens.ids[i] < 0 || tokens.ids[i] >= self->vocabulary)
            return TEXT_FAIL(error, FERRY_BAD_DATA,
                             "token %d of the prompt is %d, but the model knows only 0 to %d", i,
                             tokens.ids[i], self->vocabulary - 1);
    return FERRY_OK;
}

static int32_t reusable_count(const decoder *self, ferry_tokens tokens, bool wants_logits) {
    int32_t held = (int32_t)self->held.count, same = 0;
    while (same < held && same < tokens.count && self->held.data[same] == tokens.ids[same])
        same++;
    if (wants_logits && same == tokens.count && !(same == held && self->has_logits))
        same--;
    return same == held || self->cache.can_rewind ? same : 0;
}

void decoder_forget(decoder *self) {
    self->held.count = 0;
    self->has_logits = false;
    self->is_dirty = cache_clear(&self->cache, NULL) != FERRY_OK;
}

static ferry_status run_next(decoder *self, ferry_error *error) {
    size_t position = self->held.count;
    FERRY_TRY(
        block_run(&self->decode, self, self->held.data + position, 1, (int32_t)position, error));
    self->held.count++;
    return FERRY_OK;
}

ferry_status decoder_hold(decoder *self, ferry_tokens tokens, bool wants_logits, int32_t *reused,
                          ferry_error *error) {
    FERRY_TRY(decoder_check_tokens(self, tokens, error));
    *reused = reusable_count(self, tokens, wants_logits);
    if (self->is_dirty || (!*reused && self->held.count && !self->cache.can_rewind)) {
        self->held.count = 0;
        self->is_dirty = true;
        FERRY_TRY(cache_clear(&self->cache, error));
        self->is_dirty = false;
    }
    self->has_logits &= (size_t)*reused == self->held.count;
    self->held.count = (size_t)*reused;
    if (!LIST_RESERVE(&self->held, (size_t)(tokens.count - *reused)))
        return TEXT_NO_MEMORY(error);
    memcpy(self->held.data, tokens.ids, (size_t)tokens.count * sizeof *tokens.ids);
    /* Only `decode` is sure to give the logits of the last token that it takes. */
    for (int32_t left = tokens.count - *reused - wants_logits, fed = 0; left > 0; left -= fed) {
        FERRY_TRY(feed_some(self, left, &fed, error));
        self->held.count += (size_t)fed;
    }
    return self->held.count < (size_t)tokens.count ? run_next(self, error) : FERRY_OK;
}

ferry_status decoder_step(decoder *self, int32_t token, ferry_error *error) {
    if (!LIST_RESERVE(&self->held, 1))
        return TEXT_NO_MEMORY(error);
    self->held.data[self->held.count] = token;
    return run_next(self, error);
}

void decoder_cancel(decoder *self) {
    self->is_cancelled = true;
    ferry_session_cancel(self->running);
}
