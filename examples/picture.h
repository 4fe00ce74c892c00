/* Stands in for an app's camera or gallery, with the command's picture reader. */
#ifndef FERRY_EXAMPLES_PICTURE_H
#define FERRY_EXAMPLES_PICTURE_H

#include <ferry/types.h>

/* Fills one sample of a float32 [N, H, W, C] input with the picture's pixels, each divided by
 * `divisor`. Says why on standard error if it cannot. */
bool read_picture(const char *path, const ferry_tensor *input, float divisor, float *sample);

#endif
