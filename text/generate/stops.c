#include "generate/stops.h"

#include "basics/fail.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_STOP = 256 };

static bool add_run(stops *self, const int32_t *ids, size_t count) {
    if (!LIST_RESERVE(&self->runs, count + 1))
        return false;
    self->runs.data[self->runs.count++] = (int32_t)count;
    memcpy(self->runs.data + self->runs.count, ids, count * sizeof *ids);
    self->runs.count += count;
    return true;
}

/* Converters list a turn's end with each mark that may come before it, as ".<end>\n". The mark is
 * part of the reply, and the control token says all, so only that is kept. */
static ferry_status add_text(stops *self, const char *text, tokenizer *vocabulary,
                             ferry_error *error) {
    token_list ids = {0};
    ferry_status status = tokenizer_encode(vocabulary, text, strlen(text), true, &ids, error);
    size_t first = 0, end = ids.count;
    while (first < end && !tokenizer_is_control(vocabulary, ids.data[first]))
        first++;
    while (first < end && !tokenizer_is_control(vocabulary, ids.data[end - 1]))
        end--;
    if (status == FERRY_OK && !(first < end ? add_run(self, ids.data + first, end - first)
                                            : LIST_ADD(&self->texts, text)))
        status = TEXT_NO_MEMORY(error);
    free(ids.data);
    return status;
}

/* For a tokenizer that came alone. */
static bool add_likely_ends(stops *self, const tokenizer *vocabulary) {
    for (int32_t token = 0; token < tokenizer_size(vocabulary); token++) {
        size_t bytes = 0;
        const char *name = tokenizer_is_control(vocabulary, token)
                               ? tokenizer_name(vocabulary, token, &bytes)
                               : "";
        bool ends = name && (strcmp(name, "</s>") == 0 || strcasestr(name, "eos") ||
                             strcasestr(name, "eot") || strcasestr(name, "end"));
        if (ends && !add_run(self, &token, 1))
            return false;
    }
    return true;
}

ferry_status stops_read(stops *self, const about *facts, tokenizer *vocabulary,
                        ferry_error *error) {
    for (size_t i = 0; i < facts->stops.count; i++) {
        const token_phrase *stop = &facts->stops.data[i];
        size_t length = stop->text ? strlen(stop->text) : stop->count;
        if (length > LONGEST_STOP)
            return TEXT_FAIL(error, FERRY_OVER_LIMIT,
                             "a stop of the model is %zu long, past the limit of %d", length,
                             LONGEST_STOP);
        if (length && !stop->text && !add_run(self, stop->ids, stop->count))
            return TEXT_NO_MEMORY(error);
        if (length && stop->text && vocabulary) {
            tokenizer_protect(vocabulary, stop->text, length);
            FERRY_TRY(add_text(self, stop->text, vocabulary, error));
        }
    }
    if (!facts->stops.count && vocabulary && !add_likely_ends(self, vocabulary))
        return TEXT_NO_MEMORY(error);
    return LIST_ADD(&self->texts, NULL) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

void stops_release(stops *self) {
    free(self->runs.data);
    free(self->texts.data);
}

int32_t stops_match_tokens(const stops *self, const token_list *tokens) {
    size_t begun = 0;
    for (size_t at = 0; at < self->runs.count; at += (size_t)self->runs.data[at] + 1) {
        size_t length = (size_t)self->runs.data[at];
        for (size_t some = length < tokens->count ? length : tokens->count; some > 0; some--) {
            if (memcmp(self->runs.data + at + 1, tokens->data + tokens->count - some,
                       some * sizeof(int32_t)) != 0)
                continue;
            if (some == length)
                return (int32_t)length;
            begun = some > begun ? some : begun;
        }
    }
    return -(int32_t)begun;
}

/* Of two that end together the shorter counts, as the rest is the reply's own. */
bool stops_match_text(const char *const *texts, const byte_list *text, size_t from, size_t *end,
                      size_t *safe) {
    size_t first_end = SIZE_MAX, start = 0;
    for (; texts && *texts; texts++) {
        size_t length = strlen(*texts);
        for (size_t at = from; length && at < text->count; at++) {
            size_t some = text->count - at < length ? text->count - at : length;
            if (memcmp(text->data + at, *texts, some) != 0)
                continue;
            if (some < length)
                *safe = at < *safe ? at : *safe;
            else if (at + length < first_end || (at + length == first_end && at > start))
                first_end = at + length, start = at;
            break;
        }
    }
    if (first_end != SIZE_MAX && start < *end)
        *end = start;
    return first_end != SIZE_MAX;
}
