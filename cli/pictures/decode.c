#include "pictures/decoders.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIGNATURE_BYTES = 18 };

typedef struct picture_format {
    const char *name;
    ferry_status (*decode)(decoding *job);
    const char signature[MAX_SIGNATURE_BYTES]; /* '?' matches any byte */
    size_t length;
} picture_format;

#define SIGNATURE(literal) literal, sizeof(literal) - 1

static const picture_format formats[] = {
    {"PNG", decode_png, SIGNATURE("\x89PNG")},
    {"JPEG", decode_jpeg, SIGNATURE("\xff\xd8\xff")},
    {"WebP", decode_webp, SIGNATURE("RIFF????WEBP")},
    {"BMP", decode_bmp, SIGNATURE("BM?????????????\0\0\0")},
    {"HEIC", decode_heif, SIGNATURE("????ftyphei")},
    {"HEIC", decode_heif, SIGNATURE("????ftyphev")},
    {"HEIC", decode_heif, SIGNATURE("????ftypm?f1")},
    {"AVIF", decode_heif, SIGNATURE("????ftypavi")},
    {"GIF", NULL, SIGNATURE("GIF8?a")},
    {"TIFF", NULL, SIGNATURE("II*\0")},
    {"TIFF", NULL, SIGNATURE("MM\0*")},
    {"JPEG XL", NULL, SIGNATURE("\0\0\0\fJXL ")},
    {"JPEG 2000", NULL, SIGNATURE("\0\0\0\fjP  ")},
};

static const picture_format *find_format(const uint8_t *bytes, size_t count) {
    for (const picture_format *format = formats; format < formats + COUNT_OF(formats); format++) {
        bool matches = count >= format->length;
        for (size_t i = 0; matches && i < format->length; i++)
            matches = format->signature[i] == '?' || (uint8_t)format->signature[i] == bytes[i];
        if (matches)
            return format;
    }
    return NULL;
}

bool looks_like_picture(const uint8_t *bytes, size_t count) {
    return find_format(bytes, count) != NULL;
}

bool has_picture_name(const char *path) {
    static const char *const suffixes[] = {".png", ".jpg", ".jpeg", ".jpe",  ".jfif", ".webp",
                                           ".bmp", ".dib", ".heic", ".heif", ".hif",  ".avif",
                                           ".gif", ".tif", ".tiff", ".jxl",  ".jp2",  ".pbm",
                                           ".pgm", ".ppm", ".pnm",  ".tga",  ".dng"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (has_suffix(path, suffixes[i]))
            return true;
    return false;
}

static ferry_status decode(decoding *job) {
    const picture_format *format = find_format(job->bytes, job->count);
    if (!format)
        return FAIL(job->error, FERRY_BAD_DATA, "it is not a " PICTURE_FORMATS " picture");
    if (!format->decode)
        return FAIL(job->error, FERRY_UNSUPPORTED,
                    "it is a %s picture; save it as " PICTURE_FORMATS, format->name);
    job->format = format->name;
    job->made.orientation = 1;
    return format->decode(job);
}

ferry_status picture_check(const uint8_t *bytes, size_t count, picture *found, ferry_error *error) {
    decoding job = {bytes, count, .header_only = true, .error = error};
    ferry_status status = decode(&job);
    *found = job.made;
    return status;
}

ferry_status picture_decode(const uint8_t *bytes, size_t count, picture *made, ferry_error *error) {
    decoding job = {bytes, count, .error = error};
    ferry_status status = decode(&job);
    if (status != FERRY_OK)
        free(job.made.samples);
    *made = status == FERRY_OK ? job.made : (picture){0};
    return status;
}

ferry_status decoding_set_size(decoding *job, int64_t rows, int64_t columns) {
    if (rows < 1 || columns < 1)
        return decoding_damaged(job, "it has no pixels");
    if (rows > MAX_PICTURE_PIXELS / columns)
        return FAIL(job->error, FERRY_OVER_LIMIT,
                    "the picture is %" PRId64 " x %" PRId64 ", past the limit of %d pixels",
                    columns, rows, MAX_PICTURE_PIXELS);
    job->made.rows = (int32_t)rows;
    job->made.columns = (int32_t)columns;
    return FERRY_OK;
}

size_t decoding_row_bytes(const decoding *job) {
    return (size_t)job->made.columns * (size_t)job->made.channels * (job->made.bits > 8 ? 2 : 1);
}

/* calloc() touches no page, so a short file that claims a large size costs little. */
ferry_status decoding_allocate(decoding *job, int32_t channels, int32_t bits) {
    picture *made = &job->made;
    made->channels = channels;
    made->bits = bits;
    made->samples = calloc((size_t)made->rows, decoding_row_bytes(job));
    if (!made->samples)
        return FAIL(job->error, FERRY_NO_MEMORY, "there is no memory for a picture of %d x %d",
                    made->columns, made->rows);
    return FERRY_OK;
}

void decoding_copy_rows(decoding *job, const uint8_t *rows, size_t stride) {
    size_t bytes = decoding_row_bytes(job);
    for (size_t row = 0; row < (size_t)job->made.rows; row++)
        memcpy(job->made.samples + row * bytes, rows + row * stride, bytes);
}

ferry_status decoding_damaged(const decoding *job, const char *why) {
    return FAIL(job->error, FERRY_BAD_DATA,
                "the %s picture is damaged or of an unsupported kind (%.*s)", job->format,
                (int)strcspn(why, "\n"), why);
}

ferry_status decoding_load(const decoding *job, library *needed) {
    if (!library_load(needed))
        return FAIL(job->error, FERRY_UNSUPPORTED, "%s pictures need %s; install it (%s)",
                    job->format, needed->file, dlerror());
    return FERRY_OK;
}
