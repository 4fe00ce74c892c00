/* Finds a model's signatures for decoding and prefilling. */
#include "decoder/decoder.h"

#include "basics/fail.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_OPEN_WIDTH = 4096, MOST_WIDTH = 1 << 24, MASK_SEES_AHEAD = 2 };

static bool starts_with(const ferry_signature *signature, const char *start) {
    return strncmp(signature->key, start, strlen(start)) == 0;
}

static int32_t mask_columns(const ports *signature) {
    const ferry_tensor *tensor = ports_role(signature, INPUT_MASK);
    return tensor ? last_length(&tensor->shape) : 0;
}

/* Of several, each for a length of cache, the shortest that is long enough. */
static ferry_status find_decode(const ferry_model *model, int32_t wanted, ports *found,
                                ferry_error *error) {
    for (int32_t i = 0; i < ferry_model_signature_count(model); i++) {
        const ferry_signature *signature = ferry_model_signature(model, i);
        if (!starts_with(signature, "decode"))
            continue;
        ports candidate = ports_read(model, signature);
        if (strcmp(signature->key, "decode") == 0) {
            *found = candidate;
            break;
        }
        int32_t width = mask_columns(&candidate), best = found->graph ? mask_columns(found) : -1;
        if (best < wanted || !wanted ? width > best : width >= wanted && width < best)
            *found = candidate;
    }
    if (!found->graph)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "the model has no signature \"decode\", so it is not a language model "
                         "that can generate");
    const ferry_tensor *logits = ports_output(found, found->logits);
    if (!logits || logits->type != FERRY_FLOAT32 || last_length(&logits->shape) < 1 ||
        ferry_tensor_elements(logits) != (size_t)last_length(&logits->shape))
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "\"%.200s\" has no output \"logits\" of float32 for one token",
                         found->signature->key);
    return FERRY_OK;
}

static ferry_status find_window(decoder *self, const ports *decode,
                                const stored_llm_executor *stored, ferry_error *error) {
    const stored_mask_settings *settings = stored ? stored->masks : NULL;
    if (settings && settings->type == MASK_SEES_AHEAD)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED, "the model's attention is not causal");
    const ferry_tensor *local = ports_role(decode, INPUT_LOCAL_MASK);
    if (!local)
        return FERRY_OK;
    self->ring =
        is_open(local, local->shape.rank - 1) ? self->cache.width : last_length(&local->shape);
    self->window = settings ? settings->window : 0;
    for (size_t i = 0; stored && i < stored->n_states && self->window < 1; i++)
        self->window = stored->states[i]->least_length;
    if (self->window < 1)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "the decoder takes a mask for a sliding window, so it needs the bundle "
                         "that says how long that is");
    if (self->window > self->ring && self->ring < self->cache.width)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "a window of %d tokens has a cache of only %d",
                         self->window, self->ring);
    self->cache.can_rewind &= self->ring >= self->cache.width;
    return FERRY_OK;
}

/* One that needs more than text, such as a picture, is left out. */
static void add_prefill(decoder *self, ports signature, int32_t rows) {
    block added;
    if (self->prefill_count == MOST_PREFILLS || rows < 2 || rows > self->cache.width ||
        (self->ring && !self->cache.can_rewind && rows > self->ring) ||
        !cache_fits(&self->cache, &signature) ||
        block_describe(&added, self, signature, rows, NULL) != FERRY_OK)
        return;
    self->prefills[self->prefill_count++] = added;
}

static void find_prefills(decoder *self) {
    static const int32_t open_rows[] = {32, 128};
    for (int32_t i = 0; i < ferry_model_signature_count(self->model); i++) {
        const ferry_signature *signature = ferry_model_signature(self->model, i);
        if (!starts_with(signature, "prefill"))
            continue;
        ports found = ports_read(self->model, signature);
        const ferry_tensor *first =
            ports_role(&found, found.inputs[INPUT_TOKENS] >= 0 ? INPUT_TOKENS : INPUT_EMBEDDINGS);
        if (!first || !first->shape.rank)
            continue;
        int32_t axis = first->shape.rank > 1;
        if (!is_open(first, axis))
            add_prefill(self, found, first->shape.dims[axis]);
        for (size_t j = 0; is_open(first, axis) && j < sizeof open_rows / sizeof *open_rows; j++)
            add_prefill(self, found, open_rows[j]);
    }
}

static ferry_status check_pins(const decoder *self, ferry_error *error) {
    const char *names[MOST_PREFILLS + 5] = {self->decode.name, WIDENED_NAME};
    size_t count = 2;
    for (int32_t i = 0; i < self->prefill_count; i++)
        if (strcmp(self->prefills[i].name, WIDENED_NAME) != 0)
            names[count++] = self->prefills[i].name;
    if (self->decode.ports.inputs[INPUT_EMBEDDINGS] >= 0)
        names[count++] = EMBEDDER_NAME;
    if (self->decode.ports.inputs[INPUT_LAYER_EMBEDDINGS] >= 0)
        names[count] = LAYER_EMBEDDER_NAME;
    return session_options_check_pins(&self->sessions, names, error);
}

ferry_status decoder_open(decoder *self, const ferry_model *model, const about *facts,
                          const ferry_options *options, int32_t capacity, ferry_error *error) {
    self->model = ferry_model_retain(model);
    self->pad = -1;
    int32_t open_width = capacity                ? capacity
                         : facts->max_tokens > 0 ? facts->max_tokens
                                                 : DEFAULT_OPEN_WIDTH;
    ports decode = {0};
    FERRY_TRY(find_decode(model, capacity, &decode, error));
    FERRY_TRY(cache_describe(&self->cache, &decode, facts->executor,
                             open_width < MOST_WIDTH ? open_width : MOST_WIDTH, error));
    if (capacity > self->cache.width)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the model's cache holds %d tokens, not %d",
                         self->cache.width, capacity);
    self->capacity = capacity ? capacity : self->cache.width;
    if (!capacity && facts->max_tokens > 0 && facts->max_tokens < self->capacity)
        self->capacity = facts->max_tokens;
    FERRY_TRY(find_window(self, &decode, facts->executor, error));
    FERRY_TRY(block_describe(&self->decode, self, decode, 1, error));
    find_prefills(self);
    self->vocabulary = last_length(&ports_output(&decode, decode.logits)->shape);
    self->logits = calloc((size_t)self->vocabulary, sizeof *self->logits);
    if (!self->logits)
        return TEXT_NO_MEMORY(error);
    FERRY_TRY(session_options_keep(&self->sessions, options, error));
    return check_pins(self, error);
}

void decoder_close(decoder *self) {
    block_close(&self->decode);
    for (int32_t i = 0; i < self->prefill_count; i++)
        block_close(&self->prefills[i]);
    feed_close(self);
    embedder_close(&self->embedder);
    embedder_close(&self->layer_embedder);
    cache_release(&self->cache);
    session_options_release(&self->sessions);
    ferry_model_destroy(self->model);
    free(self->held.data);
    free(self->logits);
}
