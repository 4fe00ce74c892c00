/* Looks for NaNs and oversized values in tensors, wherever they lie. */
#ifndef FERRY_BUILTIN_CHECK_H
#define FERRY_BUILTIN_CHECK_H

#include "builtin/permute.h"

/* A CHECK node that the gradients' own backend has declined. */
typedef struct gradient_check {
    ferry_node node; /* first, so that the check is found from it */
    const permute_end *gradients;
} gradient_check;

ferry_status check_generate(ferry_partition *partition, int32_t position);

/* The place of the first value that is NaN or whose magnitude passes `limit`; or SIZE_MAX. */
size_t find_value_past(const float *values, size_t count, float limit);
/* The same for a tensor of float32. */
ferry_status located_find_past(located at, float limit, size_t *place, ferry_error *error);

#endif
