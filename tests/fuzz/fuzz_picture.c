/* Decodes the bytes as a picture, and draws it for inputs of each kind. */
#include "pictures/picture.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    enum { HEIGHT = 3, WIDTH = 2, MOST_PIXELS = 1 << 16 };
    picture found;
    ferry_error error;
    if (picture_check(bytes, count, &found, &error) != FERRY_OK ||
        found.rows * found.columns > MOST_PIXELS ||
        picture_decode(bytes, count, &found, &error) != FERRY_OK)
        return 0;
    static const int32_t channel_counts[] = {1, 3, 4};
    for (size_t i = 0; i < COUNT_OF(channel_counts); i++) {
        float values[HEIGHT * WIDTH * 4] = {0};
        picture_draw(&found, &(picture_form){HEIGHT, WIDTH, channel_counts[i]}, values);
        for (size_t k = 0; k < COUNT_OF(values); k++)
            if (!(values[k] >= 0 && (values[k] <= 255 || found.is_premultiplied)))
                abort();
    }
    free(found.samples);
    return 0;
}
