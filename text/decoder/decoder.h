/* Runs a decoder's signatures over a sequence of tokens, which they keep in one cache. */
#ifndef FERRY_TEXT_DECODER_DECODER_H
#define FERRY_TEXT_DECODER_DECODER_H

#include "about/about.h"
#include "decoder/cache.h"
#include "decoder/embedder.h"
#include "decoder/mask.h"
#include "decoder/session_options.h"

#include <stdatomic.h>

/* A signature that takes up to `rows` tokens at once. It is compiled when it first runs. */
typedef struct block {
    ports ports;
    int32_t rows;
    const char *name; /* in pins and messages */
    ferry_session *session;
    void *inputs[INPUT_ROLE_COUNT];
    mask global_mask, local_mask;
} block;

#define WIDENED_NAME "prefill"
#define EMBEDDER_NAME "tf_lite_embedder"
#define LAYER_EMBEDDER_NAME "tf_lite_per_layer_embedder"

enum { MOST_PREFILLS = 16, MOST_WIDENED = 3 };

/* Starts as {0}, and does not move. */
typedef struct decoder {
    ferry_model *model;
    session_options sessions;

    cache cache;
    embedder embedder, layer_embedder;
    block decode;
    block prefills[MOST_PREFILLS];
    int32_t prefill_count;
    /* `decode` at the lengths that prompts have needed. Each owns its model, and an unused one has
     * no rows. Only where that cannot be derived do the file's own prefills run. */
    block widened[MOST_WIDENED];
    uint64_t widened_uses[MOST_WIDENED], uses;
    bool pads_prompts;
    int32_t vocabulary, capacity;
    int32_t window, ring; /* of the local mask, if there is one */
    int32_t pad;          /* the token by which the graph knows an unused row; or -1 */

    token_list held; /* what the cache has */
    float *logits;
    bool has_logits; /* they are those after the last token held */
    bool is_dirty;   /* the cache must be cleared before the next run */

    atomic_bool is_cancelled;
    _Atomic(ferry_session *) running;
} decoder;

/* `capacity` may be 0. `facts` must outlive the decoder. Close it whatever the result. */
ferry_status decoder_open(decoder *self, const ferry_model *model, const about *facts,
                          const ferry_options *options, int32_t capacity, ferry_error *error);
void decoder_close(decoder *self);

ferry_status decoder_check_tokens(const decoder *self, ferry_tokens tokens, ferry_error *error);
/* Makes the cache hold these tokens, and with `wants_logits` leaves the next token's in `logits`.
 * `reused` gets the number that it held already. */
ferry_status decoder_hold(decoder *self, ferry_tokens tokens, bool wants_logits, int32_t *reused,
                          ferry_error *error);
/* Adds one token, for which there is room, and leaves the next one's logits. */
ferry_status decoder_step(decoder *self, int32_t token, ferry_error *error);
void decoder_forget(decoder *self);
/* Runs fail with FERRY_CANCELLED until `is_cancelled` is cleared. Safe in a signal handler. */
void decoder_cancel(decoder *self);

/* ---- For the files of this folder ---- */

/* Feeds at least one of the `count` tokens that follow the held ones in `held.data`, and says how
 * many. The caller adds them to `held.count`. */
ferry_status feed_some(decoder *self, int32_t count, int32_t *fed, ferry_error *error);

void feed_close(decoder *self);

/* Fails, saying why, unless the signature's inputs can be filled for `rows` tokens. */
ferry_status block_describe(block *self, const decoder *owner, ports signature, int32_t rows,
                            ferry_error *error);
/* Opens the embedders that its inputs need, unless they are open. */
ferry_status block_open_embedders(const block *self, decoder *owner, ferry_error *error);
/* Runs on `count` tokens from that position. Any further rows are padding. */
ferry_status block_run(block *self, decoder *owner, const int32_t *tokens, int32_t count,
                       int32_t position, ferry_error *error);
void block_close(block *self);

#endif
