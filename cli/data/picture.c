#include "data/picture.h"

#include <stdlib.h>

static bool is_channel_count(int32_t count) {
    return count == 1 || count == 3 || count == 4;
}

bool find_picture_form(const ferry_shape *shape, picture_form *form) {
    const int32_t *d = shape->dims;
    if (shape->rank == 4 && is_channel_count(d[3]))
        *form = (picture_form){d[1], d[2], d[3], 1, false};
    else if (shape->rank == 4 && is_channel_count(d[1]))
        *form = (picture_form){d[2], d[3], d[1], 2, true};
    else if (shape->rank == 3 && d[0] > 1 && is_channel_count(d[2]))
        *form = (picture_form){d[0], d[1], d[2], 0, false};
    else if (shape->rank == 3)
        *form = (picture_form){d[1], d[2], 1, 1, false};
    else
        return false;
    return true;
}

ferry_status picture_measure(const uint8_t *bytes, size_t count, picture_form *form,
                             ferry_error *error) {
    picture decoded;
    FERRY_TRY(picture_decode(bytes, count, &decoded, error));
    picture_own_size(&decoded, form);
    free(decoded.samples);
    return FERRY_OK;
}

ferry_status picture_convert(const uint8_t *bytes, size_t count, const picture_form *form,
                             converter *how, void *out, ferry_error *error) {
    picture decoded;
    FERRY_TRY(picture_decode(bytes, count, &decoded, error));
    size_t values = (size_t)form->height * (size_t)form->width * (size_t)form->channels;
    float *resized = allocate(values, sizeof *resized);
    picture_draw(&decoded, form, resized);
    free(decoded.samples);

    array source = {.type = FERRY_FLOAT32,
                    .is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                    .data = (const uint8_t *)resized};
    ferry_status status = convert_array(how, &source, 0, values, out, error);
    free(resized);
    return status;
}
