/* PNG, JPEG and BMP files as pixels of an input's size. */
#ifndef FERRY_CLI_DATA_PICTURE_H
#define FERRY_CLI_DATA_PICTURE_H

#include "data/convert.h"

enum { MAX_PICTURE_PIXELS = 1 << 28 };

typedef struct picture_form {
    int32_t height, width, channels;
    int32_t height_axis; /* the width's is the next */
    bool is_planar;      /* channels come first */
} picture_form;

/* Reads a shape as a batch of pictures with 1, 3 or 4 channels, last or first, or as one such. */
bool find_picture_form(const ferry_shape *shape, picture_form *form);

bool looks_like_picture(const uint8_t *bytes, size_t count);
/* The size as shown, which is turned for some JPEG files. */
ferry_status picture_measure(const uint8_t *bytes, size_t count, int32_t *height, int32_t *width,
                             ferry_error *error);
/* Decodes, turns upright, stretches to the form's size by averaging, and converts. */
ferry_status picture_convert(const uint8_t *bytes, size_t count, const picture_form *form,
                             converter *how, void *out, ferry_error *error);

/* A JPEG file's Exif orientation, from 1 to 8; 1 is upright, and the default. */
int jpeg_orientation(const uint8_t *bytes, size_t count);

#endif
