#include "tensor.h"

#include <stdlib.h>
#include <string.h>

/* Kernels that were written for TensorFlow Lite may read a vector past a tensor's end. */
enum { SLACK = TFLITE_ALIGNMENT };

_Static_assert(sizeof(int) == sizeof(float), "both kinds of array are made alike");

static void *make_array(const void *items, int count) {
    int *array = count < 0 ? NULL : calloc((size_t)count + 1, sizeof(int));
    if (array)
        array[0] = count;
    if (array && items)
        memcpy(array + 1, items, (size_t)count * sizeof(int));
    return array;
}

tflite_ints *tflite_ints_make(const int *items, int count) {
    return make_array(items, count);
}

tflite_floats *tflite_floats_make(const float *items, int count) {
    return make_array(items, count);
}

/* From TensorFlow Lite's type 1 on. */
static const ferry_type types[] = {
    FERRY_FLOAT32, FERRY_INT32,         FERRY_UINT8,      FERRY_INT64,    FERRY_STRING,
    FERRY_BOOL,    FERRY_INT16,         FERRY_COMPLEX64,  FERRY_INT8,     FERRY_FLOAT16,
    FERRY_FLOAT64, FERRY_COMPLEX128,    FERRY_UINT64,     FERRY_RESOURCE, FERRY_VARIANT,
    FERRY_UINT32,  FERRY_UINT16,        FERRY_INT4,       FERRY_BFLOAT16, FERRY_INT2,
    FERRY_UINT4,   FERRY_FLOAT8_E4M3FN, FERRY_FLOAT8_E5M2};
enum { TYPE_COUNT = sizeof types / sizeof *types };

tflite_type tflite_type_of(ferry_type type) {
    for (int32_t i = 0; i < TYPE_COUNT; i++)
        if (types[i] == type)
            return i + 1;
    return TFLITE_NO_TYPE;
}

size_t tflite_type_bits(tflite_type type) {
    if (type < 1 || type > TYPE_COUNT)
        return 0;
    ferry_type own = types[type - 1];
    bool is_sized = own != FERRY_STRING && own != FERRY_RESOURCE && own != FERRY_VARIANT;
    return is_sized ? ferry_type_bits(own) : 0;
}

bool tflite_count_bytes(tflite_type type, const tflite_ints *shape, size_t *bytes) {
    uint64_t elements = 1;
    for (int axis = 0; axis < shape->count; axis++) {
        elements *= (uint64_t)shape->items[axis];
        if (shape->items[axis] < 0 || elements > FERRY_MAX_ELEMENTS)
            return false;
    }
    uint64_t total = (elements * tflite_type_bits(type) + 7) / 8;
    if (total <= FERRY_MAX_ARENA_BYTES)
        *bytes = (size_t)total;
    return total <= FERRY_MAX_ARENA_BYTES;
}

bool tflite_get_shape(const tflite_tensor *tensor, ferry_shape *shape) {
    size_t bytes = 0;
    if (!tensor->shape || tensor->shape->count > FERRY_MAX_RANK ||
        !tflite_count_bytes(tensor->type, tensor->shape, &bytes))
        return false;
    *shape = (ferry_shape){tensor->shape->count};
    memcpy(shape->dims, tensor->shape->items, (size_t)shape->rank * sizeof(int));
    return true;
}

bool tflite_has_shape(const tflite_tensor *tensor, const ferry_shape *shape) {
    return tensor->shape && tensor->shape->count == shape->rank &&
           memcmp(tensor->shape->items, shape->dims, (size_t)shape->rank * sizeof(int)) == 0;
}

bool tflite_tensor_reshape(tflite_tensor *tensor, const ferry_shape *shape) {
    if (tflite_has_shape(tensor, shape))
        return true;
    tflite_ints *fresh = tflite_ints_make(shape->dims, shape->rank);
    size_t bytes = 0;
    if (!fresh || !tflite_count_bytes(tensor->type, fresh, &bytes)) {
        free(fresh);
        return false;
    }
    /* An app may keep the pointer to an output's shape from before a run. */
    if (tensor->shape && tensor->shape->count == shape->rank) {
        memcpy(tensor->shape->items, fresh->items, (size_t)shape->rank * sizeof(int));
        free(fresh);
    } else {
        free(tensor->shape);
        tensor->shape = fresh;
    }
    if (tensor->type == TFLITE_STRING)
        return true;
    if (!tflite_tensor_reallocate(tensor, bytes))
        return false;
    tensor->bytes = bytes;
    return true;
}

