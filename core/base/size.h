/* Sizes that stop at SIZE_MAX, which no limit or allocation accepts, where they would wrap. */
#ifndef FERRY_BASE_SIZE_H
#define FERRY_BASE_SIZE_H

#include "ferry/types.h"

static inline size_t size_plus(size_t a, size_t b) {
    return __builtin_add_overflow(a, b, &a) ? SIZE_MAX : a;
}

static inline size_t size_times(size_t a, size_t b) {
    return __builtin_mul_overflow(a, b, &a) ? SIZE_MAX : a;
}

#endif
