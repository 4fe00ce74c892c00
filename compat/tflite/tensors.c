/* TfLiteTensor and the arrays. An opaque tensor is the same struct. */
#include "api.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

size_t TfLiteIntArrayGetSizeInBytes(int count) {
    return ((size_t)count + 1) * sizeof(int);
}

tflite_ints *TfLiteIntArrayCreate(int count) {
    return tflite_ints_make(NULL, count);
}

tflite_ints *TfLiteIntArrayCopy(const tflite_ints *array) {
    return array ? tflite_ints_make(array->items, array->count) : NULL;
}

int TfLiteIntArrayEqualsArray(const tflite_ints *array, int count, const int *items) {
    if (!array || count == 0)
        return count == (array ? array->count : 0);
    return array->count == count && memcmp(array->items, items, (size_t)count * sizeof(int)) == 0;
}

int TfLiteIntArrayEqual(const tflite_ints *a, const tflite_ints *b) {
    return a && b ? TfLiteIntArrayEqualsArray(a, b->count, b->items) : a == b;
}

void TfLiteIntArrayFree(tflite_ints *array) {
    free(array);
}

int TfLiteFloatArrayGetSizeInBytes(int count) {
    return (int)TfLiteIntArrayGetSizeInBytes(count);
}

tflite_floats *TfLiteFloatArrayCreate(int count) {
    return tflite_floats_make(NULL, count);
}

tflite_floats *TfLiteFloatArrayCopy(const tflite_floats *array) {
    return array ? tflite_floats_make(array->items, array->count) : NULL;
}

void TfLiteFloatArrayFree(tflite_floats *array) {
    free(array);
}

const char *TfLiteTypeGetName(tflite_type type) {
    static const char *const names[] = {
        "NOTYPE",     "FLOAT32",  "INT32",     "UINT8",   "INT64",         "STRING",
        "BOOL",       "INT16",    "COMPLEX64", "INT8",    "FLOAT16",       "FLOAT64",
        "COMPLEX128", "UINT64",   "RESOURCE",  "VARIANT", "UINT32",        "UINT16",
        "INT4",       "BFLOAT16", "INT2",      "UINT4",   "FLOAT8_E4M3FN", "FLOAT8_E5M2"};
    return (size_t)type < sizeof names / sizeof *names ? names[type] : "Unknown type";
}

/* ---- Reading and writing ---- */

tflite_type TfLiteTensorType(const tflite_tensor *tensor) {
    return tensor->type;
}

int32_t TfLiteTensorNumDims(const tflite_tensor *tensor) {
    return tensor->shape ? tensor->shape->count : -1;
}

int32_t TfLiteTensorDim(const tflite_tensor *tensor, int32_t axis) {
    return axis >= 0 && axis < TfLiteTensorNumDims(tensor) ? tensor->shape->items[axis] : -1;
}

const tflite_ints *TfLiteTensorGetDimsSignature(const tflite_tensor *tensor) {
    return tensor->open_shape && tensor->open_shape->count ? tensor->open_shape : tensor->shape;
}

size_t TfLiteTensorByteSize(const tflite_tensor *tensor) {
    return tensor->bytes;
}

void *TfLiteTensorData(const tflite_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

const char *TfLiteTensorName(const tflite_tensor *tensor) {
    return tensor->name;
}

tflite_scale TfLiteTensorQuantizationParams(const tflite_tensor *tensor) {
    return tensor->scale;
}

tflite_status TfLiteTensorCopyFromBuffer(tflite_tensor *tensor, const void *data, size_t bytes) {
    if (bytes != tensor->bytes || (bytes && !tensor->data) || tensor->storage == TFLITE_CONSTANT)
        return TFLITE_ERROR;
    if (bytes)
        memmove(tensor->data, data, bytes);
    return TFLITE_OK;
}

tflite_status TfLiteTensorCopyToBuffer(const tflite_tensor *tensor, void *data, size_t bytes) {
    if (bytes != tensor->bytes || (bytes && !tensor->data))
        return TFLITE_ERROR;
    if (bytes)
        memmove(data, tensor->data, bytes);
    return TFLITE_OK;
}

tflite_status TfLiteTensorCopy(const tflite_tensor *from, tflite_tensor *to) {
    if (!from || !to || from == to)
        return TFLITE_OK;
    tflite_ints *shape = TfLiteIntArrayCopy(from->shape);
    if ((from->shape && !shape) || (from->bytes && !from->data) ||
        TfLiteTensorCopyFromBuffer(to, from->data, from->bytes)) {
        free(shape);
        return TFLITE_ERROR;
    }
    free(to->shape);
    to->shape = shape;
    to->type = from->type;
    return TFLITE_OK;
}

/* ---- Memory ---- */

tflite_status TfLiteTensorRealloc(size_t bytes, tflite_tensor *tensor) {
    return tensor && tflite_tensor_reallocate(tensor, bytes) ? TFLITE_OK : TFLITE_ERROR;
}

tflite_status TfLiteTensorResizeMaybeCopy(size_t bytes, tflite_tensor *tensor, bool keeps_values) {
    (void)keeps_values;
    return TfLiteTensorRealloc(bytes, tensor);
}

void TfLiteTensorDataFree(tflite_tensor *tensor) {
    if (tensor)
        tflite_tensor_drop_values(tensor);
}

void TfLiteQuantizationFree(tflite_quantization *quantization) {
    if (quantization)
        tflite_quantization_release(quantization);
}

void TfLiteTensorFree(tflite_tensor *tensor) {
    if (tensor)
        tflite_tensor_release(tensor);
}

void TfLiteTensorReset(tflite_type type, const char *name, tflite_ints *shape, tflite_scale scale,
                       char *data, size_t bytes, tflite_storage storage, const void *mapping,
                       bool is_variable, tflite_tensor *tensor) {
    tflite_tensor_release(tensor);
    *tensor = (tflite_tensor){type,
                              data,
                              shape,
                              scale,
                              storage,
                              bytes,
                              mapping,
                              name,
                              tensor->delegate,
                              tensor->handle,
                              tensor->is_stale,
                              is_variable};
}

/* What each kind of storage promises, as the digits of the API's enumerators. */
static int promise(const tflite_tensor *tensor, const char *by_storage) {
    return (size_t)tensor->storage < strlen(by_storage) ? by_storage[tensor->storage] - '0' : 0;
}

int TfLiteTensorGetAllocationStrategy(const tflite_tensor *tensor) {
    return promise(tensor, "12334405");
}

int TfLiteTensorGetBufferAddressStability(const tflite_tensor *tensor) {
    return promise(tensor, "33112203");
}

int TfLiteTensorGetDataStability(const tflite_tensor *tensor) {
    return promise(tensor, "33232202");
}

int TfLiteTensorGetDataKnownStep(const tflite_tensor *tensor) {
    return promise(tensor, "11333203");
}

int TfLiteTensorGetShapeKnownStep(const tflite_tensor *tensor) {
    return promise(tensor, "11223203");
}

/* ---- The opaque API ---- */

#define OPAQUE(result, name, plain)                                                                \
    result TfLiteOpaqueTensor##name(const tflite_tensor *tensor) {                                 \
        return plain;                                                                              \
    }