static bool describe_scales(tflite_tensor *tensor, const ferry_quantization *source) {
    if (source->count == 1)
        tensor->scale = (tflite_scale){source->scales[0], source->zero_points[0]};
    tflite_affine *affine = malloc(sizeof *affine);
    if (!affine)
        return false;
    *affine = (tflite_affine){tflite_floats_make(source->scales, source->count),
                              tflite_ints_make(source->zero_points, source->count), source->axis};
    tensor->quantization = (tflite_quantization){TFLITE_AFFINE, affine};
    return affine->scales && affine->zero_points;
}

bool tflite_tensor_describe(tflite_tensor *tensor, const ferry_tensor *source) {
    bool is_text = source->type == FERRY_STRING;
    *tensor =
        (tflite_tensor){.type = tflite_type_of(source->type),
                        .data = is_text ? NULL : (void *)source->data,
                        .shape = tflite_ints_make(source->shape.dims, source->shape.rank),
                        .storage = is_text               ? TFLITE_HEAP
                                   : source->is_variable ? TFLITE_LASTING_ARENA
                                   : source->data        ? TFLITE_CONSTANT
                                                         : TFLITE_ARENA,
                        .bytes = is_text ? 0 : ferry_tensor_bytes(source),
                        .name = source->name,
                        .handle = TFLITE_NO_HANDLE,
                        .is_variable = source->is_variable,
                        .open_shape = tflite_ints_make(source->shape.dims, source->shape.rank)};
    if (!tensor->shape || !tensor->open_shape)
        return false;
    for (int32_t axis = 0; axis < source->shape.rank; axis++)
        if (source->open_axes >> axis & 1U)
            tensor->open_shape->items[axis] = -1;
    return !source->quantization.count || describe_scales(tensor, &source->quantization);
}

static bool is_on_heap(const tflite_tensor *tensor) {
    return tensor->storage == TFLITE_HEAP || tensor->storage == TFLITE_HEAP_CONSTANT;
}

bool tflite_tensor_reallocate(tflite_tensor *tensor, size_t bytes) {
    if (!is_on_heap(tensor))
        return true;
    if (!tensor->data || bytes > tensor->bytes) {
        void *grown = bytes <= FERRY_MAX_ARENA_BYTES ? realloc(tensor->data, bytes + SLACK) : NULL;
        if (!grown)
            return false;
        tensor->data = grown;
    }
    tensor->bytes = bytes;
    return true;
}

void tflite_tensor_drop_values(tflite_tensor *tensor) {
    if (is_on_heap(tensor))
        free(tensor->data);
    tensor->data = NULL;
}

void tflite_quantization_release(tflite_quantization *quantization) {
    if (quantization->kind == TFLITE_AFFINE && quantization->affine) {
        free(quantization->affine->scales);
        free(quantization->affine->zero_points);
    }
    if (quantization->kind)
        free(quantization->affine);
    *quantization = (tflite_quantization){0};
}

void tflite_tensor_release(tflite_tensor *tensor) {
    tflite_tensor_drop_values(tensor);
    tflite_quantization_release(&tensor->quantization);
    free(tensor->shape);
    free(tensor->open_shape);
    tensor->shape = tensor->open_shape = NULL;
}

bool tflite_room_lend(tflite_room *room, tflite_tensor *tensor) {
    if (!room->data || room->bytes < tensor->bytes) {
        void *fresh = NULL;
        if (tensor->bytes > FERRY_MAX_ARENA_BYTES ||
            posix_memalign(&fresh, TFLITE_ALIGNMENT, tensor->bytes + SLACK) != 0)
            return false;
        free(room->data);
        *room = (tflite_room){memset(fresh, 0, tensor->bytes + SLACK), tensor->bytes};
    }
    tensor->data = room->data;
    return true;
}
