#include "cpu/conv/streaming.h"

double cpu_layer_traffic(const cpu_layer *layer) {
    size_t inputs = layer->batch * layer->down.input * layer->across.input * layer->input_channels;
    size_t pixel = layer->channels + (layer->addend >= 0 ? layer->addend_step : 0);
    return (double)inputs + (double)cpu_layer_pixels(layer) * (double)pixel;
}

size_t cpu_streaming_rate(const cpu_context *context, double floats, double weights,
                          double multiplications) {
    const double cache_floats = (double)context->cache_bytes / sizeof(float);
    /* Weights that do not stay in the cache are what the kernels should fetch. */
    if (floats / context->host->threads < cache_floats || weights > cache_floats / 4)
        return 0;
    return cpu_prefetch_rate(floats, multiplications /
                                         (double)context->kernels->products[CPU_F32].gemm->lanes);
}

/* Where the input ends that the lines before this one read. */
static size_t input_before(const cpu_layer *layer, size_t line) {
    const cpu_axis *down = &layer->down;
    size_t y = line % down->output;
    size_t end = y ? cpu_max(cpu_axis_span(down, y), down->before) - down->before : 0;
    return (line / down->output * down->input + cpu_min(end, down->input)) * layer->across.input *
           layer->input_channels;
}

static void expect(const ferry_call *call, int32_t tensor, size_t begin, size_t end,
                   cpu_lookahead *lookahead) {
    if (tensor >= 0)
        cpu_expect(lookahead, (const float *)ferry_call_data(call, tensor) + begin, end - begin);
}

void cpu_layer_expect(const cpu_layer *layer, const ferry_call *call, cpu_range lines, bool input,
                      cpu_lookahead *lookahead) {
    lines.end = cpu_min(lines.end, layer->batch * layer->down.output);
    if (lines.begin >= lines.end)
        return;
    size_t begin = lines.begin * layer->across.output, end = lines.end * layer->across.output;
    if (input)
        expect(call, layer->input, input_before(layer, lines.begin), input_before(layer, lines.end),
               lookahead);
    expect(call, layer->addend, begin * layer->addend_step, end * layer->addend_step, lookahead);
    expect(call, layer->output, begin * layer->channels, end * layer->channels, lookahead);
}
