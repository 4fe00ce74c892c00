/* Counter-based random numbers (Salmon and others, 2011), in the order that TensorFlow draws them.
 */
#ifndef FERRY_REFERENCE_RANDOM_H
#define FERRY_REFERENCE_RANDOM_H

#include "ferry/operators.h"

typedef struct philox_block {
    uint32_t words[4];
} philox_block;

/* Philox 4x32-10. */
philox_block philox(philox_block block, uint32_t key_low, uint32_t key_high);

/* The state of an operator that goes on from run to run. */
typedef struct random_stream {
    uint64_t seeds[2];
    uint64_t position; /* in blocks */
    bool is_seeded;    /* by the model */
} random_stream;

void random_stream_begin(random_stream *self, const ferry_params *params);

#endif
