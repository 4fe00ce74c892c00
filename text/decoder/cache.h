/* The states that a decoder's signatures share: as a rule, keys and values for each position. */
#ifndef FERRY_TEXT_DECODER_CACHE_H
#define FERRY_TEXT_DECODER_CACHE_H

#include "about/messages.h"
#include "basics/lists.h"
#include "decoder/ports.h"

typedef struct cache_state {
    const char *input, *output, *prefill_input, *prefill_output; /* names in the signatures */
    const stored_state_buffer *stored;                           /* or NULL */
    ferry_tensor tensor;
    ferry_tensor_buffer *buffer;
} cache_state;

/* Starts as {0}. */
typedef struct cache {
    LIST_OF(cache_state) states;
    int32_t width; /* the positions that it has room for */
    /* Every state has a place for each position, so the later ones can simply be written again.
     * That is not so of a window's ring of places, or of a recurrent layer. */
    bool can_rewind;
    bool is_doubtful; /* nothing tells which kind a state is, so padding might spoil it */
    void *pages;
    size_t page_bytes;
} cache;

/* Finds the states of `decode`. `open_width` is for a model that leaves the width open. */
ferry_status cache_describe(cache *self, const ports *decode, const stored_llm_executor *stored,
                            int32_t open_width, ferry_error *error);
/* Whether the signature has just these states, at these shapes, besides inputs with a role. */
bool cache_fits(const cache *self, const ports *other);
/* The first call makes the buffers, in the memory that this session's kernels work in. */
ferry_status cache_bind(cache *self, const ports *of, ferry_session *session,
                        ferry_context *context, ferry_error *error);
ferry_status cache_clear(cache *self, ferry_error *error);
/* After the sessions that it is bound to are destroyed. */
void cache_release(cache *self);

#endif
