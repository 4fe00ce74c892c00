/* Reads the bytes as a list of labels, and as TensorFlow Lite's tensor of strings. */
#include "../../compat/tflite/text.h"
#include "data/labels.h"
#include "text/format.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

/* What can be read is written over itself, and must be read again. */
static void read_strings(const uint8_t *bytes, size_t count) {
    tflite_tensor tensor = {.type = TFLITE_STRING, .data = (void *)bytes, .bytes = count};
    const size_t length = (size_t)text_count(&tensor);
    ferry_string *strings = NULL;
    if (text_read(&tensor, length, &strings) && text_write(&tensor, strings, length) &&
        !text_read(&tensor, length, &strings))
        abort();
    tflite_tensor_release(&tensor);
    free(strings);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    read_strings(bytes, count);
    labels names;
    ferry_error error;
    if (labels_parse((const char *)bytes, count, &names, &error) == FERRY_OK &&
        !labels_fit(&names, labels_named(&names)))
        abort();
    for (size_t i = 0; i < names.count; i++) {
        const phrase shown = printable(names.names[i]);
        for (const char *at = shown.text; *at; at += utf8_length(at))
            if (!utf8_length(at) || (unsigned char)*at < ' ')
                abort();
    }
    labels_release(&names);
    return 0;
}
