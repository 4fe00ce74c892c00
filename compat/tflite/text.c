#include "text.h"

#include <stdlib.h>
#include <string.h>

static int32_t word_at(const tflite_tensor *tensor, size_t index) {
    int32_t word = 0;
    memcpy(&word, (const char *)tensor->data + index * sizeof word, sizeof word);
    return word;
}

int32_t text_count(const tflite_tensor *tensor) {
    size_t words = tensor->data ? tensor->bytes / sizeof(int32_t) : 0;
    int32_t count = words >= 2 ? word_at(tensor, 0) : 0;
    return count > 0 && (size_t)count <= words - 2 ? count : 0;
}

bool text_get(const tflite_tensor *tensor, int32_t index, ferry_string *string) {
    if (index < 0 || index >= text_count(tensor))
        return false;
    int32_t start = word_at(tensor, (size_t)index + 1), end = word_at(tensor, (size_t)index + 2);
    if (start < 0 || end < start || (size_t)end > tensor->bytes)
        return false;
    *string = (ferry_string){(const char *)tensor->data + start, (size_t)(end - start)};
    return true;
}

bool text_read(const tflite_tensor *tensor, size_t count, ferry_string **strings) {
    ferry_string *list =
        (size_t)text_count(tensor) == count ? realloc(*strings, (count + 1) * sizeof *list) : NULL;
    if (!list)
        return false;
    *strings = list;
    for (size_t i = 0; i < count; i++)
        if (!text_get(tensor, (int32_t)i, &list[i]))
            return false;
    return true;
}

bool text_write(tflite_tensor *tensor, const ferry_string *strings, size_t count) {
    uint64_t start = ((uint64_t)count + 2) * sizeof(int32_t), total = start;
    for (size_t i = 0; i < count; i++)
        total += strings[i].bytes;
    int32_t *words = total <= INT32_MAX ? malloc((size_t)total) : NULL;
    if (!words)
        return false;
    words[0] = (int32_t)count;
    words[1] = (int32_t)start;
    for (size_t i = 0; i < count; i++) {
        if (strings[i].bytes)
            memcpy((char *)words + words[i + 1], strings[i].data, strings[i].bytes);
        words[i + 2] = words[i + 1] + (int32_t)strings[i].bytes;
    }
    tflite_tensor_drop_values(tensor);
    tensor->storage = TFLITE_HEAP;
    tensor->data = words;
    tensor->bytes = (size_t)total;
    return true;
}
