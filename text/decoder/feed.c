/* Chooses the block for the next tokens of a prompt. */
#include "decoder/decoder.h"

#include "basics/fail.h"
#include "ferry/decoder.h"

#include <string.h>

/* Costs are counted in the rows of a block. */
enum {
    ROWS_PER_DECODE = 12,  /* a token decoded alone, and what any run costs besides its rows */
    ROWS_PER_COMPILE = 24, /* a block of a new length */
    ROW_STEP = 4,
    MOST_ROWS = 128,
};

static int32_t divide_up(int32_t count, int32_t by) {
    return (count - 1) / by + 1;
}

static int64_t cost_of(int32_t count, int32_t rows) {
    return (int64_t)divide_up(count, rows) * (rows + ROWS_PER_DECODE);
}

static void close_widened(block *self) {
    block_close(self);
    ferry_model_destroy((ferry_model *)self->ports.model);
    *self = (block){0};
}

void feed_close(decoder *self) {
    for (int32_t i = 0; i < MOST_WIDENED; i++)
        close_widened(&self->widened[i]);
}

/* Leaves the block without rows if the decoder cannot be widened. */
static ferry_status widen(const decoder *self, int32_t rows, block *made, ferry_error *error) {
    ferry_model *model = NULL;
    ferry_error cause;
    ferry_status status = ferry_decoder_widen(
        self->model,
        &FERRY_WIDENING(.signature = self->decode.ports.signature->key, .tokens = rows), &model,
        &cause);
    if (status != FERRY_OK)
        return status == FERRY_NO_MEMORY ? TEXT_NO_MEMORY(error) : FERRY_OK;
    ports found = made->ports = ports_read(model, ferry_model_signature(model, 0));
    /* The parameters are of a whole run, and would have to be of each token. */
    if (found.inputs[INPUT_PARAMETERS] >= 0 || !cache_fits(&self->cache, &found) ||
        block_describe(made, self, found, rows, NULL) != FERRY_OK)
        close_widened(made);
    made->name = WIDENED_NAME;
    return FERRY_OK;
}

/* Pins that name one of the file's prefills ask for that graph. */
static bool may_widen(const decoder *self) {
    const char *pins = self->sessions.options.op_backend;
    return !self->pads_prompts && self->cache.can_rewind && !(pins && strstr(pins, "prefill_"));
}

/* The cheapest for all `count` tokens: `decode`, a block that is there, or a new one that takes
 * them in equal parts. Gives NULL if the decoder cannot be widened. */
static ferry_status choose_widened(decoder *self, int32_t count, block **best, ferry_error *error) {
    int32_t room = self->cache.width - (int32_t)self->held.count, chosen = -1, oldest = 0;
    int32_t rows = divide_up(divide_up(count, divide_up(count, MOST_ROWS)), ROW_STEP) * ROW_STEP;
    rows = rows < room ? rows : room;
    int64_t new_cost = cost_of(count, rows) + ROWS_PER_COMPILE;
    int64_t least = (int64_t)count * ROWS_PER_DECODE;
    for (int32_t i = 0; i < MOST_WIDENED; i++) {
        int32_t own = self->widened[i].rows;
        oldest = self->widened_uses[i] < self->widened_uses[oldest] ? i : oldest;
        if (own && own <= room && cost_of(count, own) < least) {
            least = cost_of(count, own);
            chosen = i;
        }
    }
    if (new_cost < least) {
        chosen = oldest;
        close_widened(&self->widened[chosen]);
        FERRY_TRY(widen(self, rows, &self->widened[chosen], error));
        self->pads_prompts = !self->widened[chosen].rows;
    }
    if (chosen >= 0)
        self->widened_uses[chosen] = ++self->uses;
    *best = self->pads_prompts ? NULL : chosen < 0 ? &self->decode : &self->widened[chosen];
    return FERRY_OK;
}

static bool can_pad(const decoder *self, const block *candidate) {
    bool knows_padding = self->pad >= 0 || candidate->ports.inputs[INPUT_TOKENS] < 0;
    return self->cache.can_rewind || (knows_padding && !self->cache.is_doubtful);
}

/* A prefill keeps the pad token out of a state that cannot be written twice, even where it is part
 * of the prompt, as when it also ends a turn. A converter that knows none takes token 0 for it. */
static int32_t count_before_pad(const decoder *self, int32_t count) {
    const int32_t *tokens = self->held.data + self->held.count;
    for (int32_t i = 0; !self->cache.can_rewind && i < count; i++)
        if (tokens[i] == self->pad || tokens[i] == 0)
            return i;
    return count;
}

/* The cheapest for each token that it takes. A block that would pass the end of the cache is moved
 * back, and takes some held tokens again. */
static ferry_status feed_padded(decoder *self, int32_t count, int32_t *fed, ferry_error *error) {
    int32_t held = (int32_t)self->held.count, position = held;
    block *best = &self->decode;
    double best_cost = ROWS_PER_DECODE;
    *fed = 1;
    for (int32_t i = 0; i < self->prefill_count; i++) {
        block *candidate = &self->prefills[i];
        int32_t rows = candidate->rows, taken = count_before_pad(self, count < rows ? count : rows);
        if (!taken)
            break;
        bool overhangs = rows > self->cache.width - held;
        double cost = (double)(rows + ROWS_PER_DECODE) / taken;
        if (cost >= best_cost || (taken < rows && !can_pad(self, candidate)) ||
            (overhangs && !self->cache.can_rewind))
            continue;
        best = candidate;
        best_cost = cost;
        position = overhangs ? self->cache.width - rows : held;
        *fed = taken;
    }
    return block_run(best, self, self->held.data + position, held - position + *fed, position,
                     error);
}

ferry_status feed_some(decoder *self, int32_t count, int32_t *fed, ferry_error *error) {
    block *chosen = NULL;
    if (may_widen(self))
        FERRY_TRY(choose_widened(self, count, &chosen, error));
    if (!chosen)
        return feed_padded(self, count, fed, error);
    int32_t held = (int32_t)self->held.count;
    *fed = count < chosen->rows ? count : chosen->rows;
    return block_run(chosen, self, self->held.data + held, *fed, held, error);
}
