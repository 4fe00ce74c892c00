/* A tensor of strings is an int32 count, an offset for each and for the end, and then their bytes.
 */
#ifndef FERRY_COMPAT_TFLITE_TEXT_H
#define FERRY_COMPAT_TFLITE_TEXT_H

#include "interface/tensor.h"

/* 0 if the tensor's bytes are not such a list. */
int32_t text_count(const tflite_tensor *tensor);
/* Fails if there is no such string, or it lies outside the tensor. */
bool text_get(const tflite_tensor *tensor, int32_t index, ferry_string *string);
/* Makes `*strings` the tensor's list, which must have `count`. The caller frees it. */
bool text_read(const tflite_tensor *tensor, size_t count, ferry_string **strings);
/* Moves the tensor to the heap. The strings may lie in it. */
bool text_write(tflite_tensor *tensor, const ferry_string *strings, size_t count);

#endif
