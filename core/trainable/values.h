/* What a constant's values say about whether it was learned. */
#ifndef FERRY_TRAINABLE_VALUES_H
#define FERRY_TRAINABLE_VALUES_H

#include "ferry/types.h"

bool holds_reals(const ferry_tensor *tensor);
/* With its scale applied. */
double real_element(const ferry_tensor *constant, size_t index);

/* How many different values it has, counted no further than 3. */
int32_t count_distinct(const ferry_tensor *constant);
bool is_filled_with(const ferry_tensor *constant, double value);
/* A mask that `is_added` has large negative values, and another has zeros and ones. */
bool is_mask(const ferry_tensor *constant, bool is_added);
/* The sines and cosines of positions, as in a fixed or a rotary position encoding. */
bool is_sinusoid(const ferry_tensor *constant);

#endif
