#include "graph/elements.h"

#include "base/half.h"

bool type_is_supported(ferry_type type) {
    return ferry_type_bits(type) && type != FERRY_VARIANT && type != FERRY_FLOAT8_E4M3FN &&
           type != FERRY_FLOAT8_E5M2;
}

element_kind tensor_kind(const ferry_tensor *tensor) {
    if (tensor->blocks)
        return KIND_BLOCKWISE;
    switch (tensor->type) {
    case FERRY_FLOAT32:
        return KIND_FLOAT;
    case FERRY_FLOAT16:
    case FERRY_BFLOAT16:
    case FERRY_FLOAT64:
        return KIND_RARE_FLOAT;
    case FERRY_COMPLEX64:
    case FERRY_COMPLEX128:
        return KIND_COMPLEX;
    case FERRY_STRING:
        return KIND_STRING;
    case FERRY_UINT64:
        return KIND_UINT64;
    case FERRY_BOOL:
        return KIND_BOOL;
    case FERRY_INT4:
    case FERRY_UINT4:
    case FERRY_INT2:
        return KIND_INT4;
    case FERRY_INT8:
    case FERRY_UINT8:
    case FERRY_INT16:
        return tensor->quantization.count > 0 ? KIND_QUANTIZED : KIND_INTEGER;
    default:
        return KIND_INTEGER;
    }
}

integer_range type_range(ferry_type type) {
    switch (type) {
    case FERRY_BOOL:
        return (integer_range){0, 1};
    case FERRY_INT4:
        return (integer_range){-8, 7};
    case FERRY_UINT4:
        return (integer_range){0, 15};
    case FERRY_INT2:
        return (integer_range){-2, 1};
    case FERRY_INT8:
        return (integer_range){INT8_MIN, INT8_MAX};
    case FERRY_UINT8:
        return (integer_range){0, UINT8_MAX};
    case FERRY_INT16:
        return (integer_range){INT16_MIN, INT16_MAX};
    case FERRY_UINT16:
        return (integer_range){0, UINT16_MAX};
    case FERRY_INT32:
        return (integer_range){INT32_MIN, INT32_MAX};
    case FERRY_UINT32:
        return (integer_range){0, UINT32_MAX};
    default:
        return (integer_range){INT64_MIN, INT64_MAX};
    }
}

int64_t element_integer(ferry_type type, const void *data, size_t index) {
    const uint8_t *bytes = data;
    switch (type) {
    case FERRY_BOOL:
        return bytes[index] != 0;
    case FERRY_INT4:
        return (((bytes[index / 2] >> (index % 2 * 4)) & 15) ^ 8) - 8;
    case FERRY_UINT4:
        return (bytes[index / 2] >> (index % 2 * 4)) & 15;
    case FERRY_INT2:
        return (((bytes[index / 4] >> (index % 4 * 2)) & 3) ^ 2) - 2;
    case FERRY_INT8:
        return ((const int8_t *)data)[index];
    case FERRY_UINT8:
        return bytes[index];
    case FERRY_INT16:
        return ((const int16_t *)data)[index];
    case FERRY_UINT16:
        return ((const uint16_t *)data)[index];
    case FERRY_INT32:
    case FERRY_RESOURCE:
        return ((const int32_t *)data)[index];
    case FERRY_UINT32:
        return ((const uint32_t *)data)[index];
    case FERRY_INT64:
    case FERRY_UINT64:
        return ((const int64_t *)data)[index];
    default:
        /* A file may give any type where an edit looks before the operator is checked. */
        return 0;
    }
}

double element_number(ferry_type type, const void *data, size_t index) {
    switch (type) {
    case FERRY_FLOAT16:
        return half_to_float(((const uint16_t *)data)[index]);
    case FERRY_FLOAT32:
        return ((const float *)data)[index];
    case FERRY_FLOAT64:
        return ((const double *)data)[index];
    case FERRY_COMPLEX64:
        return ((const float *)data)[2 * index];
    case FERRY_COMPLEX128:
        return ((const double *)data)[2 * index];
    case FERRY_BFLOAT16:
        return bfloat_to_float(((const uint16_t *)data)[index]);
    case FERRY_UINT64:
        return (double)((const uint64_t *)data)[index];
    default:
        return (double)element_integer(type, data, index);
    }
}

