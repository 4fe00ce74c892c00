/* The gradient of a convolution with too few input channels to fill a vector, as a first layer
 * has. Its windows are copied out as rows, which makes it one matrix product. */
#include "train/linear/layer.h"

#include <string.h>

enum { BAND_FLOATS = 4096, MOST_DEPTH = 512 };

static size_t row_floats(const train_linear *layer) {
    return cpu_round_up(train_filter_depth(layer), layer->multiplier.kernels->lanes);
}

static size_t band_lines(const train_linear *layer) {
    return cpu_divide_up(BAND_FLOATS, layer->across.output * row_floats(layer));
}

static size_t span_of(const train_axis *axis) {
    return (axis->output - 1) * axis->input_step + axis->tap_count;
}

/* `padded` has zeros in its margins. */
static void copy_windows(const train_linear *layer, const float *image, size_t y, float *padded,
                         float *rows) {
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t pixel = layer->input_channels, run = across->tap_count * pixel;
    size_t inside = cpu_min(across->input, span_of(across) - across->before) * pixel;
    for (size_t tap = 0; tap < down->tap_count; tap++) {
        size_t line = y * down->input_step + tap * down->dilation - down->before;
        if (line < down->input)
            memcpy(padded + across->before * pixel, image + line * across->input * pixel,
                   inside * sizeof *padded);
        else
            memset(padded + across->before * pixel, 0, inside * sizeof *padded);
        layer->multiplier.kernels->copy(&(train_block){across->output, run, padded,
                                                       rows + tap * run, across->input_step * pixel,
                                                       row_floats(layer)});
    }
}

static void compute(const train_linear *layer, const train_slice *slice) {
    static const train_term whole = {0, 0};
    size_t height = layer->down.output, width = layer->across.output, band = band_lines(layer);
    size_t lines = slice->images * height, depth = train_filter_depth(layer);
    cpu_range own = cpu_share(layer->channels, 8, slice->part, slice->parts);
    float *rows = slice->scratch, *padded = rows + band * width * row_floats(layer);
    memset(padded, 0, span_of(&layer->across) * layer->input_channels * sizeof *padded);
    train_product product = {.rows = own.end - own.begin,
                             .columns = depth,
                             .b = rows,
                             .c = slice->gradient + own.begin * depth,
                             .a_row = 1,
                             .a_step = layer->channels,
                             .b_step = row_floats(layer),
                             .c_row = depth,
                             .terms = &whole,
                             .term_count = 1};
    for (size_t first = 0; first < lines && product.rows > 0; first += band) {
        size_t count = cpu_min(band, lines - first);
        for (size_t i = 0; i < count; i++)
            copy_windows(layer, slice->input + (first + i) / height * train_input_floats(layer),
                         (first + i) % height, padded, rows + i * width * product.b_step);
        product.depth = count * width;
        product.a = slice->derivative + first * layer->line_floats + own.begin;
        product.accumulate = slice->adds_to_gradient || first > 0;
        layer->multiplier.kernels->multiply(&product);
    }
}

ferry_status train_first_method(const train_node *node, train_linear *layer) {
    (void)node;
    const train_axis *across = &layer->across;
    if (layer->type == FERRY_OP_CONV_2D && layer->groups == 1 && layer->result.tensor < 0 &&
        layer->gradient.tensor >= 0 && layer->input_channels < layer->multiplier.kernels->lanes &&
        across->dilation == 1 && train_filter_depth(layer) <= MOST_DEPTH)
        layer->method = (train_method){.kernel = "conv_backward_first",
                                       .scratch_floats =
                                           band_lines(layer) * across->output * row_floats(layer) +
                                           span_of(across) * layer->input_channels,
                                       .slice_pixels = 256,
                                       .compute = compute};
    return FERRY_OK;
}
