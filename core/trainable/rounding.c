#include "trainable/rounding.h"

#include "base/half.h"
#include "graph/elements.h"

#include <math.h>
#include <string.h>

/* Kernels multiply and divide by ratios of scales, which must stay in range. */
#define LEAST_SCALE 1e-12F

void range_widen(value_range *range, const float *values, size_t count) {
    float low = range->low, high = range->high;
    for (size_t i = 0; i < count; i++) {
        low = values[i] < low && values[i] > -INFINITY ? values[i] : low;
        high = values[i] > high && values[i] < INFINITY ? values[i] : high;
    }
    *range = (value_range){low, high};
}

value_range range_of_grid(const ferry_tensor *tensor) {
    const integer_range steps = type_range(tensor->type);
    const ferry_quantization *grid = &tensor->quantization;
    return (value_range){grid->scales[0] * (float)(steps.low - grid->zero_points[0]),
                         grid->scales[0] * (float)(steps.high - grid->zero_points[0])};
}

static float finest_scale(ferry_type type, value_range range, bool is_symmetric) {
    const integer_range steps = type_range(type);
    double span = is_symmetric ? fmaxf(-range.low, range.high) : (double)range.high - range.low;
    double count = (double)(is_symmetric ? steps.high : steps.high - steps.low);
    return fmaxf((float)((span > 0 ? span : 1) / count), LEAST_SCALE);
}

static int64_t round_into(double value, ferry_type type) {
    const integer_range steps = type_range(type);
    /* The largest int64 is not a double. */
    return llround(fmin(fmax(value, (double)steps.low), fmin((double)steps.high, 0x1p62)));
}

static int32_t zero_point_for(ferry_type type, value_range range, float scale) {
    return (int32_t)round_into((double)type_range(type).low - range.low / scale, type);
}

ferry_quantization grid_for_range(ferry_builder *builder, ferry_type type, value_range range) {
    float *scale = BUILDER_NEW(builder, float, 1);
    int32_t *zero_point = BUILDER_NEW(builder, int32_t, 1);
    if (!scale || !zero_point)
        return (ferry_quantization){0};
    *scale = finest_scale(type, range, type == FERRY_INT16);
    *zero_point = type == FERRY_INT16 ? 0 : zero_point_for(type, range, *scale);
    return (ferry_quantization){1, 0, scale, zero_point};
}

/* Into zeroed memory, little-endian, with the first of a byte's elements in its low bits. */
static void store(ferry_type type, uint8_t *data, size_t index, int64_t value) {
    size_t bits = ferry_type_bits(type);
    if (bits >= 8)
        memcpy(data + index * (bits / 8), &value, bits / 8);
    else
        data[index / (8 / bits)] |= ((uint64_t)value & ((1U << bits) - 1)) << (index * bits % 8);
}

static size_t index_along(const ferry_shape *shape, int32_t axis, size_t element) {
    return element / shape_span(shape, axis + 1, shape->rank) % (size_t)shape->dims[axis];
}

/* A filter's weights start on the grid, so rounding each alone would undo every update of under
 * half a step. Each one's error goes on to the next weight of its channel instead. */
typedef struct carried_errors {
    double *by_channel; /* NULL where each value is rounded alone */
    int32_t axis;
    bool is_symmetric;
} carried_errors;

static carried_errors start_carrying(ferry_builder *builder, const ferry_tensor *real,
                                     rounding how) {
    if (!how.is_filter)
        return (carried_errors){0};
    return (carried_errors){BUILDER_NEW(builder, double, real->shape.dims[how.channel_axis]),
                            how.channel_axis, how.is_symmetric};
}

static int64_t round_element(const ferry_tensor *real, size_t index, ferry_type type, double scale,
                             int32_t zero_point, carried_errors errors) {
    const double value = ((const float *)real->data)[index];
    if (!errors.by_channel)
        return round_into(round(value / scale) + zero_point, type);
    double *error = &errors.by_channel[index_along(&real->shape, errors.axis, index)];
    double steps = round((value + *error) / scale);
    *error += value - steps * scale;
    /* LiteRT's kernels count on int8 filters without -128. */
    if (errors.is_symmetric)
        steps = fmax(steps, (double)-type_range(type).high);
    return round_into(steps + zero_point, type);
}

