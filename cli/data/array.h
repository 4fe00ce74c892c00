/* An array as a file stores it, and the headers of .npy and IDX files. */
#ifndef FERRY_CLI_DATA_ARRAY_H
#define FERRY_CLI_DATA_ARRAY_H

#include "support.h"

typedef struct array {
    ferry_type type;
    ferry_shape shape;
    bool is_big_endian, is_fortran_order;
    size_t string_bytes; /* of each element, if they are strings */
    bool is_unicode;
    size_t header_bytes, data_bytes;
    const uint8_t *data; /* not aligned */
} array;

enum { MAX_HEADER_BYTES = 1 << 17 };

bool looks_like_npy(const uint8_t *bytes, size_t count);
bool looks_like_idx(const uint8_t *bytes, size_t count);

/* These need only the header, and leave `data` NULL. */
ferry_status npy_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                              ferry_error *error);
ferry_status idx_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                              ferry_error *error);
ferry_status array_parse_header(const uint8_t *bytes, size_t count, array *parsed,
                                ferry_error *error);
/* The others refuse strings, and this one all else. */
ferry_status npy_parse_string_header(const uint8_t *bytes, size_t count, array *parsed,
                                     ferry_error *error);
/* Sets `data`, if the file holds just what its header promises. */
ferry_status array_take_data(const uint8_t *bytes, size_t count, array *parsed, ferry_error *error);
/* Parses a whole file of either kind, which must outlive `parsed`. */
ferry_status array_parse(const uint8_t *bytes, size_t count, array *parsed, ferry_error *error);

/* Sets `data_bytes` from the type and the shape. */
ferry_status array_measure(array *parsed, ferry_error *error);
/* Where an element lies that is counted in row-major order. */
size_t array_position(const array *source, size_t index);
/* Copies elements, counted in row-major order, in the host's byte order. */
void array_copy(const array *source, size_t first, size_t count, void *out);

ferry_status npy_write(const char *path, const ferry_tensor *tensor, const void *data,
                       ferry_error *error);

#endif
