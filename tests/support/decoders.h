/* Small decoders with random weights, in the forms that converters write. */
#ifndef FERRY_TESTS_SUPPORT_DECODERS_H
#define FERRY_TESTS_SUPPORT_DECODERS_H

#include "support/graphs.h"

typedef enum decoder_flaw {
    DECODER_SOUND,
    DECODER_RING,        /* it writes at the position modulo a window */
    DECODER_POOLS_CACHE, /* it takes the mean of the values at all positions */
    DECODER_READS_OLD,   /* it attends to the keys before their update */
    DECODER_MORE_STATE,
    DECODER_BIASED_MASK,
} decoder_flaw;

typedef struct decoder_form {
    int32_t vocabulary, hidden, key_heads, group, width, length;
    int32_t window;        /* of the first of the two layers; or 0 */
    bool selects;          /* the mask becomes truth values */
    bool caps;             /* the scores go through a tanh */
    bool positions_first;  /* caches are [1, length, heads, width], and are repeated and scaled */
    bool takes_local_mask; /* for the first layer, as the input "local_mask" */
    decoder_flaw flaw;
} decoder_form;

/* The signature "decode" takes tokens, input_pos, mask, k0, v0, k1 and v1, and gives those caches
 * and logits. The weights do not depend on `length`. */
ferry_model *random_decoder(decoder_form form, uint64_t seed);

#endif
