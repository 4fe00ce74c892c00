/* Depthwise convolutions. One pass over the input gives both results. */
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

static void compute(const train_layer *layer, const train_slice *slice) {
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t pixel = layer->channels, line = across->input * pixel;
    cpu_range own = cpu_share(pixel, 16, slice->part, slice->parts);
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
        .accumulate = layer->result.accumulate};
    for (size_t tap = 0;
         job.gradient && !slice->adds_to_gradient && tap < train_filter_depth(layer); tap++)
        memset(job.gradient + tap * pixel, 0, job.channels * sizeof(float));
    for (size_t y = 0; y < cpu_min(down->input_step, down->input); y++) {
        for (size_t x = 0; x < cpu_min(across->input_step, across->input); x++) {
            size_t corner = y * line + x * pixel + own.begin;
            job.counts[1] = train_phase_length(down, y);
            job.counts[2] = train_phase_length(across, x);
            job.input = slice->input ? slice->input + corner : NULL;
            job.result = slice->result ? slice->result + corner : NULL;
            job.term_count = list_taps(layer, y, x, terms);
            layer->multiplier.kernels->depthwise(&job);
        }
    }
}

ferry_status train_depthwise_method(const train_node *node, train_layer *layer) {
    (void)node;
    enum { SLICE_FLOATS = 4096 };
    if (layer->type == FERRY_OP_DEPTHWISE_CONV_2D)
        layer->method = (train_method){.kernel = "depthwise_backward",
                                       .has_margins = true,
                                       .scratch_floats = train_filter_depth(layer) *
                                                         sizeof(train_term) / sizeof(float),
                                       .slice_pixels = SLICE_FLOATS / layer->channels,
                                       .compute = compute};
    return FERRY_OK;
}
