/* HEIC and AVIF files. libheif applies their crop, turn and mirror; an Exif tag only repeats it. */
#include "pictures/decoders.h"

#include <libheif/heif.h>

#define FUNCTIONS(F)                                                                               \
    F(heif_context_alloc)                                                                          \
    F(heif_context_free)                                                                           \
    F(heif_context_get_primary_image_handle)                                                       \
    F(heif_context_read_from_memory_without_copy)                                                  \
    F(heif_decode_image)                                                                           \
    F(heif_image_get_bits_per_pixel_range)                                                         \
    F(heif_image_get_height)                                                                       \
    F(heif_image_get_plane_readonly)                                                               \
    F(heif_image_get_width)                                                                        \
    F(heif_image_handle_get_ispe_height)                                                           \
    F(heif_image_handle_get_ispe_width)                                                            \
    F(heif_image_handle_get_luma_bits_per_pixel)                                                   \
    F(heif_image_handle_has_alpha_channel)                                                         \
    F(heif_image_handle_is_premultiplied_alpha)                                                    \
    F(heif_image_handle_release)                                                                   \
    F(heif_image_release)
LIBRARY("libheif.so.1", FUNCTIONS);

static ferry_status status_of(const decoding *job, struct heif_error result) {
    return result.code == heif_error_Ok ? FERRY_OK : decoding_damaged(job, result.message);
}

static enum heif_chroma choose_chroma(bool has_alpha, bool is_deep) {
    if (!is_deep)
        return has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
        return has_alpha ? heif_chroma_interleaved_RRGGBBAA_BE : heif_chroma_interleaved_RRGGBB_BE;
    return has_alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE;
}

static ferry_status copy_image(decoding *job, const struct heif_image *image, bool has_alpha,
                               bool is_deep) {
    const enum heif_channel all = heif_channel_interleaved;
    int stride = 0, bits = lib.heif_image_get_bits_per_pixel_range(image, all);
    const uint8_t *rows = lib.heif_image_get_plane_readonly(image, all, &stride);
    if (!rows || (is_deep && (bits <= 8 || bits > 16)))
        return decoding_damaged(job, "its pixels are not of the depth that it declares");
    FERRY_TRY(decoding_set_size(job, lib.heif_image_get_height(image, all),
                                lib.heif_image_get_width(image, all)));
    FERRY_TRY(decoding_allocate(job, has_alpha ? 4 : 3, is_deep ? bits : 8));
    decoding_copy_rows(job, rows, (size_t)stride);
    return FERRY_OK;
}

static ferry_status read_image(decoding *job, const struct heif_image_handle *handle) {
    FERRY_TRY(decoding_set_size(job, lib.heif_image_handle_get_ispe_height(handle),
                                lib.heif_image_handle_get_ispe_width(handle)));
    if (job->header_only)
        return FERRY_OK;
    bool has_alpha = lib.heif_image_handle_has_alpha_channel(handle);
    bool is_deep = lib.heif_image_handle_get_luma_bits_per_pixel(handle) > 8;
    job->made.is_premultiplied = has_alpha && lib.heif_image_handle_is_premultiplied_alpha(handle);
    struct heif_image *image = NULL;
    FERRY_TRY(status_of(job, lib.heif_decode_image(handle, &image, heif_colorspace_RGB,
                                                   choose_chroma(has_alpha, is_deep), NULL)));
    ferry_status status = copy_image(job, image, has_alpha, is_deep);
    lib.heif_image_release(image);
    return status;
}

static ferry_status read_file(decoding *job, struct heif_context *file) {
    FERRY_TRY(status_of(
        job, lib.heif_context_read_from_memory_without_copy(file, job->bytes, job->count, NULL)));
    struct heif_image_handle *handle = NULL;
    FERRY_TRY(status_of(job, lib.heif_context_get_primary_image_handle(file, &handle)));
    ferry_status status = read_image(job, handle);
    lib.heif_image_handle_release(handle);
    return status;
}

ferry_status decode_heif(decoding *job) {
    FERRY_TRY(decoding_load(job, &needed));
    struct heif_context *file = lib.heif_context_alloc();
    ferry_status status = read_file(job, file);
    lib.heif_context_free(file);
    return status;
}
