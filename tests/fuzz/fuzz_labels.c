/* Reads the bytes as a list of labels. */
#include "data/labels.h"
#include "text/format.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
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