bool tensor_has_scales(const ferry_tensor *tensor) {
    return tensor->blocks ||
           (tensor->quantization.count > 0 && (tensor_kind(tensor) & (KIND_QUANTIZED | KIND_INT4)));
}

/* Neighbouring elements that share a scale. */
typedef struct scaled_run {
    float scale;
    int32_t zero_point;
    size_t end;
} scaled_run;

static scaled_run block_run(const ferry_tensor *tensor, size_t index) {
    const ferry_blocks *blocks = tensor->blocks;
    size_t block = 0, stride = 1, rest = index;
    for (int32_t axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)tensor->shape.dims[axis], side = (size_t)blocks->shape.dims[axis];
        block += rest % length / side * stride;
        stride *= length / side;
        rest /= length;
    }
    size_t width = (size_t)blocks->shape.dims[tensor->shape.rank - 1];
    const void *zeros = blocks->zero_points;
    return (scaled_run){(float)element_number(blocks->scale_type, blocks->scales, block),
                        zeros ? (int32_t)element_integer(blocks->zero_point_type, zeros, block) : 0,
                        (index / width + 1) * width};
}

static scaled_run run_at(const ferry_tensor *tensor, size_t index) {
    const ferry_quantization *q = &tensor->quantization;
    if (tensor->blocks)
        return block_run(tensor, index);
    if (!tensor_has_scales(tensor))
        return (scaled_run){1, 0, ferry_tensor_elements(tensor)};
    size_t length = shape_span(&tensor->shape, q->count > 1 ? q->axis + 1 : 0, tensor->shape.rank);
    size_t channel = index / length % (size_t)q->count;
    return (scaled_run){q->scales[channel], q->zero_points[channel], (index / length + 1) * length};
}

double element_real(const ferry_tensor *tensor, const void *data, size_t index) {
    scaled_run run = run_at(tensor, index);
    return (element_number(tensor->type, data, index) - run.zero_point) * run.scale;
}

void elements_to_reals(const ferry_tensor *tensor, const void *data, size_t begin, size_t end,
                       float *reals) {
    if (tensor->type == FERRY_FLOAT16) {
        halves_to_floats(reals + begin, (const uint16_t *)data + begin, end - begin);
        return;
    }
    for (size_t i = begin; i < end;) {
        scaled_run run = run_at(tensor, i);
        run.end = run.end < end ? run.end : end;
        double zero = run.zero_point, scale = run.scale;
        if (tensor->type == FERRY_INT8)
            for (; i < run.end; i++)
                reals[i] = (float)((((const int8_t *)data)[i] - zero) * scale);
        else
            for (; i < run.end; i++)
                reals[i] = (float)((element_number(tensor->type, data, i) - zero) * scale);
    }
}

ferry_shape blocks_grid(const ferry_tensor *tensor) {
    ferry_shape grid = tensor->shape;
    for (int32_t axis = 0; axis < grid.rank; axis++)
        grid.dims[axis] /= tensor->blocks->shape.dims[axis];
    return grid;
}

static ferry_tensor over_blocks(const ferry_tensor *tensor, const char *name, ferry_type type,
                                const void *data) {
    return (ferry_tensor){.size = sizeof(ferry_tensor),
                          .name = name,
                          .type = type,
                          .shape = blocks_grid(tensor),
                          .data = data};
}

ferry_tensor blocks_scales(const ferry_tensor *tensor) {
    return over_blocks(tensor, "scales", tensor->blocks->scale_type, tensor->blocks->scales);
}

ferry_tensor blocks_zero_points(const ferry_tensor *tensor) {
    const ferry_blocks *blocks = tensor->blocks;
    return over_blocks(tensor, "zero_points", blocks->zero_point_type, blocks->zero_points);
}

size_t shape_span(const ferry_shape *shape, int32_t first, int32_t end) {
    size_t span = 1;
    for (int32_t axis = first; axis < end; axis++)
        span *= (size_t)shape->dims[axis];
    return span;
}
