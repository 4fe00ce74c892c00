/* The gradient of a convolution with too few input channels to fill a vector, as a first layer
 * has. It is summed transposed, with the output channels along the vectors. */
#include "train/layers/layer.h"

#include <string.h>

enum { BAND_FLOATS = 6144, BAND_LINES = 64 };

typedef struct first {
    size_t band_lines;  /* of output */
    size_t line_floats; /* of the padded input */
    size_t offsets[];   /* of the filter's places in a window, up to a whole tile */
} first;

static size_t span_of(const train_axis *axis, size_t outputs) {
    return (outputs - 1) * axis->input_step + (axis->tap_count - 1) * axis->dilation + 1;
}

static size_t sum_rows(const train_layer *layer) {
    return cpu_round_up(train_filter_depth(layer), TRAIN_WINDOW_ROWS);
}

/* The margins on either side are zero already. */
static void copy_band(const train_layer *layer, const float *image, cpu_range lines, float *to) {
    const first *f = layer->method.plan;
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t line = across->input * layer->input_channels;
    size_t margin = across->before * layer->input_channels;
    size_t bytes = cpu_min(line, f->line_floats - margin) * sizeof *to;
    for (size_t i = 0; i < span_of(down, lines.end - lines.begin); i++, to += f->line_floats) {
        size_t y = lines.begin * down->input_step + i - down->before;
        if (y < down->input)
            memcpy(to + margin, image + y * line, bytes);
        else
            memset(to + margin, 0, bytes);
    }
}

static void compute(const train_layer *layer, const train_slice *slice) {
    const first *f = layer->method.plan;
    cpu_range own = cpu_share(sum_rows(layer), TRAIN_WINDOW_ROWS, slice->part, slice->parts);
    train_term terms[BAND_LINES];
    for (size_t i = 0; i < f->band_lines; i++)
        terms[i] = (train_term){(int64_t)(i * layer->down.input_step * f->line_floats),
                                (int64_t)(i * layer->line_floats)};
    train_product product = {.rows = own.end - own.begin,
                             .columns = layer->channels,
                             .depth = layer->across.output,
                             .a = slice->scratch,
                             .c = slice->gradient + own.begin * layer->channels,
                             .a_step = layer->across.input_step * layer->input_channels,
                             .b_step = layer->channels,
                             .c_row = layer->channels,
                             .terms = terms,
                             .lookahead = slice->lookahead,
                             .accumulate = slice->adds_to_gradient};
    memset(slice->scratch, 0, layer->method.scratch_floats * sizeof(float));
    for (size_t image = 0; image < slice->images; image++) {
        for (size_t y = 0;
             y < layer->down.output && !ferry_cancel_flag_is_set(layer->multiplier.cancel);
             y += f->band_lines) {
            product.term_count = cpu_min(f->band_lines, layer->down.output - y);
            product.b = slice->derivative + image * layer->image_floats + y * layer->line_floats;
            copy_band(layer, slice->input + image * train_input_floats(layer),
                      (cpu_range){y, y + product.term_count}, slice->scratch);
            layer->multiplier.kernels->multiply_windows(&product, f->offsets + own.begin);
            product.accumulate = true;
        }
    }
}

static void finish(const train_layer *layer, const float *sums, float *gradient, size_t part,
                   size_t parts) {
    (void)parts;
    size_t depth = train_filter_depth(layer);
    if (part == 0)
        layer->multiplier.kernels->transpose(&(train_block){depth, layer->channels, sums, gradient,
                                                            layer->channels, depth,
                                                            layer->gradient.accumulate});
}

static bool is_modestly_padded(const train_axis *axis) {
    return span_of(axis, axis->output) <= 2 * axis->input + 16;
}

ferry_status train_first_method(const train_node *node, train_layer *layer) {
    const cpu_context *context = node->lowering->context;
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t pixel = layer->input_channels, depth = train_filter_depth(layer);
    if (layer->type != FERRY_OP_CONV_2D || layer->groups != 1 || layer->result.tensor >= 0 ||
        layer->gradient.tensor < 0 || pixel >= train_kernels_of(context).product->lanes ||
        !is_modestly_padded(down) || !is_modestly_padded(across) || !cpu_tabulates(depth) ||
        (double)(across->output * layer->channels) * (double)depth * BAND_LINES >
            CPU_LONGEST_CALL_MULTIPLICATIONS)
        return FERRY_OK;
    first *f = cpu_allocate(node->lowering, sizeof *f + sum_rows(layer) * sizeof *f->offsets);
    if (!f)
        return cpu_no_memory(node->lowering);
    f->line_floats = span_of(across, across->output) * pixel;
    size_t line = across->output * layer->channels + down->input_step * f->line_floats;
    size_t bands =
        cpu_divide_up(down->output, cpu_min(cpu_divide_up(BAND_FLOATS, line), BAND_LINES));
    f->band_lines = cpu_divide_up(down->output, bands);
    for (size_t i = 0; i < depth; i++)
        f->offsets[i] = i / pixel / across->tap_count * down->dilation * f->line_floats +
                        i / pixel % across->tap_count * across->dilation * pixel + i % pixel;
    layer->multiplier.kernels = train_kernels_for_columns(context, layer->channels).product;
    layer->method = (train_method){.kernel = "conv_backward_first",
                                   .plan = f,
                                   .scratch_floats = span_of(down, f->band_lines) * f->line_floats,
                                   .compute = compute,
                                   .sum_floats = sum_rows(layer) * layer->channels,
                                   .finish = finish};
    return FERRY_OK;
}
