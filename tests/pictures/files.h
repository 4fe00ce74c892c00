/* Picture files made in memory, which lasts until the test ends. */
#ifndef FERRY_TESTS_PICTURES_FILES_H
#define FERRY_TESTS_PICTURES_FILES_H

#include "pictures/picture.h"
#include "support/test.h"

typedef struct file {
    uint8_t *bytes;
    size_t count;
} file;

#define BYTES(literal) ((file){(uint8_t *)(literal), sizeof(literal) - 1})

/* A copy with `part` put in at `at`. */
file file_insert(file whole, size_t at, file part);

file exif_of(int orientation);
file png_chunk_of(const char *name, file data);
/* `rows` has each row's filter byte, and `chunks` go before the pixels. */
file png_of(uint32_t height, uint32_t width, int bits, int colour_type, file chunks, file rows);
/* Four channels are inverted CMYK. */
file jpeg_of(int height, int width, int channels, const uint8_t *pixels, bool is_progressive);
file webp_of(int height, int width, const uint8_t *rgba, int orientation);
/* `extra` follows the first 40 bytes of a header of `header_bytes`. */
file bmp_of(int32_t height, int32_t width, uint32_t bits, uint32_t compression,
            uint32_t header_bytes, file extra, file pixels);
file heic_of(int height, int width, const uint8_t *rgba, int orientation);

#endif
