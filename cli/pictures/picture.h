/* PNG, JPEG, WebP, BMP and HEIC files, as a viewer shows them. */
#ifndef FERRY_CLI_PICTURES_PICTURE_H
#define FERRY_CLI_PICTURES_PICTURE_H

#include "support.h"

#define PICTURE_FORMATS "PNG, JPEG, WebP, BMP or HEIC"

enum { MAX_PICTURE_PIXELS = 1 << 28 };

/* Pixels as their file stores them, with no gap between rows. */
typedef struct picture {
    int32_t rows, columns;
    int32_t channels;    /* grey or RGB, and then any alpha */
    int32_t bits;        /* of a sample; more than 8 take a uint16_t */
    int32_t orientation; /* Exif's, from 1 to 8; 1 is upright */
    bool is_premultiplied;
    uint8_t *samples; /* released by free() */
} picture;

/* These two also know formats that cannot be read, so that those are refused by name. */
bool looks_like_picture(const uint8_t *bytes, size_t count);
bool has_picture_name(const char *path);

/* Reads only the header, for `rows` and `columns`. That is quick, but does not find all damage. */
ferry_status picture_check(const uint8_t *bytes, size_t count, picture *found, ferry_error *error);
/* After a failure there is nothing to release. */
ferry_status picture_decode(const uint8_t *bytes, size_t count, picture *made, ferry_error *error);

typedef struct picture_form {
    int32_t height, width, channels; /* grey, RGB or RGBA */
    int32_t height_axis;             /* the width's is the next */
    bool is_planar;                  /* channels come first */
} picture_form;

/* Gives the form the size at which the picture is shown. */
void picture_own_size(const picture *source, picture_form *form);
/* Turns it upright and stretches it to the form, as values from 0 to 255. Unless the form has an
 * alpha channel, what is transparent lies over white. */
void picture_draw(const picture *source, const picture_form *form, float *out);

#endif
