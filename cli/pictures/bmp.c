/* BMP files, through GdkPixbuf. Its few functions are declared here, so that building needs none of
 * GLib's headers. */
#include "pictures/decoders.h"

#include <stdlib.h>

typedef struct glib_error {
    uint32_t domain;
    int code;
    char *message;
} glib_error;

static struct {
    void *(*new_loader)(const char *type, glib_error **error);
    int (*write)(void *loader, const uint8_t *bytes, size_t count, glib_error **error);
    int (*close)(void *loader, glib_error **error);
    void *(*get_pixbuf)(void *loader);
    int (*get_channels)(const void *pixbuf);
    int (*get_stride)(const void *pixbuf);
    uint8_t *(*get_pixels)(const void *pixbuf);
    void (*free_error)(glib_error *error);
    void (*unref)(void *object);
} gdk;

static const library_function functions[] = {{"gdk_pixbuf_loader_new_with_type", &gdk.new_loader},
                                             {"gdk_pixbuf_loader_write", &gdk.write},
                                             {"gdk_pixbuf_loader_close", &gdk.close},
                                             {"gdk_pixbuf_loader_get_pixbuf", &gdk.get_pixbuf},
                                             {"gdk_pixbuf_get_n_channels", &gdk.get_channels},
                                             {"gdk_pixbuf_get_rowstride", &gdk.get_stride},
                                             {"gdk_pixbuf_get_pixels", &gdk.get_pixels},
                                             {"g_error_free", &gdk.free_error},
                                             {"g_object_unref", &gdk.unref},
                                             {0}};

static library needed = {"libgdk_pixbuf-2.0.so.0", functions};

enum { FILE_HEADER_BYTES = 14, CORE_HEADER_BYTES = 12, INFO_HEADER_BYTES = 40, MASK_BYTES = 12 };
enum { RLE8 = 1, RLE4 = 2, BIT_FIELDS = 3 };

/* The headers and the palette come first, and there may be a gap before the pixels. */
typedef struct bmp_layout {
    size_t header_bytes, pixels_at;
} bmp_layout;

static uint32_t field(const decoding *job, size_t at, size_t bytes) {
    uint32_t value = 0;
    while (bytes--)
        value = value << 8U | job->bytes[at + bytes];
    return value;
}

/* GdkPixbuf shows as much as a file has, so the length is checked against the header here. */
static ferry_status read_layout(decoding *job, bmp_layout *layout) {
    uint32_t info_bytes = field(job, FILE_HEADER_BYTES, 4);
    bool is_core = info_bytes == CORE_HEADER_BYTES;
    if (!is_core && info_bytes < INFO_HEADER_BYTES)
        return decoding_damaged(job, "its header has an unknown size");
    if (job->count < FILE_HEADER_BYTES + info_bytes)
        return decoding_damaged(job, "it is cut short");
    int64_t columns = is_core ? (int32_t)field(job, 18, 2) : (int32_t)field(job, 18, 4);
    int64_t rows = is_core ? (int32_t)field(job, 20, 2) : (int32_t)field(job, 22, 4);
    uint32_t bits = field(job, is_core ? 24 : 28, 2), compression = is_core ? 0 : field(job, 30, 4);
    FERRY_TRY(decoding_set_size(job, llabs(rows), columns));

    uint64_t pixel_bytes = compression == RLE8 || compression == RLE4
                               ? field(job, 34, 4)
                               : (uint64_t)((columns * bits + 31) / 32 * 4 * llabs(rows));
    uint32_t colours = is_core ? 0 : field(job, 46, 4);
    uint64_t header_bytes = FILE_HEADER_BYTES + info_bytes;
    if (bits <= 8)
        header_bytes += (uint64_t)(colours ? colours : 1U << bits) * (is_core ? 3 : 4);
    else if (compression == BIT_FIELDS && info_bytes == INFO_HEADER_BYTES)
        header_bytes += MASK_BYTES;
    uint32_t pixels_at = field(job, 10, 4);
    if (pixels_at < header_bytes || !pixel_bytes)
        return decoding_damaged(job, "its header is wrong");
    if (pixels_at + pixel_bytes > job->count)
        return decoding_damaged(job, "it is cut short");
    /* With bit fields, GdkPixbuf would take the gap for pixels. */
    *layout = (bmp_layout){compression == BIT_FIELDS ? (size_t)header_bytes : pixels_at, pixels_at};
    return FERRY_OK;
}

static ferry_status read_pixels(decoding *job, const bmp_layout *layout, void *loader,
                                glib_error **why) {
    /* A write that fails closes the loader. */
    bool is_read =
        loader && gdk.write(loader, job->bytes, layout->header_bytes, why) &&
        gdk.write(loader, job->bytes + layout->pixels_at, job->count - layout->pixels_at, why) &&
        gdk.close(loader, why);
    const void *pixbuf = is_read ? gdk.get_pixbuf(loader) : NULL;
    if (!pixbuf)
        return decoding_damaged(job, *why ? (*why)->message : "it has no pixels");
    FERRY_TRY(decoding_allocate(job, gdk.get_channels(pixbuf), 8));
    decoding_copy_rows(job, gdk.get_pixels(pixbuf), (size_t)gdk.get_stride(pixbuf));
    return FERRY_OK;
}

ferry_status decode_bmp(decoding *job) {
    bmp_layout layout = {0};
    FERRY_TRY(read_layout(job, &layout));
    FERRY_TRY(decoding_load(job, &needed));
    if (job->header_only)
        return FERRY_OK;
    glib_error *why = NULL;
    void *loader = gdk.new_loader("bmp", &why);
    ferry_status status = read_pixels(job, &layout, loader, &why);
    if (why)
        gdk.free_error(why);
    if (loader)
        gdk.unref(loader);
    return status;
}
