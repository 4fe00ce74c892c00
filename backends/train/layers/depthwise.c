/* Depthwise convolutions. One pass over the input gives both results. */
#include "train/kernels/depthwise.h"
#include "train/layers/layer.h"

#include <string.h>

static size_t list_taps(const train_layer *layer, size_t y, size_t x, train_term *terms) {
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t count = 0;
    for (size_t i = 0; i < down->tap_count * across->tap_count; i++) {
        const train_tap *row = &down->taps[i / across->tap_count];
        const train_tap *column = &across->taps[i % across->tap_count];
        if (row->phase == y && column->phase == x && row->first < row->end &&
            column->first < column->end)
            terms[count++] = (train_term){row->shift * (int64_t)layer->line_floats +
                                              column->shift * (int64_t)layer->channels,
                                          (int64_t)(i * layer->channels)};
    }
    return count;
}

static void clear_gradient(const train_layer *layer, const train_slice *slice, cpu_range own) {
    for (size_t tap = 0;
         slice->gradient && !slice->adds_to_gradient && tap < train_filter_depth(layer); tap++)
        memset(slice->gradient + tap * layer->channels + own.begin, 0,
               (own.end - own.begin) * sizeof(float));
}

static void compute_any(const train_layer *layer, const train_slice *slice) {
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t pixel = layer->channels, line = across->input * pixel;
    cpu_range own = cpu_share(pixel, 16, slice->part, slice->parts);
    const train_depthwise_kernels *kernels = layer->method.kernels;
    train_term *terms = (train_term *)slice->scratch;
    train_depthwise job = {
        .counts = {slice->images},
        .input_steps = {down->input * line, down->input_step * line, across->input_step * pixel},
        .derivative_steps = {layer->image_floats, layer->line_floats, pixel},
        .channels = own.end - own.begin,
        .derivative = slice->derivative + own.begin,
        .gradient = slice->gradient ? slice->gradient + own.begin : NULL,
        .filter = slice->filter ? slice->filter + own.begin : NULL,
        .terms = terms,
        .lookahead = slice->lookahead,
        .accumulate = layer->result.accumulate,
        .cancel = layer->multiplier.cancel};
    clear_gradient(layer, slice, own);
    for (size_t y = 0; y < cpu_min(down->input_step, down->input); y++) {
        for (size_t x = 0; x < cpu_min(across->input_step, across->input) &&
                           !ferry_cancel_flag_is_set(layer->multiplier.cancel);
             x++) {
            size_t corner = y * line + x * pixel + own.begin;
            job.counts[1] = train_phase_length(down, y);
            job.counts[2] = train_phase_length(across, x);
            job.input = slice->input ? slice->input + corner : NULL;
            job.result = slice->result ? slice->result + corner : NULL;
            job.term_count = list_taps(layer, y, x, terms);
            kernels->any(&job);
        }
    }
}

/* Lists the derivative's lines that meet some lines of the input, counted through the slice. */
static void list_rows(const train_layer *layer, const float *derivative, cpu_range lines,
                      const float **rows) {
    const train_axis *down = &layer->down;
    size_t y = lines.begin % down->input, shift = down->input_step - 1;
    derivative += lines.begin / down->input * layer->image_floats;
    for (size_t line = lines.begin; line < lines.end; line++) {
        for (size_t tap = 0; tap < 3; tap++) {
            size_t place = y + down->before - tap;
            bool meets = (place & shift) == 0 && place >> shift < down->output;
            *rows++ = meets ? derivative + (place >> shift) * layer->line_floats : NULL;
        }
        if (++y == down->input)
            y = 0, derivative += layer->image_floats;
    }
}

/* A band stays in level 1 while the vectors of channels take their turns. */
static void compute_by_three(const train_layer *layer, const train_slice *slice) {
    enum { BAND_PIXELS = 96, MOST_LINES = 32 };
    const train_depthwise_kernels *kernels = layer->method.kernels;
    const train_axis *across = &layer->across;
    const size_t lines = slice->images * layer->down.input;
    const size_t height = cpu_min(cpu_divide_up(BAND_PIXELS, across->input), MOST_LINES);
    cpu_range own = cpu_share(layer->channels, 16, slice->part, slice->parts);
    const float *rows[3 * MOST_LINES];
    train_depthwise_band band = {
        .channels = own.end - own.begin,
        .pixel_step = layer->channels,
        .input_width = across->input,
        .output_width = across->output,
        .before = across->before,
        .rows = rows,
        .filter = slice->filter + own.begin,
        .gradient = slice->gradient + own.begin,
        .accumulate = layer->result.accumulate,
        .input_clamp = train_input_clamp_part(slice->input_clamp, own.begin, own.begin),
        .lookahead = slice->lookahead};
    clear_gradient(layer, slice, own);
    for (size_t line = 0; line < lines; line += band.lines) {
        size_t corner = line * across->input * layer->channels + own.begin;
        band.lines = cpu_min(height, lines - line);
        band.input = slice->input + corner;
        band.result = slice->result + corner;
        list_rows(layer, slice->derivative + own.begin, (cpu_range){line, line + band.lines}, rows);
        kernels->by_three[across->input_step - 1](&band);
    }
}

static bool is_three_taps(const train_axis *axis) {
    return axis->tap_count == 3 && axis->dilation == 1 && axis->input_step <= 2;
}

ferry_status train_depthwise_method(const train_node *node, train_layer *layer) {
    enum { SLICE_FLOATS = 4096 };
    if (layer->type != FERRY_OP_DEPTHWISE_CONV_2D)
        return FERRY_OK;
    bool by_three = is_three_taps(&layer->down) && is_three_taps(&layer->across) &&
                    layer->result.tensor >= 0 && layer->gradient.tensor >= 0;
    layer->method = (train_method){
        .kernel = "depthwise_backward",
        .kernels = train_kernels_for_columns(node->lowering->context, layer->channels).depthwise,
        .has_margins = !by_three,
        .takes_input_clamp = by_three,
        .scratch_floats = train_filter_depth(layer) * sizeof(train_term) / sizeof(float),
        .slice_pixels =
            by_three ? 4 * (size_t)SLICE_FLOATS / layer->channels : SLICE_FLOATS / layer->channels,
        .compute = by_three ? compute_by_three : compute_any};
    return FERRY_OK;
}
