/* Files of named float arrays: the length of a JSON header, that header, and the values. */
#ifndef FERRY_FORMAT_SAFETENSORS_H
#define FERRY_FORMAT_SAFETENSORS_H

#include "base/file.h"

typedef struct named_array {
    const char *name;
    ferry_shape shape;
    const float *values;
} named_array;

typedef struct array_file {
    LIST(named_array) arrays;
    const char *config; /* the text under "config" in its metadata; or NULL */
} array_file;

/* Widens float16 and bfloat16, and refuses other types. The result lies wholly in `memory`. */
ferry_status safetensors_read(file_piece bytes, pool *memory, array_file *file, ferry_error *error);
ferry_status safetensors_write(const array_file *file, const char *path, ferry_error *error);

#endif
