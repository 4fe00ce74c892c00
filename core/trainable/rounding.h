/* Choosing scales, and rounding float constants to them. */
#ifndef FERRY_TRAINABLE_ROUNDING_H
#define FERRY_TRAINABLE_ROUNDING_H

#include "builder/builder.h"

/* It always includes 0. */
typedef struct value_range {
    float low, high;
} value_range;

/* Passes over NaNs and infinities. */
void range_widen(value_range *range, const float *values, size_t count);
/* What a tensor with one scale can hold. */
value_range range_of_grid(const ferry_tensor *tensor);

/* All three leave an error in the builder. */

/* One scale for activations of that type. */
ferry_quantization grid_for_range(ferry_builder *builder, ferry_type type, value_range range);
/* Adds a float constant's values on a given grid, which may have a scale for each channel. */
int32_t add_rounded(ferry_builder *builder, const ferry_tensor *real, ferry_type type,
                    ferry_quantization grid);

typedef struct rounding {
    const ferry_tensor *like; /* gives the type, and the axis or the blocks of the scales */
    bool is_symmetric;
    bool is_filter;            /* then the sum of each channel's weights is kept too */
    const float *least_scales; /* by index along `channel_axis`; or NULL */
    int32_t channel_axis;
} rounding;

/* The same with the finest scales that hold the values. */
int32_t add_quantized(ferry_builder *builder, const ferry_tensor *real, rounding how);

#endif
