/* A tensor's memory seen as an image, with four floats or halves to a texel. */
#ifndef FERRY_OPENCL_DEVICE_IMAGE_H
#define FERRY_OPENCL_DEVICE_IMAGE_H

#include "opencl/device/device.h"

typedef struct buffer_image {
    cl_mem handle, memory;
} buffer_image;

/* Replaces `*made`, which is to be released even after a failure. */
ferry_status make_image(const device *self, ferry_buffer start, size_t bytes, bool half,
                        buffer_image *made);
void release_image(buffer_image *self);
/* Sets self->max_texels, by trying: not every driver with images can use one of a sub-buffer. */
void find_image_limit(device *self);

#endif
