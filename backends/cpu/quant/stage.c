/* Copies what a tile of outputs reads into the form that gemm kernels want. */
#include "cpu/quant/layer.h"

#include <string.h>

static void stage_words(int8_t *staged, const int8_t *from, const quant_row *row) {
    memset(staged, 0, 2 * row->before);
    memcpy(staged + 2 * row->before, from, 2 * row->count);
    memset(staged + 2 * (row->before + row->count), 0, 2 * row->after);
}

/* False for the lines of a tile that lie between its windows, or between their taps. */
static bool is_read(const cpu_axis *down, size_t lines, size_t line) {
    size_t reach = (down->taps - 1) * down->dilation, travel = (lines - 1) * down->stride;
    return (down->stride <= reach + 1 || line % down->stride <= reach) &&
           (down->dilation <= travel + 1 || line % down->dilation <= travel);
}

void quant_stage(const quant_layer *layer, const ferry_call *call,
                 const quant_gemm_kernels *kernels, const quant_tile *tile, int8_t *staged,
                 size_t line_bytes) {
    const cpu_axis *down = tile->down, *across = tile->across;
    size_t depth = layer->input_channels, pixel_bytes = depth * layer->from.bytes;
    size_t span = cpu_axis_span(across, tile->pixels), first;
    quant_row row = quant_clip(across, tile->pixel * across->stride, 1, span, &first);
    row = (quant_row){row.before * depth, row.count * depth, row.after * depth,
                      quant_layer_padding(layer, call, tile->image), layer->from.flip};
    quant_row blank = {.before = span * depth, .padding = row.padding};
    const int8_t *image = (const int8_t *)ferry_call_data(call, layer->input) +
                          (tile->image * down->input * across->input + first) * pixel_bytes;
    for (size_t i = 0, lines = cpu_axis_span(down, tile->lines); i < lines; i++) {
        size_t line = tile->line * down->stride + i - down->before;
        bool inside = line < down->input;
        if (is_read(down, tile->lines, i))
            (layer->kind == QUANT_WORDS ? stage_words : kernels->stage)(
                staged + i * line_bytes, image + (inside ? line * across->input * pixel_bytes : 0),
                inside ? &row : &blank);
    }
}
