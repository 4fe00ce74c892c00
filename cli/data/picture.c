#include "data/picture.h"

#include <limits.h>
#include <math.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_TRANSPOSED_ORIENTATION = 5 };

static bool is_channel_count(int32_t count) {
    return count == 1 || count == 3 || count == 4;
}

bool find_picture_form(const ferry_shape *shape, picture_form *form) {
    const int32_t *d = shape->dims;
    if (shape->rank == 4 && is_channel_count(d[3]))
        *form = (picture_form){d[1], d[2], d[3], 1, false};
    else if (shape->rank == 4 && is_channel_count(d[1]))
        *form = (picture_form){d[2], d[3], d[1], 2, true};
    else if (shape->rank == 3 && d[0] > 1 && is_channel_count(d[2]))
        *form = (picture_form){d[0], d[1], d[2], 0, false};
    else if (shape->rank == 3)
        *form = (picture_form){d[1], d[2], 1, 1, false};
    else
        return false;
    return true;
}

bool looks_like_picture(const uint8_t *bytes, size_t count) {
    return count >= 10 &&
           (memcmp(bytes, "\x89PNG", 4) == 0 || memcmp(bytes, "\xff\xd8\xff", 3) == 0 ||
            (memcmp(bytes, "BM", 2) == 0 && memcmp(bytes + 6, "\0\0\0\0", 4) == 0));
}

static ferry_status undecodable(ferry_error *error) {
    return FAIL(error, FERRY_BAD_DATA, "the picture is damaged or of an unsupported kind (%s)",
                stbi_failure_reason());
}

ferry_status picture_measure(const uint8_t *bytes, size_t count, int32_t *height, int32_t *width,
                             ferry_error *error) {
    if (!looks_like_picture(bytes, count))
        return FAIL(error, FERRY_BAD_DATA, "it is not a PNG, JPEG or BMP picture");
    int columns, rows, channels;
    if (count > INT_MAX)
        return FAIL(error, FERRY_OVER_LIMIT, "a picture's file may have at most 2 GiB");
    if (!stbi_info_from_memory(bytes, (int)count, &columns, &rows, &channels))
        return undecodable(error);
    long long upright_rows = llabs(rows); /* negative in a BMP that is stored top down */
    if (columns < 1 || upright_rows < 1 || columns * upright_rows > MAX_PICTURE_PIXELS)
        return FAIL(error, FERRY_OVER_LIMIT, "the picture is %d x %lld; from 1 to %d pixels fit",
                    columns, upright_rows, MAX_PICTURE_PIXELS);
    bool transposed = jpeg_orientation(bytes, count) >= FIRST_TRANSPOSED_ORIENTATION;
    *height = transposed ? columns : (int32_t)upright_rows;
    *width = transposed ? (int32_t)upright_rows : columns;
    return FERRY_OK;
}

/* Decoded pixels, addressed as they are shown. */
typedef struct view {
    const uint8_t *top_left;
    ptrdiff_t row_step, column_step;
    int32_t height, width;
} view;

static view upright_view(const uint8_t *pixels, int rows, int columns, int channels,
                         int orientation) {
    view shown = {pixels, (ptrdiff_t)columns * channels, channels, rows, columns};
    if (orientation >= FIRST_TRANSPOSED_ORIENTATION)
        shown = (view){pixels, shown.column_step, shown.row_step, columns, rows};
    int flips = (orientation - 1) % 4; /* none, left to right, both, top to bottom */
    if (flips == 1 || flips == 2) {
        shown.top_left += (shown.width - 1) * shown.column_step;
        shown.column_step = -shown.column_step;
    }
    if (flips == 2 || flips == 3) {
        shown.top_left += (shown.height - 1) * shown.row_step;
        shown.row_step = -shown.row_step;
    }
    return shown;
}

/* The stretch of a source axis that one pixel of the result averages. It is at least a pixel long,
 * which makes enlarging bilinear. */
typedef struct span {
    double start, end;
} span;

static span source_span(int32_t position, int32_t length, int32_t source_length) {
    double ratio = (double)source_length / length;
    double centre = (position + 0.5) * ratio, radius = fmax(ratio, 1) / 2;
    return (span){fmax(centre - radius, 0), fmin(centre + radius, source_length)};
}

static double overlap(span covered, int32_t pixel) {
    return (covered.end < pixel + 1 ? covered.end : pixel + 1) -
           (covered.start > pixel ? covered.start : pixel);
}

static void average(const view *source, span rows, span columns, int32_t channels, float *out,
                    size_t channel_step) {
    double sums[MAX_CHANNELS] = {0};
    for (int32_t y = (int32_t)rows.start; y < rows.end; y++)
        for (int32_t x = (int32_t)columns.start; x < columns.end; x++) {
            const uint8_t *pixel =
                source->top_left + y * source->row_step + x * source->column_step;
            double weight = overlap(rows, y) * overlap(columns, x);
            for (int32_t channel = 0; channel < channels; channel++)
                sums[channel] += weight * pixel[channel];
        }
    double area = (rows.end - rows.start) * (columns.end - columns.start);
    for (int32_t channel = 0; channel < channels; channel++)
        out[(size_t)channel * channel_step] = (float)(sums[channel] / area);
}

static void resize(const view *source, const picture_form *form, float *out) {
    size_t channel_step = form->is_planar ? (size_t)form->height * (size_t)form->width : 1;
    for (int32_t y = 0; y < form->height; y++) {
        span rows = source_span(y, form->height, source->height);
        for (int32_t x = 0; x < form->width; x++) {
            average(source, rows, source_span(x, form->width, source->width), form->channels, out,
                    channel_step);
            out += form->is_planar ? 1 : form->channels;
        }
    }
}

ferry_status picture_convert(const uint8_t *bytes, size_t count, const picture_form *form,
                             converter *how, void *out, ferry_error *error) {
    int32_t height, width;
    FERRY_TRY(picture_measure(bytes, count, &height, &width, error));
    int columns, rows, stored_channels;
    uint8_t *pixels =
        stbi_load_from_memory(bytes, (int)count, &columns, &rows, &stored_channels, form->channels);
    if (!pixels)
        return undecodable(error);
    view shown =
        upright_view(pixels, rows, columns, form->channels, jpeg_orientation(bytes, count));
    size_t values = (size_t)form->height * (size_t)form->width * (size_t)form->channels;
    float *resized = allocate(values, sizeof *resized);
    resize(&shown, form, resized);
    stbi_image_free(pixels);

    array source = {.type = FERRY_FLOAT32,
                    .is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                    .data = (const uint8_t *)resized};
    ferry_status status = convert_array(how, &source, 0, values, out, error);
    free(resized);
    return status;
}
