/* MAX_POOL_2D and AVERAGE_POOL_2D. Each worker takes whole images, as windows may overlap. */
#include "train/layers/layer.h"

#include <string.h>

static cpu_range window_at(const train_axis *axis, size_t output) {
    size_t start = output * axis->input_step, first = cpu_max(start, axis->before) - axis->before;
    size_t end = cpu_max(start + axis->tap_count, axis->before) - axis->before;
    return (cpu_range){cpu_min(first, axis->input), cpu_min(end, axis->input)};
}

/* Whether the windows cover each place once, up to the last one's end. */
static bool is_tiled(const train_axis *axis) {
    return axis->before == 0 && (axis->tap_count == axis->input_step || axis->output == 1);
}

static void clear_uncovered(const train_layer *layer, bool tiled, float *image) {
    const train_axis *down = &layer->down, *across = &layer->across;
    size_t line = across->input * layer->channels;
    size_t lines = tiled ? cpu_min(down->output * down->tap_count, down->input) : 0;
    size_t covered = across->output * across->tap_count * layer->channels;
    for (size_t y = 0; covered < line && y < lines; y++)
        memset(image + y * line + covered, 0, (line - covered) * sizeof *image);
    memset(image + lines * line, 0, (down->input - lines) * line * sizeof *image);
}

static void route_image(const train_layer *layer, const train_slice *slice, size_t image) {
    const train_axis *across = &layer->across;
    bool tiled = is_tiled(&layer->down) && is_tiled(across);
    size_t corner = image * train_input_floats(layer), pixel = layer->channels;
    train_windows windows = {.channels = pixel,
                             .step = across->input_step * pixel,
                             .row_stride = across->input * pixel,
                             .derivative = slice->derivative + image * layer->image_floats,
                             .accumulate = layer->result.accumulate || !tiled,
                             .input_clamp = slice->input_clamp,
                             .lookahead = slice->lookahead};
    size_t window = cpu_min(layer->down.tap_count, layer->down.input) *
                    cpu_min(across->tap_count, across->input) * pixel;
    size_t most = cpu_is_long(across->output, window) ? 1 : SIZE_MAX; /* windows in one call */
    if (!layer->result.accumulate)
        clear_uncovered(layer, tiled, slice->result + corner);
    for (size_t y = 0; y < layer->down.output; y++) {
        cpu_range rows = window_at(&layer->down, y);
        windows.rows = rows.end - rows.begin;
        for (size_t x = 0;
             x < across->output && !ferry_cancel_flag_is_set(layer->multiplier.cancel);
             x += windows.count) {
            cpu_range columns = window_at(across, x);
            size_t at = corner + rows.begin * windows.row_stride + columns.begin * pixel;
            size_t whole = (across->input - columns.end) / across->input_step + 1;
            windows.columns = columns.end - columns.begin;
            windows.count = windows.columns == across->tap_count
                                ? cpu_min(cpu_min(whole, most), across->output - x)
                                : 1;
            windows.input = slice->input ? slice->input + at : NULL;
            windows.result = slice->result + at;
            layer->formulas->route(&windows);
            windows.derivative += windows.count * pixel;
        }
    }
}

static void compute(const train_layer *layer, const train_slice *slice) {
    cpu_range images = cpu_share(slice->images, 1, slice->part, slice->parts);
    for (size_t image = images.begin; image < images.end; image++)
        route_image(layer, slice, image);
}

ferry_status train_pool_method(const train_node *node, train_layer *layer) {
    (void)node;
    if (train_is_pool(layer->type))
        layer->method =
            (train_method){.kernel = layer->type == FERRY_OP_MAX_POOL_2D ? "max_pool_backward"
                                                                         : "average_pool_backward",
                           .takes_input_clamp = layer->type == FERRY_OP_MAX_POOL_2D,
                           .compute = compute};
    return FERRY_OK;
}
