/* One decoder for each format, and what they share. */
#ifndef FERRY_CLI_PICTURES_DECODERS_H
#define FERRY_CLI_PICTURES_DECODERS_H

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

/* A library is loaded for the first picture that needs it. Linked, they would add to the time and
 * memory of every command. */
typedef struct library_function {
    const char *name;
    void *pointer; /* to the function pointer that is to be set */
} library_function;

typedef struct library {
    const char *file;
    const library_function *functions; /* ends in zeros */
    bool is_loaded;
} library;

ferry_status decoding_load(const decoding *job, library *needed);

/* Defines the library `needed`, and `lib` with a pointer for each function in the list. */
#define LIBRARY(file, LIST)                                                                        \
    static struct { LIST(LIBRARY_POINTER) } lib;                                                   \
    static library needed = {file, (const library_function[]){LIST(LIBRARY_ENTRY){0}}}
#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_ENTRY(name) {#name, &lib.name},

#endif
