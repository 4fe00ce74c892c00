#include "pictures/decoders.h"

#include <png.h>
#include <string.h>

#define FUNCTIONS(F)                                                                               \
    F(png_create_info_struct)                                                                      \
    F(png_create_read_struct)                                                                      \
    F(png_destroy_read_struct)                                                                     \
    F(png_error)                                                                                   \
    F(png_get_bit_depth)                                                                           \
    F(png_get_channels)                                                                            \
    F(png_get_error_ptr)                                                                           \
    F(png_get_image_height)                                                                        \
    F(png_get_image_width)                                                                         \
    F(png_get_io_ptr)                                                                              \
    F(png_get_user_chunk_ptr)                                                                      \
    F(png_longjmp)                                                                                 \
    F(png_read_end)                                                                                \
    F(png_read_info)                                                                               \
    F(png_read_row)                                                                                \
    F(png_read_update_info)                                                                        \
    F(png_set_chunk_malloc_max)                                                                    \
    F(png_set_crc_action)                                                                          \
    F(png_set_expand)                                                                              \
    F(png_set_interlace_handling)                                                                  \
    F(png_set_keep_unknown_chunks)                                                                 \
    F(png_set_longjmp_fn)                                                                          \
    F(png_set_read_fn)                                                                             \
    F(png_set_read_user_chunk_fn)                                                                  \
    F(png_set_swap)                                                                                \
    F(png_set_user_limits)
LIBRARY(CARRIED("libpng16.so.16"), FUNCTIONS);

typedef struct png_input {
    decoding *job;
    size_t position;
} png_input;

static void read_bytes(png_structp png, png_bytep out, size_t count) {
    png_input *input = lib.png_get_io_ptr(png);
    if (count > input->job->count - input->position)
        lib.png_error(png, "it is cut short");
    memcpy(out, input->job->bytes + input->position, count);
    input->position += count;
}

static void on_error(png_structp png, png_const_charp message) {
    decoding_damaged(lib.png_get_error_ptr(png), message);
    lib.png_longjmp(png, 1);
}

/* libpng warns of what leaves the pixels whole. */
static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static int on_other_chunk(png_structp png, png_unknown_chunkp chunk) {
    if (memcmp(chunk->name, "eXIf", 4) == 0 &&
        decoding_read_exif(lib.png_get_user_chunk_ptr(png), chunk->data, chunk->size) != FERRY_OK)
        lib.png_longjmp(png, 1);
    bool is_ancillary = chunk->name[0] & 0x20U;
    return is_ancillary;
}

static ferry_status read_png(decoding *job, png_structp png, png_infop info) {
    lib.png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    lib.png_set_chunk_malloc_max(png, job->count);
    lib.png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    /* Text and profiles stay packed, and Exif data is seen before or after the pixels. */
    lib.png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    lib.png_set_read_user_chunk_fn(png, job, on_other_chunk);
    lib.png_read_info(png, info);
    FERRY_TRY(decoding_set_size(job, lib.png_get_image_height(png, info),
                                lib.png_get_image_width(png, info)));
    if (job->header_only)
        return FERRY_OK;

    lib.png_set_expand(png); /* palettes, tRNS and fewer than 8 bits */
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        lib.png_set_swap(png);
    int passes = lib.png_set_interlace_handling(png);
    lib.png_read_update_info(png, info);
    FERRY_TRY(
        decoding_allocate(job, lib.png_get_channels(png, info), lib.png_get_bit_depth(png, info)));
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < (size_t)job->made.rows; row++)
            lib.png_read_row(png, job->made.samples + row * decoding_row_bytes(job), NULL);
    lib.png_read_end(png, info);
    return FERRY_OK;
}

static ferry_status read_guarded(decoding *job, png_structp png, png_infop info) {
    if (setjmp(*lib.png_set_longjmp_fn(png, longjmp, sizeof(jmp_buf))))
        return job->error->status;
    return read_png(job, png, info);
}

ferry_status decode_png(decoding *job) {
    FERRY_TRY(decoding_load(job, &needed));
    png_input input = {job, 0};
    png_structp png = lib.png_create_read_struct(PNG_LIBPNG_VER_STRING, job, on_error, on_warning);
    png_infop info = lib.png_create_info_struct(png);
    lib.png_set_read_fn(png, &input, read_bytes);
    ferry_status status =
        info ? read_guarded(job, png, info) : FAIL(job->error, FERRY_NO_MEMORY, "out of memory");
    lib.png_destroy_read_struct(&png, &info, NULL);
    return status;
}
