/* Since 1.1. A language model's decoder at any number of tokens.
 *
 * A file has a signature that takes one token, writes its keys and values into caches, and attends
 * to those. From it Ferry derives an ordinary model that takes many tokens at once, and that shares
 * the weights, also the packed ones. Nothing is guessed from names or from equal sizes: each
 * operator is proved to keep the tokens apart, or to be a part of attention to a cache. */
#ifndef FERRY_DECODER_H
#define FERRY_DECODER_H

#include "ferry/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_widening {
    size_t size;
    const char *signature; /* the one for one token; by default "decode" */
    int32_t tokens;
    /* By default the tokens continue the sequence in the caches. Their positions must be
     * consecutive and within the caches, and the mask must hide from each the positions after it.
     *
     * A whole sequence, as for training, has no caches and no mask, and may be longer than the
     * caches. Its positions count from 0. Each token attends to itself and those before it, as far
     * back as the model's window reaches. Several sequences are an ordinary batch. */
    bool whole;
    bool logits; /* keep that output, with a row for each token; always so for a whole sequence */
    /* For a whole sequence: the name of a second mask, if the app gives one for a sliding window,
     * and how many positions it lets through. */
    const char *window_mask;
    int32_t window;
} ferry_widening;

#define FERRY_WIDENING(...) ((ferry_widening){.size = sizeof(ferry_widening), __VA_ARGS__})

/* The new model has that one signature, with the same names; give its key in ferry_options. Inputs
 * that it does not read are left out. Each of the others, but the caches, is [1, tokens, ...], and
 * holds the tokens' values one after another. The caller destroys the model.
 * FERRY_UNSUPPORTED names the operator at which the proof fails. */
FERRY_API ferry_status ferry_decoder_widen(const ferry_model *model, const ferry_widening *widening,
                                           ferry_model **result, ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