OPAQUE(tflite_type, Type, tensor->type)
OPAQUE(int32_t, NumDims, TfLiteTensorNumDims(tensor))
OPAQUE(int, IsVariable, tensor->is_variable)
OPAQUE(size_t, ByteSize, tensor->bytes)
OPAQUE(void *, Data, TfLiteTensorData(tensor))
OPAQUE(const char *, Name, tensor->name)
OPAQUE(tflite_quantization, GetQuantization, tensor->quantization)
OPAQUE(tflite_scale, GetQuantizationParams, tensor->scale)
OPAQUE(tflite_storage, GetAllocationType, tensor->storage)
OPAQUE(int, GetAllocationStrategy, TfLiteTensorGetAllocationStrategy(tensor))
OPAQUE(int, GetBufferAddressStability, TfLiteTensorGetBufferAddressStability(tensor))
OPAQUE(int, GetDataStability, TfLiteTensorGetDataStability(tensor))
OPAQUE(int, GetDataKnownStep, TfLiteTensorGetDataKnownStep(tensor))
OPAQUE(int, GetShapeKnownStep, TfLiteTensorGetShapeKnownStep(tensor))
OPAQUE(int, GetStringCount, text_count(tensor))

int32_t TfLiteOpaqueTensorDim(const tflite_tensor *tensor, int32_t axis) {
    return TfLiteTensorDim(tensor, axis);
}

tflite_status TfLiteOpaqueTensorGetNumDimsSignature(const tflite_tensor *tensor, int32_t *rank) {
    *rank = tensor->open_shape ? tensor->open_shape->count : -1;
    return TFLITE_OK;
}

tflite_status TfLiteOpaqueTensorGetDimSignature(const tflite_tensor *tensor, int32_t axis,
                                                int32_t *length) {
    const tflite_ints *shape = TfLiteTensorGetDimsSignature(tensor);
    if (!shape || axis < 0 || axis >= shape->count)
        return TFLITE_ERROR;
    *length = shape->items[axis];
    return TFLITE_OK;
}

tflite_status TfLiteOpaqueTensorCopyFromBuffer(tflite_tensor *tensor, const void *data,
                                               size_t bytes) {
    return TfLiteTensorCopyFromBuffer(tensor, data, bytes);
}

tflite_status TfLiteOpaqueTensorCopyToBuffer(const tflite_tensor *tensor, void *data,
                                             size_t bytes) {
    return TfLiteTensorCopyToBuffer(tensor, data, bytes);
}

void TfLiteOpaqueTensorSetAllocationTypeToDynamic(tflite_tensor *tensor) {
    if (tensor->storage != TFLITE_HEAP)
        tflite_tensor_drop_values(tensor);
    tensor->storage = TFLITE_HEAP;
}

tflite_status TfLiteOpaqueTensorGetString(const tflite_tensor *tensor, int index, const char **data,
                                          int *bytes) {
    ferry_string string;
    if (!text_get(tensor, index, &string))
        return TFLITE_ERROR;
    *data = string.data;
    *bytes = (int)string.bytes;
    return TFLITE_OK;
}

tflite_status TfLiteOpaqueTensorWriteStrings(tflite_tensor *tensor, const char *const *data,
                                             int count, const int *bytes) {
    ferry_string *strings = count < 0 ? NULL : calloc((size_t)count + 1, sizeof *strings);
    bool works = strings && tensor->type == TFLITE_STRING;
    for (int i = 0; works && i < count; i++) {
        strings[i] = (ferry_string){data[i], (size_t)bytes[i]};
        works = bytes[i] >= 0;
    }
    works = works && text_write(tensor, strings, (size_t)count) &&
            tflite_tensor_reshape(tensor, &(ferry_shape){1, {count}});
    free(strings);
    return works ? TFLITE_OK : TFLITE_ERROR;
}

tflite_status TfLiteOpaqueTensorWriteString(tflite_tensor *tensor, const char *data, int bytes) {
    return TfLiteOpaqueTensorWriteStrings(tensor, &data, 1, &bytes);
}
