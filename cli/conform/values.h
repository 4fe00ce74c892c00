/* Random numbers, and elements of any type that a case uses. */
#ifndef FERRY_CLI_CONFORM_VALUES_H
#define FERRY_CLI_CONFORM_VALUES_H

#include "conform/case.h"

/* Both ends are included. */
int32_t random_integer(uint64_t *state, int32_t low, int32_t high);
double random_real(uint64_t *state, double low, double high);

void draw_values(uint64_t *state, const ferry_tensor *tensor, value_range range, void *data);

#endif
