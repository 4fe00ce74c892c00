#include "picture.h"

#include <stb_image.h>
#include <stdio.h>

bool read_picture(const char *path, const ferry_tensor *input, float divisor, float *sample) {
    if (!input || input->type != FERRY_FLOAT32 || input->shape.rank != 4 ||
        input->shape.dims[3] > 4) {
        fputs("this example needs a model that takes float32 pictures, with channels last\n",
              stderr);
        return false;
    }
    size_t height = (size_t)input->shape.dims[1], width = (size_t)input->shape.dims[2];
    size_t channels = (size_t)input->shape.dims[3];
    int columns, rows, stored_channels;
    uint8_t *pixels = stbi_load(path, &columns, &rows, &stored_channels, (int)channels);
    if (!pixels) {
        fprintf(stderr, "%s: %s\n", path, stbi_failure_reason());
        return false;
    }
    /* Each value is the mean of the block of pixels that it covers. */
    for (size_t i = 0; i < height * width * channels; i++) {
        size_t y = i / channels / width, x = i / channels % width;
        size_t top = y * (size_t)rows / height, bottom = ((y + 1) * (size_t)rows - 1) / height;
        size_t left = x * (size_t)columns / width, right = ((x + 1) * (size_t)columns - 1) / width;
        float sum = 0;
        for (size_t row = top; row <= bottom; row++)
            for (size_t column = left; column <= right; column++)
                sum += (float)pixels[(row * (size_t)columns + column) * channels + i % channels];
        sample[i] = sum / (float)((bottom - top + 1) * (right - left + 1)) / divisor;
    }
    stbi_image_free(pixels);
    return true;
}
