/* Arithmetic on sizes and ranges. */
#ifndef FERRY_COMMON_SIZES_H
#define FERRY_COMMON_SIZES_H

#include "ferry/types.h"

static inline size_t cpu_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t cpu_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t cpu_divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline size_t cpu_round_up(size_t value, size_t multiple) {
    return cpu_divide_up(value, multiple) * multiple;
}

typedef struct cpu_range {
    size_t begin, end;
} cpu_range;

/* One of `parts` even shares of [0, count), cut at multiples of `unit`. It may be empty. */
static inline cpu_range cpu_share(size_t count, size_t unit, size_t part, size_t parts) {
    size_t units = cpu_divide_up(count, unit);
    return (cpu_range){cpu_min(units * part / parts * unit, count),
                       cpu_min(units * (part + 1) / parts * unit, count)};
}

/* The product of the lengths of the axes from `first` up to `end`. */
static inline size_t cpu_axes_elements(const ferry_shape *shape, int32_t first, int32_t end) {
    size_t elements = 1;
    for (int32_t axis = first; axis < end; axis++)
        elements *= (size_t)shape->dims[axis];
    return elements;
}

#endif
