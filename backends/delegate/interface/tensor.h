/* TensorFlow Lite's tensors and arrays, and how they are made from Ferry's. */
#ifndef FERRY_DELEGATE_TENSOR_H
#define FERRY_DELEGATE_TENSOR_H

#include "ferry/types.h"
#include "tflite.h"

/* `items` may be NULL, for zeros. NULL without memory, or for a negative count. */
tflite_ints *tflite_ints_make(const int *items, int count);
tflite_floats *tflite_floats_make(const float *items, int count);

tflite_type tflite_type_of(ferry_type type);
/* 0 for a type whose elements have no fixed size. */
size_t tflite_type_bits(tflite_type type);
/* These fail for a shape that is negative, or too large for Ferry. */
bool tflite_count_bytes(tflite_type type, const tflite_ints *shape, size_t *bytes);
bool tflite_get_shape(const tflite_tensor *tensor, ferry_shape *shape);
bool tflite_has_shape(const tflite_tensor *tensor, const ferry_shape *shape);

/* Fills a zeroed tensor, which borrows the name and a constant's values. These two fail without
 * memory, and the tensor is then still to be released. */
bool tflite_tensor_describe(tflite_tensor *tensor, const ferry_tensor *source);
bool tflite_tensor_reshape(tflite_tensor *tensor, const ferry_shape *shape);
/* Does nothing to a tensor that is not on the heap. */
bool tflite_tensor_reallocate(tflite_tensor *tensor, size_t bytes);
void tflite_tensor_drop_values(tflite_tensor *tensor);
void tflite_quantization_release(tflite_quantization *quantization);
void tflite_tensor_release(tflite_tensor *tensor);

/* Aligned memory for a tensor that is not on the heap. Free `data` at the end. */
typedef struct tflite_room {
    void *data;
    size_t bytes;
} tflite_room;

/* Points the tensor at the room, which moves, and is zeroed, only if it is too small. */
bool tflite_room_lend(tflite_room *room, tflite_tensor *tensor);

#endif
