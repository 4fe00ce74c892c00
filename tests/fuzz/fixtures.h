/* What the targets that feed text and files to a session share. */
#ifndef FERRY_TESTS_FUZZ_FIXTURES_H
#define FERRY_TESTS_FUZZ_FIXTURES_H

#include "seeds.h"

/* FULLY_CONNECTED, TANH and NEG, with six weights. */
ferry_model *seed_dense_model(void);
ferry_options seed_options(void);
/* A path at which these bytes can be read, until the next call. */
const char *memory_file(const void *data, size_t bytes);

#endif