static int32_t add_on_grid(ferry_builder *builder, const ferry_tensor *real, ferry_type type,
                           ferry_quantization grid, carried_errors errors) {
    ferry_tensor made = {
        .name = real->name, .type = type, .shape = real->shape, .quantization = grid};
    uint8_t *data =
        builder_ok(builder) ? builder_allocate(builder, ferry_tensor_bytes(&made), 1) : NULL;
    const size_t count = data ? ferry_tensor_elements(real) : 0;
    for (size_t i = 0; i < count; i++) {
        size_t at = grid.count > 1 ? index_along(&real->shape, grid.axis, i) : 0;
        store(type, data, i,
              round_element(real, i, type, grid.scales[at], grid.zero_points[at], errors));
    }
    made.data = data;
    return builder_adopt_tensor(builder, &made);
}

int32_t add_rounded(ferry_builder *builder, const ferry_tensor *real, ferry_type type,
                    ferry_quantization grid) {
    return add_on_grid(builder, real, type, grid, (carried_errors){0});
}

/* Whether its blocks are runs along the last axis, which also tile the new shape. */
static bool has_row_blocks(const ferry_tensor *like, const ferry_shape *shape) {
    const ferry_shape *block = like->blocks ? &like->blocks->shape : NULL;
    return block && block->rank == shape->rank && shape_span(block, 0, block->rank - 1) == 1 &&
           shape->dims[shape->rank - 1] % block->dims[block->rank - 1] == 0;
}

static int32_t add_blockwise(ferry_builder *builder, const ferry_tensor *real,
                             const ferry_tensor *like, carried_errors errors) {
    ferry_blocks *blocks = BUILDER_NEW(builder, ferry_blocks, 1);
    ferry_tensor made = {
        .name = real->name, .type = like->type, .shape = real->shape, .blocks = blocks};
    const size_t length = ferry_shape_elements(&like->blocks->shape);
    const size_t count = ferry_tensor_elements(real) / length;
    uint16_t *scales = BUILDER_NEW(builder, uint16_t, count);
    uint8_t *data = builder_allocate(builder, ferry_tensor_bytes(&made), 1);
    if (!blocks || !scales || !data)
        return FERRY_NO_TENSOR;
    const float *values = real->data;
    for (size_t block = 0; block < count; block++) {
        value_range range = {0};
        range_widen(&range, values + block * length, length);
        float scale = fminf(fmaxf(finest_scale(like->type, range, true), 0x1p-24F), 65504);
        scales[block] = half_from_float(scale);
        for (size_t i = block * length; i < (block + 1) * length; i++)
            store(like->type, data, i,
                  round_element(real, i, like->type, half_to_float(scales[block]), 0, errors));
    }
    *blocks = (ferry_blocks){sizeof *blocks, like->blocks->shape, FERRY_FLOAT16, .scales = scales};
    made.data = data;
    return builder_adopt_tensor(builder, &made);
}

int32_t add_quantized(ferry_builder *builder, const ferry_tensor *real, rounding how) {
    const ferry_shape *shape = &real->shape;
    const carried_errors errors = start_carrying(builder, real, how);
    if (has_row_blocks(how.like, shape))
        return add_blockwise(builder, real, how.like, errors);
    bool by_channel = how.like->blocks || how.like->quantization.count > 1;
    ferry_quantization grid = {1, how.like->blocks ? 0 : how.like->quantization.axis};
    grid.count = by_channel ? shape->dims[grid.axis] : 1;
    value_range *ranges = BUILDER_NEW(builder, value_range, grid.count);
    float *scales = BUILDER_NEW(builder, float, grid.count);
    int32_t *zero_points = BUILDER_NEW(builder, int32_t, grid.count);
    if (!ranges || !scales || !zero_points)
        return FERRY_NO_TENSOR;
    const size_t count = ferry_tensor_elements(real);
    const size_t run = by_channel ? shape_span(shape, grid.axis + 1, shape->rank) : count;
    for (size_t i = 0; i < count; i += run)
        range_widen(&ranges[i / run % (size_t)grid.count], (const float *)real->data + i, run);
    for (int32_t i = 0; how.least_scales && i < shape->dims[how.channel_axis]; i++)
        scales[i % grid.count] = fmaxf(scales[i % grid.count], how.least_scales[i]);
    const ferry_type type = how.like->type;
    for (int32_t i = 0; i < grid.count; i++) {
        scales[i] = fmaxf(scales[i], finest_scale(type, ranges[i], how.is_symmetric));
        zero_points[i] = how.is_symmetric ? 0 : zero_point_for(type, ranges[i], scales[i]);
    }
    grid.scales = scales;
    grid.zero_points = zero_points;
    return add_on_grid(builder, real, type, grid, errors);
}
