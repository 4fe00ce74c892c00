#include "files.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <webp/encode.h>
#include <zlib.h>

/* This needs <stdio.h> first. */
#include <jpeglib.h>

file file_insert(file whole, size_t at, file part) {
    file made = {test_allocate(whole.count + part.count), whole.count + part.count};
    memcpy(made.bytes, whole.bytes, at);
    memcpy(made.bytes + at, part.bytes, part.count);
    memcpy(made.bytes + at + part.count, whole.bytes + at, whole.count - at);
    return made;
}

static file join(file first, file second) {
    return file_insert(first, first.count, second);
}

static file copy(file from) {
    return join(from, BYTES(""));
}

static file join_big(file first, uint32_t value) {
    return join(first, (file){(uint8_t *)&(uint32_t){htonl(value)}, 4});
}

static void store_little(uint8_t *at, uint32_t value) {
    for (int i = 0; i < 4; i++, value >>= 8U)
        at[i] = (uint8_t)value;
}

file exif_of(int orientation) {
    file exif = copy(BYTES("MM\0\x2a\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0?\0\0\0\0\0\0"));
    exif.bytes[19] = (uint8_t)orientation;
    return exif;
}

file png_chunk_of(const char *name, file data) {
    file body = join((file){(uint8_t *)name, 4}, data);
    return join_big(join(join_big(BYTES(""), (uint32_t)data.count), body),
                    (uint32_t)crc32(0, body.bytes, (uInt)body.count));
}

file png_of(uint32_t height, uint32_t width, int bits, int colour_type, file chunks, file rows) {
    file header = join(join_big(join_big(BYTES(""), width), height),
                       (file){(uint8_t[5]){(uint8_t)bits, (uint8_t)colour_type}, 5});
    uLongf count = compressBound(rows.count);
    uint8_t *packed = test_allocate(count);
    ck_assert_int_eq(compress(packed, &count, rows.bytes, rows.count), Z_OK);
    file made = join(join(BYTES("\x89PNG\r\n\x1a\n"), png_chunk_of("IHDR", header)), chunks);
    return join(join(made, png_chunk_of("IDAT", (file){packed, count})),
                png_chunk_of("IEND", BYTES("")));
}

file jpeg_of(int height, int width, int channels, const uint8_t *pixels, bool is_progressive) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    uint8_t *bytes = NULL;
    unsigned long count = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &count);
    jpeg.image_height = (JDIMENSION)height;
    jpeg.image_width = (JDIMENSION)width;
    jpeg.input_components = channels;
    jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    if (is_progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < height; y++, pixels += (ptrdiff_t)width * channels)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){(JSAMPROW)pixels}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    file made = copy((file){bytes, count});
    free(bytes);
    return made;
}

file webp_of(int height, int width, const uint8_t *rgba, int orientation) {
    uint8_t *bytes;
    size_t count = WebPEncodeLosslessRGBA(rgba, width, height, 4 * width, &bytes);
    file made = file_insert((file){bytes, count}, 12, BYTES("VP8X\n\0\0\0\x18\0\0\0wwwhhh"));
    WebPFree(bytes);
    uint8_t size[7];
    store_little(size, (uint32_t)width - 1);
    store_little(size + 3, (uint32_t)height - 1);
    memcpy(made.bytes + 24, size, 6);
    made = join(join(made, BYTES("EXIF\x1a\0\0\0")), exif_of(orientation));
    store_little(made.bytes + 4, (uint32_t)made.count - 8);
    return made;
}

file bmp_of(int32_t height, int32_t width, uint32_t bits, uint32_t compression,
            uint32_t header_bytes, file extra, file pixels) {
    file made = join(join((file){(uint8_t[54]){'B', 'M'}, 54}, extra), pixels);
    const uint32_t fields[] = {(uint32_t)made.count,
                               0,
                               54 + (uint32_t)extra.count,
                               header_bytes,
                               (uint32_t)width,
                               (uint32_t)height,
                               bits << 16U | 1U,
                               compression,
                               (uint32_t)pixels.count,
                               0,
                               0,
                               bits <= 8 ? (uint32_t)extra.count / 4 : 0};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        store_little(made.bytes + 2 + 4 * i, fields[i]);
    return made;
}

#ifdef HAS_HEIF
#include <libheif/heif.h>

static struct heif_error keep_bytes(struct heif_context *context, const void *bytes, size_t count,
                                    void *made) {
    (void)context;
    *(file *)made = join(*(file *)made, (file){(uint8_t *)bytes, count});
    return (struct heif_error){.message = ""};
}

file heic_of(int height, int width, const uint8_t *rgba, int orientation) {
    struct heif_context *context = heif_context_alloc();
    struct heif_encoder *encoder;
    struct heif_image *image;
    ck_assert(!heif_context_get_encoder_for_format(context, heif_compression_HEVC, &encoder).code);
    heif_encoder_set_lossless(encoder, true);
    heif_image_create(width, height, heif_colorspace_RGB, heif_chroma_interleaved_RGBA, &image);
    heif_image_add_plane(image, heif_channel_interleaved, width, height, 8);
    int stride;
    uint8_t *row = heif_image_get_plane(image, heif_channel_interleaved, &stride);
    for (int y = 0; y < height; y++, row += stride, rgba += 4 * (size_t)width)
        memcpy(row, rgba, 4 * (size_t)width);
    struct heif_encoding_options *options = heif_encoding_options_alloc();
    options->image_orientation = orientation;
    ck_assert(!heif_context_encode_image(context, image, encoder, options, NULL).code);
    file made = BYTES("");
    heif_context_write(context, &(struct heif_writer){1, keep_bytes}, &made);
    heif_encoding_options_free(options);
    heif_image_release(image);
    heif_encoder_release(encoder);
    heif_context_free(context);
    return made;
}
#endif
