/* One decoder for each format, and what they share. */
#ifndef FERRY_CLI_PICTURES_DECODERS_H
#define FERRY_CLI_PICTURES_DECODERS_H

#include "library.h"
#include "pictures/picture.h"

typedef struct decoding {
    const uint8_t *bytes;
    size_t count;
    bool header_only;
    const char *format;
    picture made;
    ferry_error *error;
} decoding;

ferry_status decode_png(decoding *job);
ferry_status decode_jpeg(decoding *job);
ferry_status decode_webp(decoding *job);
ferry_status decode_bmp(decoding *job);
ferry_status decode_heif(decoding *job);

/* Refuses a size past the limit. Call it before anything of that size is allocated. */
ferry_status decoding_set_size(decoding *job, int64_t rows, int64_t columns);
ferry_status decoding_allocate(decoding *job, int32_t channels, int32_t bits);
size_t decoding_row_bytes(const decoding *job);
void decoding_copy_rows(decoding *job, const uint8_t *rows, size_t stride);
ferry_status decoding_damaged(const decoding *job, const char *why);

/* Takes the orientation from Exif data, with or without its "Exif" prefix, if it has one. */
ferry_status decoding_read_exif(decoding *job, const uint8_t *exif, size_t count);

ferry_status decoding_load(const decoding *job, library *needed);

#endif
