/* Picture files as the values of an input. */
#ifndef FERRY_CLI_DATA_PICTURE_H
#define FERRY_CLI_DATA_PICTURE_H

#include "data/convert.h"
#include "pictures/picture.h"

/* Reads a shape as a batch of pictures with 1, 3 or 4 channels, last or first, or as one such. */
bool find_picture_form(const ferry_shape *shape, picture_form *form);

/* Gives the form the picture's own size. A PNG file may say last which way is up, so it decodes. */
ferry_status picture_measure(const uint8_t *bytes, size_t count, picture_form *form,
                             ferry_error *error);
/* Decodes, draws at the form's size, and converts. */
ferry_status picture_convert(const uint8_t *bytes, size_t count, const picture_form *form,
                             converter *how, void *out, ferry_error *error);

#endif
