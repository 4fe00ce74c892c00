/* Any convolution, plain, grouped or transposed, as sums of products over its taps. */
#include "train/layers/layer.h"

enum { BAND_FLOATS = 8192, LEAST_BAND_PIXELS = 128 };

/* Where the output line lies that an input line meets through a tap; false if there is none. */
static bool find_line(const train_layer *layer, size_t line, const train_tap *tap,
                      int64_t *offset) {
    const train_axis *down = &layer->down;
    size_t y = line % down->input, j = y / down->input_step;
    *offset = (int64_t)(line / down->input * layer->image_floats) +
              (tap->shift + (int64_t)(j * down->output_step)) * (int64_t)layer->line_floats;
    return y % down->input_step == tap->phase && j >= tap->first && j < tap->end;
}

static void differentiate_line(const train_layer *layer, const train_slice *slice, size_t line,
                               size_t phase, size_t group) {
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t inputs = layer->input_channels / layer->groups,
           outputs = layer->channels / layer->groups;
    size_t depth = train_filter_depth(layer);
    train_sum_of_products sum;
    sum.kernels = layer->multiplier.kernels;
    sum.product = (train_product){.rows = train_phase_length(across, phase),
                                  .columns = inputs,
                                  .depth = outputs,
                                  .a = slice->derivative + group * outputs,
                                  .b = slice->filter + group * outputs * depth,
                                  .c = slice->result +
                                       (line * across->input + phase) * layer->input_channels +
                                       group * inputs,
                                  .a_row = across->output_step * layer->channels,
                                  .a_step = 1,
                                  .lookahead = slice->lookahead,
                                  .b_step = depth,
                                  .c_row = across->input_step * layer->input_channels,
                                  .accumulate = layer->result.accumulate};
    for (size_t row = 0;
         row < down->tap_count && !ferry_cancel_flag_is_set(layer->multiplier.cancel); row++) {
        int64_t offset;
        if (!find_line(layer, line, &down->taps[row], &offset))
            continue;
        for (size_t column = 0; column < across->tap_count; column++) {
            const train_tap *tap = &across->taps[column];
            if (column % 64 == 63 && ferry_cancel_flag_is_set(layer->multiplier.cancel))
                return;
            if (tap->phase == phase && tap->first < tap->end)
                train_add_term(&sum, offset + tap->shift * (int64_t)layer->channels,
                               (int64_t)((row * across->tap_count + column) * inputs));
        }
    }
    train_finish_sum(&sum);
}

static void differentiate_input(const train_layer *layer, const train_slice *slice) {
    size_t phases = cpu_min(layer->across.input_step, layer->across.input);
    cpu_range lines = cpu_share(slice->images * layer->down.input, 1, slice->part, slice->parts);
    for (size_t group = 0; slice->result && group < layer->groups; group++)
        for (size_t line = lines.begin;
             line < lines.end && !ferry_cancel_flag_is_set(layer->multiplier.cancel); line++)
            for (size_t phase = 0; phase < phases; phase++)
                differentiate_line(layer, slice, line, phase, group);
}

/* One row of taps, for some input lines and some output channels of one group. */
static void correlate_band(const train_layer *layer, const train_slice *slice, cpu_range lines,
                           cpu_range channels, size_t row) {
    const train_axis *across = &layer->across;
    size_t inputs = layer->input_channels / layer->groups, depth = train_filter_depth(layer);
    size_t group = channels.begin / (layer->channels / layer->groups);
    train_term terms[LEAST_BAND_PIXELS];
    train_product product = {.rows = channels.end - channels.begin,
                             .columns = inputs,
                             .a_row = 1,
                             .a_step = across->output_step * layer->channels,
                             .b_step = across->input_step * layer->input_channels,
                             .c_row = depth,
                             .terms = terms,
                             .lookahead = slice->lookahead,
                             .accumulate = slice->adds_to_gradient || lines.begin > 0};
    for (size_t line = lines.begin; line < lines.end; line++) {
        train_term *term = &terms[product.term_count];
        term->b = (int64_t)(line * across->input * layer->input_channels);
        product.term_count += find_line(layer, line, &layer->down.taps[row], &term->a);
    }
    for (size_t column = 0; column < across->tap_count; column++) {
        if (ferry_cancel_flag_is_set(layer->multiplier.cancel))
            return;
        train_tap tap = across->taps[column];
        if (tap.first >= tap.end)
            tap = (train_tap){0};
        size_t output = (size_t)(tap.shift + (int64_t)(tap.first * across->output_step));
        product.depth = tap.end - tap.first;
        product.a = slice->derivative + output * layer->channels + channels.begin;
        product.b = slice->input + tap.phase * layer->input_channels + tap.first * product.b_step +
                    group * inputs;
        product.c =
            slice->gradient + channels.begin * depth + (row * across->tap_count + column) * inputs;
        layer->multiplier.kernels->multiply(&product);
    }
}

static void correlate(const train_layer *layer, const train_slice *slice) {
    size_t outputs = layer->channels / layer->groups, lines = slice->images * layer->down.input;
    size_t pixels =
        cpu_max(BAND_FLOATS / (layer->input_channels + layer->channels), LEAST_BAND_PIXELS);
    size_t band = cpu_divide_up(pixels, layer->across.output) * layer->down.input_step;
    band = cpu_divide_up(lines, cpu_divide_up(lines, cpu_min(band, LEAST_BAND_PIXELS)));
    cpu_range own = cpu_share(layer->channels, 8, slice->part, slice->parts);
    for (size_t line = 0; line < lines && !ferry_cancel_flag_is_set(layer->multiplier.cancel);
         line += band) {
        for (cpu_range part = own; part.begin < own.end; part.begin = part.end) {
            part.end = cpu_min(cpu_round_up(part.begin + 1, outputs), own.end);
            for (size_t row = 0; row < layer->down.tap_count; row++)
                correlate_band(layer, slice, (cpu_range){line, cpu_min(line + band, lines)}, part,
                               row);
        }
    }
}

static void compute(const train_layer *layer, const train_slice *slice) {
    if (slice->gradient)
        correlate(layer, slice);
    differentiate_input(layer, slice);
}

ferry_status train_convolution_method(const train_node *node, train_layer *layer) {
    (void)node;
    layer->method = (train_method){.kernel = "conv_backward",
                                   .has_margins = layer->result.tensor >= 0,
                                   .slice_pixels = LEAST_BAND_PIXELS * layer->down.input_step *
                                                   layer->across.input_step,
                                   .compute = compute};
    return FERRY_OK;
}
