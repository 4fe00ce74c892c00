#include "graph/elements.h"

#include "base/half.h"

bool type_is_supported(ferry_type type) {
    switch (type) {
    case FERRY_FLOAT16:
    case FERRY_FLOAT32:
    case FERRY_FLOAT64:
    case FERRY_INT4:
    case FERRY_INT8:
    case FERRY_INT16:
    case FERRY_INT32:
    case FERRY_INT64:
    case FERRY_UINT8:
    case FERRY_UINT16:
    case FERRY_UINT32:
    case FERRY_BOOL:
        return true;
    default:
        return false;
    }
}

element_kind tensor_kind(const ferry_tensor *tensor) {
    switch (tensor->type) {
    case FERRY_FLOAT32:
        return KIND_FLOAT;
    case FERRY_FLOAT16:
    case FERRY_FLOAT64:
        return KIND_RARE_FLOAT;
    case FERRY_BOOL:
        return KIND_BOOL;
    case FERRY_INT4:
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
    case FERRY_INT8:
        return ((const int8_t *)data)[index];
    case FERRY_UINT8:
        return bytes[index];
    case FERRY_INT16:
        return ((const int16_t *)data)[index];
    case FERRY_UINT16:
        return ((const uint16_t *)data)[index];
    case FERRY_INT32:
        return ((const int32_t *)data)[index];
    case FERRY_UINT32:
        return ((const uint32_t *)data)[index];
    default:
        return ((const int64_t *)data)[index];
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
    default:
        return (double)element_integer(type, data, index);
    }
}

size_t shape_span(const ferry_shape *shape, int32_t first, int32_t end) {
    size_t span = 1;
    for (int32_t axis = first; axis < end; axis++)
        span *= (size_t)shape->dims[axis];
    return span;
}
