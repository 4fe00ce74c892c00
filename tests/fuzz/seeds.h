/* Small valid models, which between them use nearly every operator, for the fuzzers to start from.
 */
#ifndef FERRY_TESTS_FUZZ_SEEDS_H
#define FERRY_TESTS_FUZZ_SEEDS_H

#include "ferry/ferry.h"

#include <stdio.h>
#include <stdlib.h>

int32_t seed_count(void);
/* NULL where a recipe has no form in the element type that the index stands for. */
ferry_model *seed_model(int32_t index);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static inline void require_success(ferry_status status, const ferry_error *error) {
    if (status != FERRY_OK) {
        fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

#endif
