#include "pictures/picture.h"

#include <math.h>

enum { FIRST_TRANSPOSED_ORIENTATION = 5, RED = 0, GREEN, BLUE, ALPHA, WHITE = 255 };

/* Decoded pixels, addressed as they are shown. */
typedef struct view {
    const picture *source;
    const uint8_t *top_left;
    ptrdiff_t row_step, column_step;
    int32_t height, width;
} view;

static view upright_view(const picture *source) {
    ptrdiff_t step = (ptrdiff_t)source->channels * (source->bits > 8 ? 2 : 1);
    view shown = {source, source->samples, source->columns * step,
                  step,   source->rows,    source->columns};
    if (source->orientation >= FIRST_TRANSPOSED_ORIENTATION)
        shown = (view){source,         source->samples, shown.column_step,
                       shown.row_step, source->columns, source->rows};
    int flips = (source->orientation - 1) % 4; /* none, left to right, both, top to bottom */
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

void picture_own_size(const picture *source, picture_form *form) {
    view shown = upright_view(source);
    form->height = shown.height;
    form->width = shown.width;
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

static double sample(const uint8_t *pixel, int32_t channel, bool is_deep) {
    return is_deep ? ((const uint16_t *)(const void *)pixel)[channel] : pixel[channel];
}

/* Inlined for each count of channels, which keeps the sums in registers. */
static inline __attribute__((always_inline)) void average(const view *shown, span rows,
                                                          span columns, int32_t channels,
                                                          bool over_white, double *rgba) {
    const picture *source = shown->source;
    bool is_deep = source->bits > 8, has_alpha = channels % 2 == 0;
    bool weighs_by_alpha = has_alpha && over_white && !source->is_premultiplied;
    double red = 0, green = 0, blue = 0, alpha = 0, full = (1 << source->bits) - 1;
    for (int32_t y = (int32_t)rows.start; y < rows.end; y++)
        for (int32_t x = (int32_t)columns.start; x < columns.end; x++) {
            const uint8_t *pixel = shown->top_left + y * shown->row_step + x * shown->column_step;
            double weight = overlap(rows, y) * overlap(columns, x);
            if (has_alpha) {
                double covered = weight * sample(pixel, channels - 1, is_deep);
                alpha += covered;
                weight = weighs_by_alpha ? covered : weight;
            }
            red += weight * sample(pixel, RED, is_deep);
            if (channels >= 3) {
                green += weight * sample(pixel, GREEN, is_deep);
                blue += weight * sample(pixel, BLUE, is_deep);
            }
        }
    double whole = (rows.end - rows.start) * (columns.end - columns.start) * full;
    double opacity = has_alpha ? fmin(alpha / whole, 1) : 1;
    double scale = WHITE / (weighs_by_alpha ? whole * full : whole);
    if (source->is_premultiplied && !over_white && opacity > 0)
        scale /= opacity;
    double behind = over_white ? WHITE * (1 - opacity) : 0;
    rgba[RED] = red * scale + behind;
    rgba[GREEN] = channels >= 3 ? green * scale + behind : rgba[RED];
    rgba[BLUE] = channels >= 3 ? blue * scale + behind : rgba[RED];
    rgba[ALPHA] = WHITE * opacity;
}

static void colour_of(const view *shown, span rows, span columns, bool over_white, double *rgba) {
    switch (shown->source->channels) {
    case 1:
        average(shown, rows, columns, 1, over_white, rgba);
        break;
    case 2:
        average(shown, rows, columns, 2, over_white, rgba);
        break;
    case 3:
        average(shown, rows, columns, 3, over_white, rgba);
        break;
    default:
        average(shown, rows, columns, 4, over_white, rgba);
    }
}

void picture_draw(const picture *source, const picture_form *form, float *out) {
    const view shown = upright_view(source);
    size_t channel_step = form->is_planar ? (size_t)form->height * (size_t)form->width : 1;
    for (int32_t y = 0; y < form->height; y++) {
        span rows = source_span(y, form->height, shown.height);
        for (int32_t x = 0; x < form->width; x++) {
            double rgba[4];
            colour_of(&shown, rows, source_span(x, form->width, shown.width), form->channels != 4,
                      rgba);
            if (form->channels == 1) /* the luma of ITU-R BT.601, as in JPEG and Pillow */
                rgba[0] = 0.299 * rgba[RED] + 0.587 * rgba[GREEN] + 0.114 * rgba[BLUE];
            for (int32_t channel = 0; channel < form->channels; channel++)
                out[(size_t)channel * channel_step] = (float)rgba[channel];
            out += form->is_planar ? 1 : form->channels;
        }
    }
}
