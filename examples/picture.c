#include "picture.h"

#include "data/file.h"
#include "pictures/picture.h"

#include <stdio.h>
#include <stdlib.h>

bool read_picture(const char *path, const ferry_tensor *input, float divisor, float *sample) {
    if (!input || input->type != FERRY_FLOAT32 || input->shape.rank != 4 ||
        input->shape.dims[3] == 2 || input->shape.dims[3] > 4) {
        fputs("this example needs a model that takes float32 pictures, with channels last\n",
              stderr);
        return false;
    }
    mapped_file file;
    picture decoded;
    ferry_error error;
    bool is_read = map_file(path, &file, &error) == FERRY_OK &&
                   picture_decode(file.bytes, file.count, &decoded, &error) == FERRY_OK;
    unmap_file(&file);
    if (!is_read) {
        fprintf(stderr, "%s: %s\n", path, error.message);
        return false;
    }
    const int32_t *dims = input->shape.dims;
    picture_draw(&decoded, &(picture_form){dims[1], dims[2], dims[3]}, sample);
    free(decoded.samples);
    for (int32_t i = 0; i < dims[1] * dims[2] * dims[3]; i++)
        sample[i] /= divisor;
    return true;
}
